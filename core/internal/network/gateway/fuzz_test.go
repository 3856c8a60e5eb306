package gateway

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core/internal/network/policy"
	"github.com/tiffin-sandbox/tiffin/internal/duplex"
)

// offline returns a gateway that allows one name at port 80, and has only dial for a network.
func offline(t *testing.T, dial func(address string) net.Conn) *Gateway {
	rules, _ := policy.New(false, []string{"example.com:80"}, nil)
	g, err := New(nil, Config{
		Policy: func(context.Context) (*policy.Policy, error) { return rules, nil },
		Record: func(Decision) error { return nil },
		Upstream: Upstream{
			Lookup: func(_ context.Context, name string) ([]netip.Addr, error) {
				if name != "example.com" {
					t.Errorf("looked up %q", name)
				}
				return []netip.Addr{netip.MustParseAddr("93.184.216.34")}, nil
			},
			Dial:  func(_ context.Context, _, address string) (net.Conn, error) { return dial(address), nil },
			Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.flows.Wait)
	return g
}

// Whatever a workload asks of the proxy, only what is allowed is dialled, and the
// server gets the request that was judged.
func FuzzProxyRequest(f *testing.F) {
	f.Add("GET http://example.com/a?b HTTP/1.1\r\nHost: other\r\nProxy-Authorization: x\r\n\r\n")
	f.Add("POST http://Example.com.:80/%0d%0a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n")
	f.Add("CONNECT example.com:80 HTTP/1.1\r\n\r\nhello")
	f.Add("CONNECT example.com:65616 HTTP/1.1\r\n\r\n")
	f.Add("GET http://example.com@other.example/ HTTP/1.0\r\n\r\n")
	f.Fuzz(func(t *testing.T, request string) {
		g := offline(t, func(address string) net.Conn {
			if address != "93.184.216.34:80" {
				t.Errorf("dialled %s", address)
			}
			near, far := duplex.Pipe(&net.TCPAddr{}, &net.TCPAddr{})
			go func() { // a server that sends back what it got
				_, _ = io.Copy(far, far)
				_ = far.Close()
			}()
			return near
		})
		conn := g.pipeTo(t.Context(), func(conn *duplex.Conn) { g.serveProxy(t.Context(), func() {}, conn) })
		go func() {
			_, _ = io.WriteString(conn, request) // a refusal cuts it short
			_ = conn.CloseWrite()
		}()
		got, _ := io.ReadAll(conn)
		if len(got) == 0 || bytes.HasPrefix(got, []byte("HTTP/1.1 ")) {
			return
		}
		sent, _ := http.ReadRequest(bufio.NewReader(strings.NewReader(request)))
		passed, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(got)))
		if err != nil || passed.Method != sent.Method || passed.Host != sent.URL.Host || passed.ContentLength != sent.ContentLength ||
			passed.Header.Get("Proxy-Authorization") != "" {
			t.Errorf("the server got %q: %v", got, err)
		}
	})
}

// Wherever a server's reply has the secret, here "$", the workload does not see it.
func FuzzMediatedReply(f *testing.F) {
	const request = "GET / HTTP/1.1\r\nHost: example.com\r\nKey: $\r\n\r\n"
	f.Add(request, "HTTP/1.1 200 $\r\nEcho: $\r\nTransfer-Encoding: chunked\r\nTrailer: Last\r\n\r\ne\r\n$\r\n0\r\nLast: $\r\n\r\n")
	f.Add(request, "HTTP/1.1 103 Early\r\nLink: $\r\n\r\nHTTP/1.1 200 OK\r\nContent-Encoding: $\r\n\r\n$")
	f.Add(request, "HTTP/1.1 200 OK\r\nX-$: 1\r\n\r\n")
	f.Add(request, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: $\r\n\r\n0\r\n$: 1\r\nX-$: 1\r\n\r\n")
	f.Add("GET https://other.example/ HTTP/1.1\r\nAuthorization: Basic dTpw\r\n\r\n", "$")
	f.Fuzz(func(t *testing.T, request, reply string) {
		req, err := http.ReadRequest(bufio.NewReader(strings.NewReader(strings.ReplaceAll(request, "$", Placeholder("TOKEN")))))
		if err != nil || strings.Contains(strings.ToLower(request+reply), value) {
			return
		}
		m := &mediator{
			gateway: offline(t, nil), route: route{host: "example.com", port: 443, named: true}, scheme: "https",
			secrets: []Secret{{Name: "TOKEN", Value: value}}, quiet: log.New(io.Discard, "", 0),
			transport: &http.Transport{DisableKeepAlives: true, DialTLSContext: func(_ context.Context, _, address string) (net.Conn, error) {
				near, far := net.Pipe()
				go func() {
					defer far.Close()
					if got, err := http.ReadRequest(bufio.NewReader(far)); err == nil &&
						(address != "example.com:443" || policy.Normalize((&url.URL{Host: got.Host}).Hostname()) != "example.com") {
						t.Errorf("a request for %q went to %s", got.Host, address)
					}
					go func() { _, _ = io.Copy(io.Discard, far) }()
					_, _ = io.WriteString(far, strings.ReplaceAll(reply, "$", value))
				}()
				return near, nil
			}},
		}
		seen := httptest.NewRecorder()
		m.ServeHTTP(seen, req.WithContext(t.Context()))
		sent := seen.Result()
		if all := fmt.Sprint(sent.Header, seen.Header(), seen.Body); strings.Contains(strings.ToLower(all), value) {
			t.Errorf("the workload sees %q", all)
		}
	})
}
