package opensandbox

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// idleEntrypoint is the SDKs' default. It only keeps a container up, so it is not run.
var idleEntrypoint = []string{"tail", "-f", "/dev/null"}

type createRequest struct {
	Image struct {
		URI  string         `json:"uri"`
		Auth map[string]any `json:"auth"`
	} `json:"image"`
	SnapshotID     string            `json:"snapshotId"`
	Entrypoint     []string          `json:"entrypoint"`
	Timeout        *int64            `json:"timeout"`
	ResourceLimits map[string]string `json:"resourceLimits"`
	Env            map[string]string `json:"env"`
	Metadata       map[string]string `json:"metadata"`
	NetworkPolicy  policy            `json:"networkPolicy"`
	Volumes        []volume          `json:"volumes"`
	SecureAccess   bool              `json:"secureAccess"`
	Platform       struct {
		OS   string `json:"os"`
		Arch string `json:"arch"`
	} `json:"platform"`

	// The SDKs send these even when they ask for nothing.
	TemplateID       string         `json:"templateId"`
	ResourceRequests map[string]any `json:"resourceRequests"`
	Extensions       map[string]any `json:"extensions"`
	Lifecycle        map[string]any `json:"lifecycle"`
	CredentialProxy  struct {
		Enabled bool `json:"enabled"`
	} `json:"credentialProxy"`
}

func (req *createRequest) check() error {
	switch p := req.Platform; {
	case req.TemplateID != "":
		return unsupported("templateId: use an image or a snapshot")
	case (req.Image.URI == "") == (req.SnapshotID == ""):
		return fault.Invalid.Errorf("give one of image and snapshotId")
	case len(req.Image.Auth) > 0:
		return unsupported("image.auth: the server pulls with its own credentials")
	case len(req.ResourceRequests) > 0:
		return unsupported("resourceRequests: use resourceLimits")
	case len(req.Extensions) > 0:
		return unsupported("extensions")
	case len(req.Lifecycle) > 0:
		return unsupported("lifecycle hooks and policies")
	case req.CredentialProxy.Enabled:
		return unsupported("credentialProxy: its own API has secrets")
	case cmp.Or(p.OS, "linux") != "linux" || cmp.Or(p.Arch, runtime.GOARCH) != runtime.GOARCH:
		return unsupported("a platform other than linux/" + runtime.GOARCH + " on this server")
	case cmp.Or(req.Env[envFileVariable], envFile) != envFile:
		return unsupported("another " + envFileVariable + " than " + envFile)
	case req.Timeout != nil && *req.Timeout == 0:
		return fault.Invalid.Errorf("timeout: give at least one second, or null for none")
	}
	return checkMetadata(req.Metadata)
}

// spec translates a request. It makes nothing.
func (h *Handler) spec(req *createRequest) (spec core.Spec, err error) {
	if err := req.check(); err != nil {
		return spec, err
	}
	spec = core.Spec{
		Image: cmp.Or(req.Image.URI, req.SnapshotID),
		Env:   map[string]string{envFileVariable: envFile},
		Labels: notes{
			Entrypoint: req.Entrypoint, Image: req.Image.URI, Snapshot: req.SnapshotID, Secure: req.SecureAccess,
		}.labels(),
		TTL:     core.NoExpiry,
		Keep:    core.KeepForever, // Only its timeout or a kill ends it.
		Network: core.Network{Public: h.opts.PublicNetwork},
	}
	maps.Copy(spec.Env, req.Env)
	maps.Copy(spec.Labels, req.Metadata)
	if !slices.Equal(req.Entrypoint, idleEntrypoint) {
		spec.Entrypoint = req.Entrypoint
	}
	if req.Timeout != nil {
		if spec.TTL, err = duration("timeout", *req.Timeout, time.Second); err != nil {
			return spec, err
		}
	}
	if p := req.NetworkPolicy; p.DefaultAction != "" || len(p.Egress) > 0 {
		if spec.Network, err = p.network(); err != nil {
			return spec, err
		}
	}
	if spec.Limits, err = limitsOf(req.ResourceLimits); err != nil {
		return spec, err
	}
	spec.Mounts, err = mountsOf(req.Volumes)
	return spec, err
}

func (h *Handler) create(c *call) error {
	var req createRequest
	if err := c.read(&req); err != nil {
		return err
	}
	spec, err := h.spec(&req)
	// A snapshot that does not exist would otherwise be taken for an image.
	if err == nil && req.SnapshotID != "" {
		_, err = c.snapshot(req.SnapshotID)
	}
	if err == nil {
		err = c.findVolumes(req.Volumes)
	}
	if err == nil {
		c.sb, err = h.launch(c, spec)
	}
	if err != nil {
		return err
	}
	return c.replySandbox(http.StatusAccepted)
}

// launch creates a sandbox. The limits that the SDKs send unasked hold as far as they
// can, and their memory is core's own default.
func (h *Handler) launch(c *call, spec core.Spec) (*core.Sandbox, error) {
	if spec.Limits != sdkLimits {
		return c.keeper().Create(c.ctx, spec)
	}
	if !h.noCPULimit.Load() {
		spec.Limits = core.Limits{CPUs: sdkLimits.CPUs}
		sb, err := c.keeper().Create(c.ctx, spec)
		if !errors.Is(err, core.ErrUnsupported) && !errors.Is(err, core.ErrPermission) {
			return sb, err
		}
	}
	spec.Limits = core.Limits{}
	sb, err := c.keeper().Create(c.ctx, spec)
	if err == nil {
		h.noCPULimit.Store(true)
	}
	return sb, err
}
