// Package webguard keeps web pages, the API and what sandboxes serve apart.
package webguard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

var cookieDomain = regexp.MustCompile(`(?i);\s*domain\s*=[^;]*`)

// CrossOrigin reports whether a browser made a request for a page on another origin.
func CrossOrigin(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		parsed, err := url.Parse(origin)
		return err != nil || !strings.EqualFold(parsed.Host, r.Host)
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

// Proxy returns a proxy, for HTTP and WebSockets, to a port of a sandbox.
func Proxy(sb *core.Sandbox, port int) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "localhost"
			r.Out.URL.RawQuery = r.In.URL.RawQuery // The proxy has dropped what it cannot parse.
			r.SetXForwarded()
		},
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return sb.Dial(ctx, port)
			},
			DisableKeepAlives:      true, // a further connection costs less than a pool would
			DisableCompression:     true,
			MaxResponseHeaderBytes: 256 << 10,
		},
		FlushInterval: -1,
		ModifyResponse: func(res *http.Response) error {
			for i, cookie := range res.Header["Set-Cookie"] { // keep them from other sandboxes and the API
				res.Header["Set-Cookie"][i] = cookieDomain.ReplaceAllString(cookie, "")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, core.ErrNotFound) {
				err = fmt.Errorf("the port is not open: nothing in the sandbox listens on %d", port)
			}
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}
}
