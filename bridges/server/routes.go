package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/remotes"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/rpc"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/webguard"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// routes returns the server's handler. Previews have origins of their own, so
// nothing that a sandbox serves can pass for the API, nor call it.
func (s *Server) routes() http.Handler {
	api := http.NewServeMux()
	rpc.Register(api, rpc.Options{MaxMessage: int(s.cfg.Limits.Request), Preview: s.previewURL, Observe: s.observe})
	remotes.Register(api, remotes.Options{
		MaxMessage: int(s.cfg.Limits.Request), Capabilities: s.client.Capabilities(), Observe: s.observeRemote,
	})
	api.Handle("/mcp", s.mcpHandler())
	api.Handle("GET /metrics", s.metrics.handler())

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.Handle("/", s.authenticate(s.refuseLarge(api)))

	own := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, port, ok := s.previewTarget(r); ok {
			s.servePreview(w, r, id, port)
		} else if webguard.CrossOrigin(r) {
			refuse(w, r, fault.Permission.Errorf("a web page on another origin may not call this server"))
		} else {
			mux.ServeHTTP(w, r)
		}
	})
	return s.withConsole(s.withCompat(own))
}

type callerKey struct{}

// keyOf returns the key of a request that was authenticated.
func keyOf(ctx context.Context) *keyring.Key { return ctx.Value(callerKey{}).(*keyring.Key) }

// authenticate lets a request in, as its key's tenant, before its body is read.
func (s *Server) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := s.keys.Find(shownKey(r))
		if key == nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, r, connect.NewError(connect.CodeUnauthenticated,
				errors.New("the API key is missing or wrong: "+
					"set TIFFIN_API_KEY, or send it as Authorization: Bearer KEY")))
			return
		}
		ctx := context.WithValue(fleet.WithTenant(r.Context(), key.Tenant), callerKey{}, key)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// refuseLarge refuses a request by its declared length. A stream's messages are
// bounded one by one.
func (s *Server) refuseLarge(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind, limit := r.Header.Get("Content-Type"), int64(s.cfg.Limits.Request)
		if limit > 0 && r.ContentLength > limit && !strings.HasPrefix(kind, "application/connect+") {
			refuse(w, r, fault.Limit.Errorf(
				"a request of %d bytes is over the limit of %d (limits.request): use Upload for a large file",
				r.ContentLength, limit))
			return
		}
		next.ServeHTTP(w, r)
	})
}

var errorWriter = connect.NewErrorWriter()

// refuse answers with an error in the request's own protocol.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	_ = errorWriter.Write(w, r, rpc.Error(r.Context(), err)) // the client may have gone
}
