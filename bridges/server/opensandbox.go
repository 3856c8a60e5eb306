package server

import "net/http"

// withOpenSandbox is where OpenSandbox's protocol joins the listener. It has no routes yet.
func (s *Server) withOpenSandbox(next http.Handler) http.Handler { return next }
