// Package console is the web page that shows sandboxes. docs/console.md is its manual.
//
// Its files hold no data, and need no login. The page sends a key with each call to /api, and
// uses no cookie, so no other page can act for it. It must have an origin to itself.
package console

import (
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

//go:embed page
var embedded embed.FS

// contentPolicy has the browser load nothing from elsewhere, and refuse to take text for HTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Handler returns the console. login returns what a key may see, or nil if it is not a key.
func Handler(login func(key string) View) http.Handler {
	mux := http.NewServeMux()
	page, _ := fs.Sub(embedded, "page") // That is a valid path.
	mux.Handle("GET /", http.FileServerFS(page))
	for pattern, answer := range map[string]func(request) (any, error){
		"GET /api/sandboxes":                       listSandboxes,
		"GET /api/metrics":                         measure,
		"GET /api/disk":                            listDiskUsage,
		"GET /api/sandboxes/{id}":                  describe,
		"GET /api/sandboxes/{id}/events":           listEvents,
		"GET /api/sandboxes/{id}/output/{process}": whileRunning(readOutput),
		"GET /api/sandboxes/{id}/changes":          whileRunning(listChanges),
		"GET /api/sandboxes/{id}/ports":            whileRunning(listPorts),
		"POST /api/sandboxes/{id}/{action}":        act,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			view := login(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
			if view == nil {
				reply(w, http.StatusUnauthorized, failure{"That key is wrong."})
				return
			}
			value, err := answer(request{r, view})
			if err != nil {
				reply(w, statusOf(err), failure{err.Error()})
				return
			}
			reply(w, http.StatusOK, value)
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// A request is a call from a page that has logged in.
type request struct {
	*http.Request
	view View
}

type failure struct {
	Error string `json:"error"`
}

func statusOf(err error) int {
	if errors.Is(err, core.ErrNotFound) || errors.Is(err, core.ErrLost) {
		return http.StatusNotFound
	}
	return http.StatusConflict
}

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // The page may have gone.
}
