package server

import (
	"context"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/console"
	"github.com/tiffin-sandbox/tiffin/core"
)

// consoleLabel gives the console a host of its own beneath that of the previews. The server's
// own origin would not do, since OpenSandbox's endpoints are paths on it.
const consoleLabel = "console."

// ConsoleURL returns the address of the server's console, or "" if it has none.
func (s *Server) ConsoleURL() string {
	if s.previews == nil {
		return ""
	}
	return s.previews.Scheme + "://" + consoleLabel + s.previews.Host + "/"
}

// withConsole has the console answer every request for its host.
func (s *Server) withConsole(next http.Handler) http.Handler {
	if s.previews == nil {
		return next
	}
	pages := console.Handler(func(value string) console.View {
		key := s.keys.Find(value)
		if key == nil {
			return nil
		}
		return console.ViewOf(s.fleet, key.Tenant, key.IsOperator)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.EqualFold((&url.URL{Host: r.Host}).Hostname(), consoleLabel+s.previews.Hostname()) {
			pages.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// Console returns a console of all that a client can reach, for whoever has the key. The client
// must have ManualKeepAlive, and the handler an origin to itself. afterStart is called with each
// sandbox that the console wakes or forks, whose handle is about to be closed.
func Console(client *core.Client, key string, afterStart func(context.Context, *core.Sandbox) error) http.Handler {
	return console.Handler(func(value string) console.View {
		if key == "" || subtle.ConstantTimeCompare([]byte(value), []byte(key)) != 1 {
			return nil
		}
		return console.ClientView{Client: client, AfterStart: afterStart}
	})
}
