// Package gateway is a sandbox's way out, on the host: it judges each lookup and
// connection, dials, and puts secrets into requests. All that it hears from the
// guest is hostile.
package gateway

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/network/policy"
	"github.com/tiffin-sandbox/tiffin/internal/duplex"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// maxFlows is how many connections and lookups a sandbox has at once.
	maxFlows = 512
	// acceptors is how many new ones can be on their way in one round trip.
	acceptors = 4
	// reviewInterval is how often an open connection is judged again.
	reviewInterval = time.Second
)

// Upstream is how the gateway reaches the world. Package core documents it.
type Upstream struct {
	Lookup  func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	Proxy   func(*http.Request) (*url.URL, error)
	RootCAs *x509.CertPool
}

// Config is what a Gateway needs.
type Config struct {
	Upstream
	// Policy returns the rules as they are now.
	Policy func(context.Context) (*policy.Policy, error)
	// Record writes a decision to the audit trail. What cannot be recorded is refused.
	Record  func(Decision) error
	Secrets []Secret
	// Dedicated is that of [wire.GatewayRequest].
	Dedicated bool
}

// A Gateway serves one sandbox.
type Gateway struct {
	cfg       Config
	link      *link.Link
	request   wire.GatewayRequest
	authority *authority // nil with no secrets
	journal   *journal
	slots     chan struct{} // holds a value for each flow, and each wait for one
	flows     sync.WaitGroup
}

// New returns a gateway for the guest at the other end of l.
func New(l *link.Link, cfg Config) (*Gateway, error) {
	cfg.fillDefaults()
	g := &Gateway{
		cfg:     cfg,
		link:    l,
		request: wire.GatewayRequest{Token: rand.Text(), Dedicated: cfg.Dedicated},
		journal: newJournal(cfg.Record),
		slots:   make(chan struct{}, maxFlows),
	}
	if len(cfg.Secrets) == 0 {
		return g, nil
	}
	authority, err := newAuthority()
	if err != nil {
		return nil, err
	}
	g.authority = authority
	g.request.Authority = g.authority.pem
	for _, secret := range cfg.Secrets {
		g.request.Env = append(g.request.Env, secret.Name+"="+Placeholder(secret.Name))
	}
	return g, nil
}

// An Attachment is the open call by which a gateway offers itself to the guest.
type Attachment struct {
	wire.Attached
	call *link.Call
}

// Attach offers the gateway to the guest. The caller must then call Serve.
func (g *Gateway) Attach(ctx context.Context) (*Attachment, error) {
	ctx, cancel := context.WithTimeout(ctx, link.CallTimeout)
	defer cancel()
	var a Attachment
	var err error
	a.call, err = link.Tunnel(ctx, g.link, wire.Gateway, g.request, &a.Attached)
	return &a, err
}

// Serve takes traffic, and attaches again whenever the stream drops. It returns
// when ctx ends or attaching fails, once all connections are closed.
func (g *Gateway) Serve(ctx context.Context, a *Attachment) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer g.flows.Wait()
	defer cancel()
	for err == nil {
		// A guest that hangs up must not make the host spin, or pile up dead streams.
		pace := time.After(time.Second)
		g.serve(ctx, a)
		select {
		case <-pace:
			a, err = g.Attach(ctx)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

// serve takes traffic for as long as one attachment lasts. The flows that it accepts
// may outlast that, and run until life ends.
func (g *Gateway) serve(life context.Context, a *Attachment) {
	ctx, cancel := context.WithCancel(life)
	context.AfterFunc(ctx, a.call.Close)
	var accepting sync.WaitGroup
	for range acceptors {
		accepting.Go(func() {
			defer cancel()
			for g.accept(ctx, life) {
			}
		})
	}
	_, _, _ = a.call.Next() // The guest sends nothing more, so this waits for the call to end.
	cancel()
	accepting.Wait()
}

// accept waits for one flow until ctx ends, and lets it run until life does. It
// reports whether it got one.
func (g *Gateway) accept(ctx, life context.Context) bool {
	select {
	case g.slots <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	var flow wire.Flow
	call, err := link.Tunnel(ctx, g.link, wire.Accept, wire.AcceptRequest{Token: g.request.Token}, &flow)
	if err != nil {
		<-g.slots
		return false
	}
	g.flows.Go(func() {
		ctx, cancel := context.WithCancel(life)
		context.AfterFunc(ctx, call.Close)
		g.handle(ctx, cancel, call, flow)
		cancel()
		call.Close()
		<-g.slots
	})
	return true
}

// handle sees a flow to its end. A failure needs no report here: a refusal has
// been recorded, and the workload sees its connection break.
func (g *Gateway) handle(ctx context.Context, abort func(), call *link.Call, flow wire.Flow) {
	switch flow.Kind {
	case wire.FlowLookup:
		_ = call.Send(g.lookup(ctx, flow.Host))
	case wire.FlowConnect:
		out, err := g.open(ctx, abort, flow.Host, flow.Port)
		sendErr := call.Send(wire.Verdict{OK: err == nil})
		if err == nil && sendErr == nil {
			_ = call.Carry(out)
		}
	case wire.FlowProxy:
		if call.Send(wire.Verdict{OK: true}) == nil {
			_ = call.Carry(g.pipeTo(ctx, func(conn *duplex.Conn) { g.serveProxy(ctx, abort, conn) }))
		}
	}
}
