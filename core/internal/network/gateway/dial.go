package gateway

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/duplex"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	httpPort    = 80
	dialTimeout = 20 * time.Second
	// headStart is how long one address is tried before the next joins in.
	headStart = 250 * time.Millisecond
)

func (u *Upstream) fillDefaults() {
	if u.Lookup == nil {
		u.Lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		}
	}
	if u.Dial == nil {
		u.Dial = new(net.Dialer).DialContext
	}
	if u.Proxy == nil {
		u.Proxy = http.ProxyFromEnvironment
	}
}

// open judges and records a destination, and returns a connection that leads there
// until ctx ends. It calls abort if the policy later closes the destination.
func (g *Gateway) open(ctx context.Context, abort func(), host string, port uint16) (wire.Duplex, error) {
	r, err := g.findRoute(ctx, host, port)
	secrets := g.secretsFor(r)
	// A proxy may refuse to tunnel to port 80, so requests are passed on one by one.
	viaHTTPProxy := r.port == httpPort && r.proxy != nil && speaksHTTP(r.proxy)
	mediated := len(secrets) > 0 || viaHTTPProxy
	var conn net.Conn
	if err == nil && !mediated {
		conn, err = g.dial(ctx, r)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
	}
	if err := g.record(ctx, Decision{}, r, err); err != nil {
		return nil, err
	}
	g.flows.Go(func() { g.watchPolicy(ctx, abort, *r) })
	if mediated {
		return g.pipeTo(ctx, func(conn *duplex.Conn) { g.mediate(ctx, conn, *r, secrets) }), nil
	}
	if d, ok := conn.(wire.Duplex); ok {
		return d, nil
	}
	return otherConn{conn}, nil
}

// pipeTo returns a connection to serve, which runs until it returns or ctx ends.
func (g *Gateway) pipeTo(ctx context.Context, serve func(*duplex.Conn)) wire.Duplex {
	near, far := duplex.Pipe(&net.TCPAddr{}, &net.TCPAddr{})
	context.AfterFunc(ctx, func() {
		_ = near.Close()
		_ = far.Close()
	})
	g.flows.Go(func() {
		serve(far)
		_ = far.Close()
	})
	return near
}

// dial connects along a route, and narrows it to the address that answered.
func (g *Gateway) dial(ctx context.Context, r *route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.proxy != nil {
		return g.dialThrough(ctx, r.proxy, r.String())
	}
	return g.dialFirst(ctx, r)
}

// dialFirst tries a route's addresses in order, each with a head start on the next, and
// returns the first connection that is made. The caller cancels ctx to stop the others.
func (g *Gateway) dialFirst(ctx context.Context, r *route) (net.Conn, error) {
	type result struct {
		addr netip.Addr
		conn net.Conn
		err  error
	}
	results := make(chan result)
	var firstErr error
	rest := r.addrs
	pending := 0
	for len(rest) > 0 || pending > 0 {
		var nextTurn <-chan time.Time
		if len(rest) > 0 {
			addr, port := rest[0].Unmap(), r.port
			rest = rest[1:]
			pending++
			nextTurn = time.After(headStart)
			go func() {
				conn, err := g.cfg.Dial(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
				select {
				case results <- result{addr, conn, err}:
				case <-ctx.Done():
					if err == nil {
						_ = conn.Close()
					}
				}
			}()
		}
		select {
		case res := <-results:
			if res.err == nil {
				r.addrs = []netip.Addr{res.addr}
				return res.conn, nil
			}
			pending--
			firstErr = cmp.Or(firstErr, res.err)
		case <-nextTurn:
		case <-ctx.Done():
			return nil, cmp.Or(firstErr, ctx.Err())
		}
	}
	return nil, firstErr
}

// otherConn makes a Duplex of a connection that is not plain TCP.
type otherConn struct{ net.Conn }

func (otherConn) SetLinger(int) error { return nil }

func (c otherConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
