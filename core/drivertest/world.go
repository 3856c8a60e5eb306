package drivertest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"sync"

	"github.com/tiffin-sandbox/tiffin/core"
)

// publicAddr is where every name of a world resolves. Nothing is ever sent to it.
var publicAddr = netip.MustParseAddr("93.184.216.34")

// A world is all the internet that a trial's sandboxes have: two servers on this
// process's loopback, behind a resolver and a dialer that reach nothing else. The
// secure one is at port 443 and has a certificate for *.example.com.
type world struct {
	*http.ServeMux
	plain, secure *httptest.Server

	mu       sync.Mutex // guards the fields below
	answers  map[string]netip.Addr
	lookedUp []string
	dialled  []string
}

// newWorld gives the trial a client whose gateways lead to a new world.
func (t *trial) newWorld() *world {
	w := &world{ServeMux: http.NewServeMux(), answers: make(map[string]netip.Addr)}
	w.HandleFunc("/hello", func(rw http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(rw, "hello "+r.Host) })
	w.plain, w.secure = httptest.NewServer(w), httptest.NewUnstartedServer(w)
	w.secure.EnableHTTP2, w.secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	w.secure.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	w.secure.StartTLS()
	t.Cleanup(w.plain.Close)
	t.Cleanup(w.secure.Close)
	t.client = t.open(core.Options{Egress: w.egress()})
	return w
}

func (w *world) egress() core.Egress {
	roots := x509.NewCertPool()
	roots.AddCert(w.secure.Certificate())
	return core.Egress{
		Lookup: w.lookup, Dial: w.dial, RootCAs: roots,
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}
}

func (w *world) lookup(_ context.Context, name string) ([]netip.Addr, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookedUp = append(w.lookedUp, name)
	if addr, ok := w.answers[name]; ok {
		return []netip.Addr{addr}, nil
	}
	return []netip.Addr{publicAddr}, nil
}

func (w *world) dial(ctx context.Context, network, address string) (net.Conn, error) {
	w.mu.Lock()
	w.dialled = append(w.dialled, address)
	w.mu.Unlock()
	server := w.plain
	switch to, err := netip.ParseAddrPort(address); {
	case address == w.plain.Listener.Addr().String():
	case err != nil || to.Addr() != publicAddr:
		return nil, fmt.Errorf("%s is not in this world", address)
	case to.Port() == 443:
		server = w.secure
	}
	return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
}

// answer changes what a name resolves to.
func (w *world) answer(name string, addr netip.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers[name] = addr
}

// saw reports whether the gateway has looked up a name or dialled an address.
func (w *world) saw(target string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.lookedUp, target) || slices.Contains(w.dialled, target)
}

// has reports whether the image has a program.
func (b *box) has(program string) bool {
	b.t.Helper()
	return b.run(core.Shell("command -v "+program)).ExitCode == 0
}

// needs skips the trial unless the image has a program.
func (b *box) needs(program string) {
	b.t.Helper()
	if !b.has(program) {
		b.t.Skipf("the image has no %s", program)
	}
}

// get returns a command that prints the page at a URL, after any redirects.
func get(url string) core.Command {
	return core.Command{
		Script: `command -v curl >/dev/null && exec curl -fsSLN "$URL"; exec wget -qO- "$URL"`,
		Env:    map[string]string{"URL": url},
	}
}

// refused checks that a command fails, and that the policy is why. Rule is what the
// refusal should offer.
func (b *box) refused(cmd core.Command, host, rule string) {
	b.t.Helper()
	b.refuses(cmd)
	refusals, err := b.Refusals()
	b.t.ok(err)
	if !slices.ContainsFunc(refusals, func(r core.Refusal) bool {
		// A program that uses the proxy names its port at once.
		return r.Host == host && r.Rule == rule || slices.ContainsFunc([]string{":80", ":443"}, func(port string) bool {
			return r.Host == host+port && (r.Rule == rule+port || rule == "" && r.Rule == "")
		})
	}) {
		b.t.Errorf("%s %v: the refusals are %+v, want one of %s that offers %q", cmd.Script, cmd.Env, refusals, host, rule)
	}
}
