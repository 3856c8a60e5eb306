package server

import (
	"net/http"

	"github.com/tiffin-sandbox/tiffin/bridges/e2b"
)

// withE2B adds E2B's protocol to the listener. Its sandboxes' ports have the hosts of
// previews, where a preview's token still works.
func (s *Server) withE2B(next http.Handler) http.Handler {
	domain := "preview.invalid" // with none, the SDKs would give out hosts of E2B's
	if s.previews != nil {
		domain = s.previews.Host
	}
	h := e2b.New(e2b.Options{
		Keys: s.keys, Templates: s.cfg.E2B.Templates, Domain: domain, PublicPorts: s.cfg.E2B.PublicPorts,
		PublicNetwork: s.cfg.Allow.Public, Lifetime: s.cfg.Limits.Lifetime.Duration, MaxRequest: int64(s.cfg.Limits.Request),
		Observe: s.observe,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, port, ok := s.previewTarget(r); ok {
			bare := r.Clone(r.Context())
			if token, _ := takeToken(bare); token == "" && h.ServePort(w, bare, id, port) {
				return
			}
		} else if h.Claims(r) {
			h.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
