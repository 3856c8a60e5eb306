package egress

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// returnGrace is how long traffic waits for a gateway whose stream has dropped.
	returnGrace = 3 * time.Second
	// turnTimeout is how long it waits for a gateway that is at its limit.
	turnTimeout = 30 * time.Second
)

// A Gateway is a host process that has offered to take the traffic.
type Gateway struct {
	wire.GatewayRequest
	offers   chan offer
	detached chan struct{}
}

// An offer is an Accept call that waits for a flow.
type offer struct {
	stream *wire.Stream
	relay  func(wire.Duplex) error
	done   chan error
}

// Attach adds a gateway, and returns it with the variables that commands now
// need. The caller must detach it.
func (n *Network) Attach(req wire.GatewayRequest) (*Gateway, []string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	g := &Gateway{GatewayRequest: req, offers: make(chan offer), detached: make(chan struct{})}
	order := slices.Clone(n.gateways)
	switch i := n.find(req.Token); {
	case i >= 0:
		// The old stream is dead, though this side has not heard so yet.
		order[i] = g
	case !req.Dedicated:
		order = append(order, g)
	case len(order) > 0 && order[0].Dedicated:
		return nil, nil, fault.Exists.Errorf("another process already serves it")
	default:
		order = slices.Insert(order, 0, g)
	}
	if order[0] == g {
		if err := n.trust(g.Authority); err != nil {
			return nil, nil, fmt.Errorf("install the certificate that secrets need: %w", err)
		}
	}
	n.gateways = order

	env := slices.Concat(n.env, req.Env)
	if req.Authority != "" {
		env = append(env, trustEnv()...)
	}
	return g, env, nil
}

// Detach removes a gateway. The next in line takes over.
func (n *Network) Detach(g *Gateway, dropped bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(g.detached)
	i := slices.Index(n.gateways, g)
	if i < 0 {
		return
	}
	n.gateways = slices.Delete(n.gateways, i, i+1)
	if dropped {
		n.left = time.Now()
	}
	if i == 0 && len(n.gateways) > 0 {
		// If this fails, programs refuse the gateway's certificates.
		_ = n.trust(n.gateways[0].Authority)
	}
}

// Offer waits for a flow, and returns when it is over.
func (n *Network) Offer(token string, stream *wire.Stream, relay func(wire.Duplex) error) error {
	var g *Gateway
	n.mu.Lock()
	if i := n.find(token); i >= 0 {
		g = n.gateways[i]
	}
	n.mu.Unlock()
	if g != nil {
		o := offer{stream: stream, relay: relay, done: make(chan error)}
		select {
		case g.offers <- o:
			return <-o.done
		case <-g.detached:
		}
	}
	return fault.NotFound.Errorf("the gateway is not attached")
}

// find needs n.mu.
func (n *Network) find(token string) int {
	return slices.IndexFunc(n.gateways, func(g *Gateway) bool { return g.Token == token })
}

// ask puts a flow to the gateway. If that agrees and conn is not nil, ask relays
// conn to its end.
func (n *Network) ask(flow wire.Flow, conn wire.Duplex) wire.Verdict {
	for deadline := time.Now().Add(turnTimeout); time.Now().Before(deadline); {
		o, waiting := n.take()
		if o == nil && waiting {
			continue
		}
		if o == nil {
			break
		}
		var verdict wire.Verdict
		err := o.stream.Send(flow)
		if err == nil {
			err = o.stream.Receive(wire.KindMessage, &verdict)
		}
		gone := errors.Is(err, wire.ErrDropped)
		if err == nil && verdict.OK && conn != nil {
			err = o.relay(conn)
		}
		o.done <- err
		if !gone {
			return verdict
		}
	}
	return wire.Verdict{Retry: true}
}

// take waits a moment for an offer, and reports whether one may still come.
func (n *Network) take() (o *offer, waiting bool) {
	var offers chan offer
	n.mu.Lock()
	if len(n.gateways) > 0 {
		offers = n.gateways[0].offers
	}
	waiting = offers != nil || time.Since(n.left) < returnGrace
	n.mu.Unlock()
	if waiting {
		select {
		case o := <-offers:
			return &o, true
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil, waiting
}
