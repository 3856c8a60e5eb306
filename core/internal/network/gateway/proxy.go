package gateway

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"golang.org/x/net/proxy"

	"github.com/tiffin-sandbox/tiffin/internal/duplex"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// maxHeader bounds the head of a request or a reply.
const maxHeader = 256 << 10

func speaksHTTP(proxy *url.URL) bool { return proxy.Scheme == "http" || proxy.Scheme == "https" }

// dialThrough connects to target by way of the host's proxy.
func (g *Gateway) dialThrough(ctx context.Context, via *url.URL, target string) (net.Conn, error) {
	port := cmp.Or(via.Port(), map[string]string{"http": "80", "https": "443"}[via.Scheme], "1080")
	conn, err := g.cfg.Dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("reach the proxy: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel := conn
	if via.Scheme == "https" {
		tunnel = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), RootCAs: g.cfg.RootCAs})
	}
	if speaksHTTP(via) {
		err = connect(tunnel, via.User, target)
	} else {
		err = socks(tunnel, via, target)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the proxy %s: %w", via.Host, err)
	}
	return tunnel, nil
}

// connect asks an HTTP proxy for a tunnel.
func connect(conn net.Conn, user *url.Userinfo, target string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		req.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(headReader(conn), req) //nolint:bodyclose // the body is the tunnel
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("answered %.100s", reply.Status)
	}
	return err
}

// socks asks a SOCKS proxy for a tunnel.
func socks(conn net.Conn, via *url.URL, target string) error {
	dialer, err := proxy.FromURL(via, dialled{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", target)
	}
	return err
}

// dialled is a dialer whose connection is already made.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// headReader returns a reader of an HTTP head, which leaves what follows in r.
func headReader(r io.Reader) *bufio.Reader {
	return bufio.NewReader(byteByByte{io.LimitReader(r, maxHeader)})
}

type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }

// serveProxy answers one request to the proxy that a guest offers the workload when
// it cannot capture connections.
func (g *Gateway) serveProxy(ctx context.Context, abort func(), conn *duplex.Conn) {
	req, err := http.ReadRequest(headReader(conn))
	if err != nil {
		return
	}
	var out wire.Duplex
	port, err := strconv.ParseUint(cmp.Or(req.URL.Port(), "80"), 10, 16)
	if err == nil {
		out, err = g.open(ctx, abort, req.URL.Hostname(), uint16(port))
	}
	if err != nil {
		status := "502 Bad Gateway"
		if errors.As(err, new(refusal)) {
			status = "403 Forbidden"
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 "+status+"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
		return
	}
	if req.Method == http.MethodConnect {
		_, err = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	} else {
		err = forwardHead(out, req)
	}
	if err == nil {
		g.flows.Go(func() { copyHalf(out, conn) })
		copyHalf(conn, out)
		<-ctx.Done() // The other direction may still be at work.
	}
}

// forwardHead sends a request's head as its server expects it. The connection ends
// with this request, since the next may be for another host.
func forwardHead(w io.Writer, req *http.Request) error {
	req.Header.Del("Proxy-Connection")
	req.Header.Del("Proxy-Authorization")
	req.Header.Set("Host", req.Host)
	if req.Header.Get("Upgrade") == "" {
		req.Header.Set("Connection", "close")
	}
	req.Header["Transfer-Encoding"] = req.TransferEncoding
	head := bufio.NewWriter(w)
	fmt.Fprintf(head, "%s %s %s\r\n", req.Method, req.URL.RequestURI(), req.Proto)
	_ = req.Header.Write(head) // Flush returns any error.
	fmt.Fprint(head, "\r\n")
	return head.Flush()
}

// copyHalf copies one direction, and passes on its end or its failure.
func copyHalf(dst, src wire.Duplex) {
	if _, err := io.Copy(dst, src); err == nil {
		_ = dst.CloseWrite()
		return
	}
	_ = dst.SetLinger(0)
	_ = dst.Close()
	_ = src.Close()
}
