// Package remote is the backend whose sandboxes run on a server, under that server's keys,
// bounds and audit trail. Import it, or adapters/all, and set TIFFIN_URL and TIFFIN_API_KEY.
// docs/remote.md is its manual.
package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
)

const (
	// A connection that is quiet for pingInterval, and then leaves a ping unanswered for as
	// long, is taken for dead.
	pingInterval = 15 * time.Second
	// openTimeout bounds the first call, which finds out whether there is a server.
	openTimeout = 10 * time.Second
)

func init() { control.DefaultRemote = Adapter{} }

// Adapter names a server. Give it as core.Options.Adapter.
type Adapter struct {
	// URL is http://HOST:PORT, https://HOST:PORT or unix:PATH. The default is $TIFFIN_URL.
	URL string
	// APIKey is one of the server's keys. The default is $TIFFIN_API_KEY.
	APIKey string
	// TLS, if not nil, is for a server whose certificate the system does not trust.
	TLS *tls.Config
}

// Name returns "remote".
func (Adapter) Name() string { return control.RemoteName }

// Open fails, since it is the server that has a driver. core.Open does not call it.
func (Adapter) Open(context.Context, driver.Host) (driver.Driver, error) {
	return nil, fault.Unsupported.Errorf("the remote backend has no driver: give its adapter to core.Open")
}

// OpenControl is what core.Open calls.
func (a Adapter) OpenControl(ctx context.Context, opts control.RemoteOptions) (control.Control, error) {
	address := strings.TrimSpace(cmp.Or(a.URL, os.Getenv("TIFFIN_URL")))
	key := strings.TrimSpace(cmp.Or(a.APIKey, os.Getenv("TIFFIN_API_KEY")))
	base, transport, err := a.transport(address)
	if err != nil {
		return nil, err
	}
	if key == "" {
		return nil, fault.WithHint(fault.Invalid.Errorf("the server at %s needs a key", address), "set TIFFIN_API_KEY")
	}
	c := &client{
		opts: opts, address: address, base: base, key: key, transport: transport,
		handles: make(map[*handle]struct{}),
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())

	silent := fault.Unavailable.Errorf("the server at %s (TIFFIN_URL) does not answer", address)
	ctx, cancel := context.WithTimeoutCause(ctx, openTimeout, silent)
	defer cancel()
	if c.capabilities, err = ask(ctx, c.about(""), relay.Describe, relay.None{}); err != nil {
		_ = c.Close() // It has no handles, which are all that could fail.
		return nil, err
	}
	c.capabilities.Remote = true
	c.capabilities.HostImage = false // The server's is of another machine.
	return c, nil
}

// transport returns the start of each call's URL, and what carries the calls.
func (a Adapter) transport(address string) (base string, transport *http.Transport, err error) {
	transport = &http.Transport{
		Protocols:          new(http.Protocols),
		HTTP2:              &http.HTTP2Config{SendPingTimeout: pingInterval, PingTimeout: pingInterval},
		TLSClientConfig:    a.TLS.Clone(),
		DisableCompression: true,
	}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}
		return "http://localhost", transport, nil
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", nil, fault.WithHint(fault.Invalid.Errorf("TIFFIN_URL is not the address of a server"),
			"give http://HOST:PORT, https://HOST:PORT or unix:PATH")
	}
	if parsed.Scheme == "https" {
		transport.Proxy = http.ProxyFromEnvironment
	}
	return strings.TrimSuffix(address, "/"), transport, nil
}
