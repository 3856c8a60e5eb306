package server

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/tools"
	"github.com/tiffin-sandbox/tiffin/tools/mcp"
)

// sessionless is the first version of MCP that has no sessions.
const sessionless = "2026-07-28"

// mcpHandler serves MCP over streamable HTTP. Each tenant has handlers of its own,
// so that no key can use another's session.
func (s *Server) mcpHandler() http.Handler {
	handlers := make(map[string]func() http.Handler)
	for _, key := range s.keys {
		handlers[key.Tenant.Name()] = sync.OnceValue(func() http.Handler { return s.mcpFor(key.Tenant) })
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := context.WithValue(r.Context(), mcpHostKey{}, (&url.URL{Host: r.Host}).Hostname())
		handlers[fleet.From(ctx).Name()]().ServeHTTP(w, r.WithContext(ctx))
	})
}

// mcpHostKey is the key in a context for the host name by which an MCP client reached the server.
type mcpHostKey struct{}

// mcpPortURL gives the expose_port tool a preview, which needs its token. A listener on the
// server's loopback would be out of a remote user's reach, and open to every local one.
func (s *Server) mcpPortURL(ctx context.Context, sb *core.Sandbox, port int) (string, error) {
	host, _ := ctx.Value(mcpHostKey{}).(string)
	clientIsLocal := host == "localhost" || net.ParseIP(host).IsLoopback()
	if s.cfg.Preview.URL == "" && !clientIsLocal {
		return "", fault.Unsupported.Errorf("this server has no address for ports that the user could reach: " +
			"its operator can set preview.url in its configuration")
	}
	address, _, err := s.previewURL(ctx, sb.ID(), port)
	return address, err
}

// mcpFor gives a session sandboxes that end with it. Clients with no sessions share
// the tenant's, which stop when nobody uses them.
func (s *Server) mcpFor(tenant *fleet.Tenant) http.Handler {
	var open atomic.Int64 // the tenant's sessions
	newServer := func() *sdk.Server {
		server, err := mcp.NewServer(mcp.Options{
			Spec:   core.Spec{Image: s.cfg.MCP.Image, Network: core.Network{Allow: s.cfg.MCP.Allow}},
			Create: tenant.Create, Use: tenant.Use, Kill: tenant.Kill,
			Tools: tools.Options{PortURL: s.mcpPortURL},
		})
		if err != nil {
			s.logger.Error("cannot start an MCP server", "error", err)
			return nil
		}
		s.endWithSession(tenant, server, &open)
		return server.Server
	}
	// The key and the check of Origin already keep other sites out, and this check of
	// Host would refuse a reverse proxy.
	opts := sdk.StreamableHTTPOptions{
		DisableLocalhostProtection: true, MaxRequestBodyBytes: int64(s.cfg.Limits.Request),
	}
	sessionOpts, statelessOpts := opts, opts
	sessionOpts.SessionTimeout = s.cfg.Limits.DefaultTTL.Duration
	statelessOpts.Stateless, statelessOpts.PropagateRequestCancellation = true, true

	shared := sync.OnceValue(newServer)
	sessions := sdk.NewStreamableHTTPHandler(func(r *http.Request) *sdk.Server {
		if r.Header.Get("Mcp-Session-Id") != "" { // the SDK only asks which versions it speaks
			return shared()
		}
		return newServer()
	}, &sessionOpts)
	stateless := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return shared() }, &statelessOpts)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= sessionless {
			stateless.ServeHTTP(w, r)
			return
		}
		if r.Method == http.MethodDelete {
			if end, ok := s.sessions.Load(sessionKey{tenant.Name(), r.Header.Get("Mcp-Session-Id")}); ok {
				end.(func())()
				w.WriteHeader(http.StatusNoContent)
				return
			}
		}
		sessions.ServeHTTP(w, r)
	})
}

// A sessionKey names an MCP session in Server.sessions.
type sessionKey struct{ tenant, id string }

// endWithSession closes a server when its session ends, if it gets one. It watches
// from the first message, since a client may call tools and never finish its handshake.
// The session counts in open, and is refused if there is no room there.
func (s *Server) endWithSession(tenant *fleet.Tenant, server *mcp.Server, open *atomic.Int64) {
	watch := func(session *sdk.ServerSession) error {
		limit := int64(s.cfg.Limits.MCPSessionsPerKey)
		sessions := open.Add(1)
		if limit > 0 && sessions > limit {
			open.Add(-1)
			return fault.Limit.Errorf(
				"this key has its limit of %d MCP sessions (limits.mcp_sessions_per_key): close one", limit)
		}
		key := sessionKey{tenant.Name(), session.ID()}
		end := sync.OnceFunc(func() {
			// The SDK waits for the calls in flight, which killing their sandboxes ends.
			if err := server.Close(); err != nil {
				s.logger.Warn("cannot kill an MCP session's sandboxes", "error", err)
			}
			_ = session.Close() // The session may have ended already.
			s.sessions.Delete(key)
			open.Add(-1)
		})
		s.sessions.Store(key, end)
		go func() {
			_ = session.Wait() // however it ended
			end()
		}()
		return nil
	}
	var first sync.Once
	var refused error
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			session, ok := req.GetSession().(*sdk.ServerSession)
			if ok && method == "initialize" && session.ID() != "" {
				first.Do(func() { refused = watch(session) })
				if refused != nil {
					return nil, refused // The SDK then closes the session.
				}
			}
			return next(ctx, method, req)
		}
	})
}

// endSessions ends every MCP session, since the next server would know none of them.
func (s *Server) endSessions() {
	var ending sync.WaitGroup
	for _, end := range s.sessions.Range {
		ending.Go(end.(func()))
	}
	ending.Wait()
}
