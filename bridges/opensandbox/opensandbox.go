// Package opensandbox answers OpenSandbox's SDKs: its lifecycle API, and the APIs that
// it would run inside each sandbox for commands, files, code and egress. Each call is
// translated onto a tenant's fleet, and what has no translation is refused.
//
// Package server mounts it. docs/migrating.md lists the differences.
package opensandbox

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/bridges/internal/webguard"
	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
)

// Options are the server's keys, and those of its bounds that shape the protocol's defaults.
type Options struct {
	Keys keyring.Ring
	// MaxRequest bounds a request's body, but for uploads. Zero is no limit.
	MaxRequest int64
	// MaxLifetime, if not zero, is how long a sandbox with no timeout lives.
	MaxLifetime time.Duration
	// PublicNetwork says whether a sandbox with no policy may reach the internet.
	PublicNetwork bool
	// Observe is told of each call that has ended. Its context has the tenant.
	Observe func(ctx context.Context, procedure string, took time.Duration, err error)
}

type bridge struct {
	Options
	// These hold the routes of the server, and of the two ports that it stands in for.
	lifecycle, execd, egress *http.ServeMux

	amending   sync.Map    // by sandbox, a channel that closes when a change to it ends
	noCPULimit atomic.Bool // the SDKs' default of one CPU cannot be had here
}

// Handler answers the requests beneath /v1/, and those for /sandboxes that have
// OpenSandbox's header for a key. It passes all others to next.
func Handler(opts Options, next http.Handler) http.Handler {
	b := &bridge{Options: opts}
	b.lifecycle, b.execd, b.egress = b.mux(b.lifecycleRoutes()), b.mux(execdRoutes()), b.mux(b.egressRoutes("/policy"))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/sandboxes") && r.Header[keyHeader] != nil { // early SDKs leave out the version
			r = withPath(r, "/v1"+r.URL.EscapedPath())
		}
		if !strings.HasPrefix(r.URL.Path, "/v1/") {
			next.ServeHTTP(w, r)
		} else if e, ok := parseEndpoint(r.URL.EscapedPath()); ok {
			b.serveEndpoint(w, r, e)
		} else {
			b.serveAPI(w, r, b.lifecycle, caller{key: b.Keys.Find(shownKey(r))})
		}
	})
}

// serveAPI lets a caller in, before the request's body is read.
func (b *bridge) serveAPI(w http.ResponseWriter, r *http.Request, mux *http.ServeMux, who caller) {
	id := r.Header.Get("X-Request-ID")
	if id == "" || len(id) > 200 {
		id = strings.ToLower(rand.Text())
	}
	w.Header().Set("X-Request-ID", id)
	// Files and logs are the sandbox's work, and no browser may run them here.
	w.Header().Set("Content-Security-Policy", "sandbox")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch {
	case webguard.CrossOrigin(r):
		refuse(w, fault.Permission.Errorf("a web page on another origin may not call this server"))
	case who.key == nil && mux == b.lifecycle:
		refuse(w, errNoKey)
	case who.key == nil:
		refuse(w, errNoToken)
	case !isClean(r.URL.Path): // a ServeMux would redirect it
		refuse(w, errNoRoute(r))
	default:
		mux.ServeHTTP(w, r.WithContext(who.in(r.Context())))
	}
}

// withPath returns a copy of r for a path that is validly escaped.
func withPath(r *http.Request, escaped string) *http.Request {
	r = r.Clone(r.Context())
	r.URL.RawPath = escaped
	r.URL.Path, _ = url.PathUnescape(escaped)
	return r
}

const keyHeader = "Open-Sandbox-Api-Key"

// keyHeaders may hold an API key.
var keyHeaders = []string{keyHeader, "X-Api-Key", "Authorization"}

func shownKey(r *http.Request) string {
	for _, name := range keyHeaders {
		if value := r.Header.Get(name); value != "" {
			return lastWord(value)
		}
	}
	return ""
}

// lastWord drops a scheme such as "Bearer". A key has no spaces.
func lastWord(value string) string { return value[strings.LastIndex(value, " ")+1:] }

// amend runs a change that reads a sandbox's settings and writes them back, after any
// other such change.
func (b *bridge) amend(c *call, change func() error) error {
	done := make(chan struct{})
	for {
		other, busy := b.amending.LoadOrStore(c.sb.ID(), done)
		if !busy {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
	defer close(done)
	defer b.amending.Delete(c.sb.ID())
	return change()
}
