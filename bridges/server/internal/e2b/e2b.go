// Package e2b speaks E2B's protocol, so that its SDKs work unchanged against a Tiffin
// server. docs/migrating.md is its manual. Only package server is meant to call it:
// to speak the protocol, run a server.
//
// The protocol has two halves. The control routes manage sandboxes, and take an API
// key. The inner routes act in one sandbox, and take that sandbox's token.
package e2b

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/singleflight"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/compat"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/webguard"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	keyHeader     = "X-API-Key"
	sandboxHeader = "E2b-Sandbox-Id"
	portHeader    = "E2b-Sandbox-Port"
	accessHeader  = "X-Access-Token"
	trafficHeader = "E2b-Traffic-Access-Token"

	accessPurpose  = "e2b-access"
	trafficPurpose = "e2b-traffic"

	// The SDKs address the inner routes as these ports of a sandbox.
	daemonPort      = 49983
	interpreterPort = 49999
)

// roots are the first elements of the protocol's paths, those that it refuses included.
var roots = []string{
	"sandboxes", "snapshots", "templates", "volumes", "volumecontent", "secrets", "v2", "v3", "unstable", "files",
}

// Config is what a server tells only this bridge.
type Config struct {
	// Templates gives the image or snapshot for each name.
	Templates map[string]string
	// Domain is what follows "PORT-ID." in the host of a sandbox's port.
	Domain string
	// PublicPorts lets a sandbox's ports be reached with no token.
	PublicPorts bool
}

// A Handler answers E2B's SDKs.
type Handler struct {
	opts           compat.Options
	cfg            Config
	control, inner *http.ServeMux
	creating       singleflight.Group // by the digest of a request that may be repeated
	watchers       watchers
	builds         sync.Map // of *builds, by tenant
}

// New returns the handler that package server mounts. Whatever it starts ends with its
// sandbox's handle, or with the fleet.
func New(opts compat.Options, cfg Config) *Handler {
	h := &Handler{opts: opts, cfg: cfg, control: http.NewServeMux(), inner: http.NewServeMux()}
	for pattern, serve := range map[string]route{
		"POST /sandboxes":                 h.create,
		"POST /v2/sandboxes":              h.create,
		"GET /v2/sandboxes":               h.list,
		"GET /sandboxes/{id}":             h.get,
		"DELETE /sandboxes/{id}":          kill,
		"POST /sandboxes/{id}/connect":    h.connect,
		"POST /v2/sandboxes/{id}/connect": h.connect,
		"POST /sandboxes/{id}/timeout":    setTimeout,
		"POST /sandboxes/{id}/pause":      pause,
		"POST /sandboxes/{id}/fork":       h.fork,
		"PUT /sandboxes/{id}/network":     h.setNetwork,
		"GET /sandboxes/{id}/metrics":     measure,
		"POST /sandboxes/{id}/snapshots":  createSnapshot,
		"GET /snapshots":                  listSnapshots,

		"POST /v3/templates":                        h.requestBuild,
		"GET /templates/{id}/files/{hash}":          h.uploadLink,
		"PUT " + uploadPath + "{hash}":              h.receiveUpload,
		"POST /v2/templates/{id}/builds/{build}":    h.startBuild,
		"GET /templates/{id}/builds/{build}/status": h.buildStatus,
		"GET /templates/{id}/{name}":                h.getBeneathTemplates,
		"POST /templates/tags":                      assignTags,
		"DELETE /templates/tags":                    removeTags,
		"DELETE /templates/{id}":                    removeTemplate,

		"/": unsupported,
	} {
		h.control.Handle(pattern, h.answer(pattern, controlStatus, serve))
	}

	inner := h.procedures()
	inner["GET /health"] = func(c *call) error { return c.reply(http.StatusNoContent, nil) }
	inner["GET /files"], inner["POST /files"] = download, upload
	inner["POST /execute"] = execute
	inner["GET /contexts"], inner["POST /contexts"] = listContexts, createContext
	inner["DELETE /contexts/{name}"], inner["POST /contexts/{name}/restart"] = removeContext, restartContext
	inner["/"] = unsupported
	for pattern, serve := range inner {
		h.inner.Handle(pattern, h.answer(pattern, innerStatus, running(serve)))
	}
	return h
}

// Claims reports whether a request to the server's own host is in E2B's protocol.
func (*Handler) Claims(r *http.Request) bool {
	root, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return r.Header.Get(sandboxHeader) != "" || slices.Contains(roots, root)
}

