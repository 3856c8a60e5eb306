package server

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/guest/egress"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (s *server) routeEgress() {
	route(s, wire.Gateway, func(c *call, req wire.GatewayRequest) (wire.None, error) {
		network, err := c.sandbox.egress()
		if err != nil {
			return wire.None{}, err
		}
		gateway, env, err := network.Attach(req)
		if err != nil {
			return wire.None{}, err
		}
		defer func() { network.Detach(gateway, c.dropped()) }()
		c.sandbox.procs.SetNetworkEnv(env)
		c.sandbox.count(req, +1)
		defer c.sandbox.count(req, -1)
		if err := c.Send(wire.Attached{Transparent: network.Transparent()}); err != nil {
			return wire.None{}, err
		}
		<-c.context().Done()
		return wire.None{}, nil
	})
	route(s, wire.Accept, func(c *call, req wire.AcceptRequest) (wire.None, error) {
		network, err := c.sandbox.egress()
		if err != nil {
			return wire.None{}, err
		}
		return wire.None{}, network.Offer(req.Token, c.Stream, c.relay)
	})
	route(s, wire.AwaitGateway, func(c *call, req wire.AwaitGatewayRequest) (bool, error) {
		count := &c.sandbox.gateways
		if req.Dedicated {
			count = &c.sandbox.dedicated
		}
		for deadline := time.Now().Add(req.Timeout); count.Load() <= req.Besides && time.Now().Before(deadline); {
			time.Sleep(2 * time.Millisecond)
		}
		return count.Load() > req.Besides, nil
	})
}

// An egressState is the network of a sandbox. The zero value has none, and costs nothing.
type egressState struct {
	networkOnce sync.Once
	network     *egress.Network
	networkErr  error
	gateways    atomic.Int32 // how many are attached
	dedicated   atomic.Int32 // and how many of those are dedicated
}

func (w *egressState) count(gateway wire.GatewayRequest, delta int32) {
	w.gateways.Add(delta)
	if gateway.Dedicated {
		w.dedicated.Add(delta)
	}
}

// egress returns the sandbox's way out, which the first gateway sets up.
func (sb *sandbox) egress() (*egress.Network, error) {
	sb.networkOnce.Do(func() {
		sb.network, sb.networkErr = egress.Start(sb.files)
		if sb.networkErr != nil {
			sb.networkErr = fmt.Errorf("capture the sandbox's traffic: %w", sb.networkErr)
		}
	})
	return sb.network, sb.networkErr
}
