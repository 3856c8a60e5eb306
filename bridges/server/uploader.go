package server

import (
	"net/http"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/rpc"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// Uploader returns the handler through which an SDK brings its own machine's files to a
// shared server. It answers only Create, Build and Apply, and passes each on through a client
// with opts, whose backend is remote. Whoever has the key can read and change this machine's
// files, so serve it on loopback only.
func Uploader(key string, opts core.Options) http.Handler {
	var keys keyring.Ring
	keys.Add(key, nil)
	api := http.NewServeMux()
	rpc.RegisterUploader(api, opts)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key == "" || keys.Find(shownKey(r)) == nil {
			refuse(w, r, fault.Permission.Errorf("the uploader's key is missing or wrong"))
			return
		}
		api.ServeHTTP(w, r)
	})
}