// ServeHTTP answers a request that the handler claims.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(sandboxHeader)
	switch port := r.Header.Get(portHeader); {
	case port != "" && !isInner(port):
		refuse(w, http.StatusBadRequest,
			"a sandbox's own ports are not on the API's host: use the one that getHost returns")
	case id != "" || r.URL.Path == "/files":
		h.serveInner(w, r, id)
	case r.Method == http.MethodPut && strings.HasPrefix(r.URL.Path, uploadPath):
		dispatch(w, r, h.control, func() (*keyring.Key, string, error) { return h.uploader(r) })
	default:
		dispatch(w, r, h.control, func() (*keyring.Key, string, error) {
			if key := h.opts.Keys.Find(r.Header.Get(keyHeader)); key != nil {
				return key, "", nil
			}
			return nil, "", errors.New(
				"the API key is missing or wrong: set E2B_API_KEY to a key of this Tiffin server")
		})
	}
}

// serveInner answers for a sandbox. With no id, only a signature can name one.
func (h *Handler) serveInner(w http.ResponseWriter, r *http.Request, id string) {
	dispatch(w, r, h.inner, func() (*keyring.Key, string, error) {
		if r.URL.Path == "/files" && r.URL.Query().Has("signature") {
			return h.signer(r, id)
		}
		key := h.opts.Keys.FindToken(accessPurpose, id, r.Header.Get(accessHeader))
		if key == nil && strings.HasPrefix(r.URL.Path+"/", "/contexts/") { // the SDKs send only this token here
			key = h.opts.Keys.FindToken(trafficPurpose, id, r.Header.Get(trafficHeader))
		}
		if key == nil {
			return nil, "", errors.New("the sandbox's access token is missing or wrong: connect to the sandbox again")
		}
		return key, id, nil
	})
}

// A call is an authenticated request.
type call struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	key *keyring.Key
	// maxBody bounds what decode reads, unless it is zero.
	maxBody int64
	// id is the sandbox that the request names, if any. For an inner route, sb is that.
	id     string
	sb     *core.Sandbox
	labels map[string]string // those of sb
	// told is the error with which a Connect procedure has answered.
	told *connect.Error
}

// A route answers a call, or returns the error to answer it with.
type route func(*call) error

type callKey struct{}

// dispatch lets a request in, as its key's tenant, before its body is read.
func dispatch(
	w http.ResponseWriter, r *http.Request, mux *http.ServeMux, authenticate func() (*keyring.Key, string, error),
) {
	if webguard.CrossOrigin(r) {
		refuse(w, http.StatusForbidden, "a web page on another origin may not call this server")
		return
	}
	key, id, err := authenticate()
	if err != nil {
		refuse(w, http.StatusUnauthorized, err.Error())
		return
	}
	// A browser must not take what came from a sandbox for a page of this origin.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	c := &call{w: w, key: key, id: id}
	c.ctx = context.WithValue(fleet.WithTenant(r.Context(), key.Tenant), callKey{}, c)
	mux.ServeHTTP(w, r.WithContext(c.ctx))
}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// answer returns the handler that runs a route, and reports how it ended.
func (h *Handler) answer(pattern string, status func(error) int, serve route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, began := callOf(r.Context()), time.Now()
		c.r = r
		c.maxBody = h.opts.MaxRequest
		if c.id == "" {
			c.id = r.PathValue("id")
		}
		err := checkQuery(pattern, r.URL.RawQuery)
		if err == nil {
			err = serve(c)
		}
		h.opts.Observe(c.ctx, "e2b "+pattern, time.Since(began), c.connectError(err))
		switch late, isLate := errors.AsType[*lateError](err); {
		case isLate && late.abort:
			panic(http.ErrAbortHandler)
		case !isLate && err != nil:
			err = c.explain(err)
			refuse(w, status(err), err.Error())
		}
	})
}

// running gives an inner route its sandbox. As on E2B, one that is paused is not there,
// unless it has autoResume.
func running(serve route) route {
	return func(c *call) error {
		sb, info, err := c.open()
		switch {
		case errors.Is(err, core.ErrNotFound):
			return fault.Mark(core.ErrLost, err)
		case err != nil:
			return err
		case isPaused(info) && c.r.URL.Path == "/health": // Asking whether it runs is no traffic.
			return core.ErrPaused
		}
		if err := resumeForTraffic(c.ctx, sb, info); err != nil {
			return err
		}
		c.sb, c.labels = sb, info.Labels
		return serve(c)
	}
}

// open returns the call's sandbox. Only those made through this protocol exist for it.
func (c *call) open() (*core.Sandbox, core.Info, error) {
	sb, err := c.key.Tenant.Peek(c.ctx, c.id) // its own have a TTL
	if err != nil {
		return nil, core.Info{}, err
	}
	info, err := c.keeper().Info(c.ctx, sb)
	if err == nil && (info.ID != c.id || info.Labels[versionLabel] != labelsVersion) {
		err = errForeign
	}
	return sb, info, err
}

var errForeign = fault.NotFound.Errorf("the sandbox was not made through E2B's API")

func unsupported(c *call) error {
	return fault.Unsupported.Errorf(
		"Tiffin does not support %.10s %.100q: docs/migrating.md lists what differs from E2B", c.r.Method, c.r.URL.Path)
}
