package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// What the protocol knows of a sandbox, and core does not, is in its labels. The
// others are its metadata.
const (
	ownLabels     = fleet.ReservedLabels + "e2b."
	versionLabel  = ownLabels + "version"
	templateLabel = ownLabels + "template"
	portsLabel    = ownLabels + "ports"   // publicPorts, or absent
	requestLabel  = ownLabels + "request" // the digest of a create that may be repeated
	// hostLabel holds the Host header that its ports get, if not the client's own.
	hostLabel = ownLabels + "host"
	// resumeLabel is on a sandbox that traffic resumes, and holds the timeout that it then gets.
	resumeLabel = ownLabels + "auto-resume"

	labelsVersion = "1"
	publicPorts   = "public"
)

// keeper returns the call's tenant, with the right to those labels.
func (c *call) keeper() *fleet.Tenant { return c.key.Tenant.WithReservedLabels(ownLabels) }

const (
	// daemonVersion is the release of E2B's daemon whose features are served here. The
	// SDKs choose their calls by it.
	daemonVersion = "0.6.4"
	maxForks      = 20
)

// builtinTemplates are the server's default image, unless the operator maps them.
var builtinTemplates = []string{"base", "code-interpreter-v1"}

type createRequest struct {
	Template string            `json:"templateID"`
	Timeout  *int32            `json:"timeout"`
	Metadata map[string]string `json:"metadata"`
	Env      map[string]string `json:"envVars"`
	CPUs     uint16            `json:"cpuCount"`
	MemoryMB uint32            `json:"memoryMB"`
	Internet *bool             `json:"allow_internet_access"`
	Network  struct {
		egress
		PublicPorts    *bool  `json:"allowPublicTraffic"`
		LocalhostPorts *bool  `json:"exposeLocalhostPorts"`
		HostMask       string `json:"maskRequestHost"`
	} `json:"network"`

	// MCP is refused by name, since an empty object asks for a server there.
	MCP map[string]any `json:"mcp"`

	AutoPause       bool  `json:"autoPause"`
	AutoPauseMemory *bool `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	// Every sandbox is secure.
	Secure bool `json:"secure"`
}

// An access is what a client needs to use a sandbox.
type access struct {
	identity
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
}

type identity struct {
	ID       string `json:"sandboxID"`
	Template string `json:"templateID"`
	Alias    string `json:"alias"`
	Client   string `json:"clientID"`
	Version  string `json:"envdVersion"`
	Domain   string `json:"domain"`
}

func (h *Handler) identify(id string, labels map[string]string) identity {
	template := labels[templateLabel]
	return identity{
		ID: id, Template: template, Alias: template, Client: "tiffin", Version: daemonVersion, Domain: h.cfg.Domain,
	}
}

func (h *Handler) grant(c *call, id string, labels map[string]string) *access {
	return &access{h.identify(id, labels), c.key.Token(accessPurpose, id), c.key.Token(trafficPurpose, id)}
}

func (h *Handler) create(c *call) error {
	var req createRequest
	if err := c.decode(&req); err != nil {
		return err
	}
	spec, err := h.specOf(&req)
	if err != nil {
		return err
	}
	var snapshot core.Snapshot
	if spec.Image, snapshot, err = h.imageOf(c.ctx, c.key.Tenant, req.Template); err != nil {
		return err
	}
	readyScript := applyTemplate(&spec, snapshot)
	var id string
	if once := c.r.Header.Get("Idempotency-Key"); once == "" {
		id, err = launch(c, spec, readyScript)
	} else {
		request, _ := json.Marshal(req) // The request came from JSON.
		spec.Labels[requestLabel] = c.key.Token("e2b-request "+once, string(request))
		id, err = h.launchOnce(c, spec, readyScript)
	}
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, h.grant(c, id, spec.Labels))
}

// specOf returns the sandbox that a request asks for, but for its image.
func (h *Handler) specOf(req *createRequest) (spec core.Spec, err error) {
	spec = core.Spec{
		Keep:    core.KeepForever, // E2B keeps a paused sandbox until it is killed.
		Env:     req.Env,
		Workdir: homeOf(defaultUser),
		Labels:  map[string]string{versionLabel: labelsVersion, templateLabel: req.Template},
		Limits:  core.Limits{CPUs: float64(req.CPUs), Memory: int64(req.MemoryMB) << 20},
	}
	if err := fleet.CheckLabels(req.Metadata); err != nil {
		return spec, err
	}
	maps.Copy(spec.Labels, req.Metadata)
	switch n := req.Network; {
	case len(req.MCP) > 0:
		return spec, fault.Unsupported.Errorf(
			`Tiffin does not support E2B's "mcp": leave it out, and start the servers as commands`)
	case isFalse(n.LocalhostPorts):
		return spec, fault.Unsupported.Errorf(
			"Tiffin reaches every port through the sandbox's loopback: leave exposeLocalhostPorts out")
	case isTrue(n.PublicPorts) && !h.cfg.PublicPorts:
		return spec, fault.Permission.Errorf("the server does not allow ports that need no token (e2b.public_ports)")
	case !isFalse(n.PublicPorts) && h.cfg.PublicPorts:
		spec.Labels[portsLabel] = publicPorts
	}
	if mask := req.Network.HostMask; mask != "" {
		if !httpguts.ValidHostHeader(maskedHost(mask, 1)) {
			return spec, fault.Invalid.Errorf("maskRequestHost: %.80q is not a host such as localhost:${PORT}", mask)
		}
		spec.Labels[hostLabel] = mask
	}
	if spec.TTL, err = h.firstTTL(req.Timeout); err != nil {
		return spec, err
	}
	switch {
	case req.AutoPause && isFalse(req.AutoPauseMemory):
		spec.OnExpiry = core.Stopped
	case req.AutoPause:
		spec.OnExpiry = core.Paused
	}
	if req.AutoResume.Enabled {
		spec.Labels[resumeLabel] = spec.TTL.String()
	}
	spec.Network, err = req.Network.policy(req.Internet, h.opts.PublicNetwork)
	return spec, err
}

