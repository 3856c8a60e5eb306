package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/network/policy"
)

// maxRequests is how many requests one HTTP/2 connection has at once.
const maxRequests = 32

// A mediator passes on the HTTP requests of one connection: over TLS with secrets
// put in, or with no secrets in the clear to the host's proxy.
type mediator struct {
	gateway   *Gateway
	route     route
	secrets   []Secret
	scheme    string
	transport *http.Transport
	quiet     *log.Logger // net/http's messages might quote a secret
}

// mediate serves conn until ctx ends, which it does once both ends have closed.
func (g *Gateway) mediate(ctx context.Context, conn net.Conn, r route, secrets []Secret) {
	m := &mediator{gateway: g, route: r, secrets: secrets, scheme: "http", quiet: log.New(io.Discard, "", 0)}
	m.transport = &http.Transport{
		TLSClientConfig:        &tls.Config{RootCAs: g.cfg.RootCAs},
		TLSHandshakeTimeout:    dialTimeout,
		ForceAttemptHTTP2:      true,
		MaxResponseHeaderBytes: maxHeader,
	}
	defer m.transport.CloseIdleConnections()
	dial := g.cfg.Dial
	if len(secrets) == 0 {
		m.transport.Proxy = http.ProxyURL(r.proxy)
		m.transport.DisableCompression = true
	} else {
		if !isPlain(&r, secrets) {
			m.scheme = "https"
			conn = tls.Server(conn, m.serverConfig(ctx))
		}
		dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
			r := r // Each dial narrows its own copy to the address that answered.
			return g.dial(ctx, &r)
		}
	}
	m.transport.DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
		out, err := dial(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = out.Close() })
		}
		return out, err
	}

	server := &http.Server{
		Handler:           m,
		ErrorLog:          m.quiet,
		MaxHeaderBytes:    maxHeader,
		ReadHeaderTimeout: 5 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxRequests},
	}
	_ = server.Serve(&oneConn{conn: conn}) // This returns at once, and leaves conn being served.
	<-ctx.Done()
}

// serverConfig gives a certificate only to a client that asks for the name it dialled.
func (m *mediator) serverConfig(ctx context.Context) *tls.Config {
	return &tls.Config{
		NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if policy.Normalize(hello.ServerName) != m.route.host {
				return nil, m.refuse(ctx, "TLS asked for the name %q", hello.ServerName)
			}
			return m.gateway.authority.sign(m.route.host)
		},
	}
}

// refuse records a refusal, and returns it as an error.
func (m *mediator) refuse(ctx context.Context, format string, args ...any) error {
	return m.gateway.record(ctx, Decision{}, &m.route, refusal{&policy.Refusal{Reason: fmt.Sprintf(format, args...)}})
}

// isForRoute reports whether a request is for the host and port that were dialled. Any
// other could carry a secret to a host that shares the server.
func (m *mediator) isForRoute(req *http.Request) bool {
	if req.Method == http.MethodConnect || req.URL.Opaque != "" {
		return false
	}
	asked := url.URL{Host: req.Host}
	port := strconv.Itoa(int(m.route.port))
	return policy.Normalize(asked.Hostname()) == m.route.host && cmp.Or(asked.Port(), port) == port
}

func (m *mediator) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	ctx := req.Context()
	if !m.isForRoute(req) {
		err := m.refuse(ctx, "a request on it was for %q", req.Host)
		http.Error(w, "tiffin: "+err.Error(), http.StatusMisdirectedRequest)
		return
	}

	req = req.Clone(ctx)
	used, forms := inject(req.Header, m.secrets)
	hidden := mask(forms)
	if len(used) > 0 {
		if err := m.gateway.record(ctx, Decision{Secret: strings.Join(used, ", ")}, &m.route, nil); err != nil {
			http.Error(w, "tiffin: the audit trail cannot be written", http.StatusBadGateway)
			return
		}
	}
	forwarder := &httputil.ReverseProxy{
		Transport: m.transport, FlushInterval: -1, ErrorLog: m.quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = m.scheme
			r.Out.URL.Host = m.route.String()
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			if len(hidden) > 0 { // The transport then asks only for encodings that it can undo.
				r.Out.Header.Del("Accept-Encoding")
				r.Out.Header.Del("Sec-WebSocket-Extensions")
			}
		},
		ModifyResponse: hidden.response,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			err = errors.New(hidden.text(err.Error()))
			if ctx.Err() == nil {
				_ = m.gateway.record(ctx, Decision{}, &m.route, err)
			}
			http.Error(w, fmt.Sprintf("tiffin: %s: %v", &m.route, err), http.StatusBadGateway)
		},
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 refuses, and is full duplex anyway.
	forwarder.ServeHTTP(maskedWriter{w, hidden}, req)
	hidden.header(w.Header()) // These are now the trailers.
}

// response masks a reply's body, which after an upgrade is the connection.
func (m mask) response(res *http.Response) error {
	if len(m) == 0 {
		return nil
	}
	m.header(res.Header)
	m.header(res.Trailer) // So far, it has only the names.
	for _, encoding := range res.Header.Values("Content-Encoding") {
		if encoding != "" && encoding != "identity" && res.ContentLength != 0 && res.Request.Method != http.MethodHead {
			return fmt.Errorf("the reply is encoded as %.30q, in which a secret cannot be masked", encoding)
		}
	}
	if upgraded, ok := res.Body.(io.Writer); ok {
		res.Body = struct {
			io.ReadCloser
			io.Writer
		}{m.reader(res.Body), upgraded}
	} else {
		res.Body = m.reader(res.Body)
	}
	return nil
}

// A maskedWriter masks the headers of 1xx replies, which skip [mask.response].
type maskedWriter struct {
	http.ResponseWriter
	mask mask
}

func (w maskedWriter) WriteHeader(code int) {
	w.mask.header(w.Header())
	w.ResponseWriter.WriteHeader(code)
}

func (w maskedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// oneConn is a listener with one connection to give.
type oneConn struct {
	conn net.Conn
	once sync.Once
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
