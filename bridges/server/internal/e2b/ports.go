package e2b

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/webguard"
	"github.com/tiffin-sandbox/tiffin/core"
)

func isInner(port string) bool {
	return port == strconv.Itoa(daemonPort) || port == strconv.Itoa(interpreterPort)
}

// isPublic reports whether a sandbox's ports need no token.
func (h *Handler) isPublic(info core.Info) bool {
	return h.cfg.PublicPorts && info.Labels[portsLabel] == publicPorts
}

// ServePort answers a request to the host of a sandbox's port. It does nothing, and
// returns false, if that is no sandbox of this protocol's.
func (h *Handler) ServePort(w http.ResponseWriter, r *http.Request, id string, port int) bool {
	owner := h.opts.Keys.First(func(key *keyring.Key) bool { return key.Tenant.Knows(r.Context(), id) })
	if isInner(strconv.Itoa(port)) && (r.Header.Get(sandboxHeader) == id || owner != nil && r.URL.Path == "/files") {
		h.serveInner(w, r, id)
		return true
	}
	if owner == nil {
		return false
	}
	c := &call{ctx: r.Context(), key: owner, id: id}
	sb, info, err := c.open()
	switch {
	case errors.Is(err, errForeign):
		return false
	case err != nil: // the reason is not for a stranger
		refuse(w, http.StatusBadGateway, "the sandbox was not found")
	case !h.isPublic(info) && h.opts.Keys.FindToken(trafficPurpose, id, r.Header.Get(trafficHeader)) == nil:
		refuse(w, http.StatusForbidden, "this port needs the sandbox's trafficAccessToken in the header "+trafficHeader)
	default:
		if err := resumeForTraffic(c.ctx, sb, info); err != nil {
			refuse(w, http.StatusBadGateway, c.explainToVisitor(err))
			return true
		}
		h.opts.Keys.Strip(r.Header, id, accessPurpose, trafficPurpose)
		proxy := webguard.Proxy(sb, port)
		if mask := info.Labels[hostLabel]; mask != "" {
			rewrite := proxy.Rewrite
			proxy.Rewrite = func(r *httputil.ProxyRequest) {
				rewrite(r)
				r.Out.Host = maskedHost(mask, port)
			}
		}
		proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
			refuse(w, http.StatusBadGateway,
				fmt.Sprintf("the sandbox is running, but the port is not open: nothing answers HTTP on %d", port))
		}
		proxy.ServeHTTP(w, r)
	}
	return true
}

// maskedHost fills in a sandbox's maskRequestHost.
func maskedHost(mask string, port int) string {
	return strings.ReplaceAll(mask, "${PORT}", strconv.Itoa(port))
}

// explainToVisitor says why a sandbox does not run, without the server's own affairs.
func (c *call) explainToVisitor(err error) string {
	if errors.Is(err, core.ErrPaused) {
		return c.explain(err).Error()
	}
	return "the sandbox is paused, and could not be resumed"
}