// imageOf returns the image that a template's name stands for, and the snapshot if it is one.
func (h *Handler) imageOf(ctx context.Context, tenant *fleet.Tenant, template string) (string, core.Snapshot, error) {
	if image, ok := h.cfg.Templates[template]; ok || slices.Contains(builtinTemplates, template) {
		return image, core.Snapshot{}, nil
	}
	if built, err := findVersion(ctx, tenant, template); err == nil {
		return built.ID, built.Snapshot, nil
	}
	snapshots, err := tenant.Snapshots(ctx)
	for _, snapshot := range snapshots {
		if template != "" && (template == snapshot.ID || template == snapshot.Name) {
			return snapshot.ID, snapshot, nil
		}
	}
	known := slices.AppendSeq(slices.Clone(builtinTemplates), maps.Keys(h.cfg.Templates))
	slices.Sort(known)
	known = slices.Compact(known)
	return "", core.Snapshot{}, cmp.Or(err, fault.NotFound.Errorf(
		"there is no template or snapshot %.80q: use %s, build it, or map the name in the server's [e2b.templates]",
		template, strings.Join(known, ", ")))
}

// launch makes a sandbox that is ready for the SDKs, or none.
func launch(c *call, spec core.Spec, readyScript string) (string, error) {
	sb, err := c.keeper().Create(c.ctx, spec)
	if err != nil {
		return "", err
	}
	err = prepareForSDKs(c.ctx, sb)
	if err == nil && readyScript != "" {
		err = awaitReady(c.ctx, sb, core.Command{Args: inLoginShell(readyScript)}, nil)
	}
	if err != nil {
		return "", errors.Join(err, c.key.Tenant.Kill(context.WithoutCancel(c.ctx), sb.ID()))
	}
	return sb.ID(), nil
}

// launchOnce is launch, unless the same request has made a sandbox that has not ended.
func (h *Handler) launchOnce(c *call, spec core.Spec, readyScript string) (string, error) {
	digest := spec.Labels[requestLabel]
	id, err, _ := h.creating.Do(digest, func() (any, error) {
		switch made, err := c.keeper().ListAll(c.ctx, map[string]string{requestLabel: digest}); {
		case err != nil:
			return "", err
		case len(made) > 0:
			return made[0].ID, nil
		}
		return launch(c, spec, readyScript)
	})
	if errors.Is(err, context.Canceled) && c.ctx.Err() == nil { // the attempt that this one repeats gave up
		return h.launchOnce(c, spec, readyScript)
	}
	return id.(string), err
}

func (h *Handler) fork(c *call) error {
	req := struct {
		Count   int    `json:"count"`
		Timeout *int32 `json:"timeout"`
	}{Count: 1}
	if err := c.decode(&req); err != nil {
		return err
	}
	if req.Count < 1 || req.Count > maxForks {
		return fault.Invalid.Errorf("count: %d is not between 1 and %d", req.Count, maxForks)
	}
	ttl, err := h.firstTTL(req.Timeout)
	if err != nil {
		return err
	}
	_, info, err := c.open()
	if err != nil {
		return err
	}
	results := make([]struct {
		Sandbox *access  `json:"sandbox,omitempty"`
		Error   *failure `json:"error,omitempty"`
	}, req.Count)
	// Each fork has an outcome of its own, so each is a call of its own.
	opts := core.ForkOptions{TTL: ttl, Labels: map[string]string{requestLabel: ""}}
	for i := range results {
		forks, err := c.keeper().ForkMany(c.ctx, c.id, 1, opts)
		if err != nil {
			results[i].Error = &failure{controlStatus(err), err.Error()}
		} else {
			results[i].Sandbox = h.grant(c, forks[0].ID(), info.Labels)
		}
	}
	return c.reply(http.StatusCreated, results)
}
