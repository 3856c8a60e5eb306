package server

import (
	"context"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/bridges/internal/rpc"
	"github.com/tiffin-sandbox/tiffin/bridges/opensandbox"
)

// withOpenSandbox is where OpenSandbox's protocol joins the listener.
func (s *Server) withOpenSandbox(next http.Handler) http.Handler {
	bridge := opensandbox.Handler(opensandbox.Options{
		Keys: s.keys, MaxRequest: int64(s.cfg.Limits.Request), MaxLifetime: s.cfg.Limits.Lifetime.Duration,
		PublicNetwork: s.cfg.Allow.Public || s.cfg.Private,
		Observe: func(ctx context.Context, procedure string, took time.Duration, err error) {
			var converted *connect.Error
			if err != nil {
				converted = rpc.Error(ctx, err)
			}
			s.observe(ctx, procedure, took, converted)
		},
	}, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _, ok := s.previewTarget(r); ok { // every path there is the sandbox's
			next.ServeHTTP(w, r)
		} else {
			bridge.ServeHTTP(w, r)
		}
	})
}
