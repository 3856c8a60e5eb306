package server

import "net/http"

// withE2B is where E2B's protocol joins the listener. It has no routes yet.
func (s *Server) withE2B(next http.Handler) http.Handler { return next }
