package remotes

import (
	"context"
	"errors"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// routeClient registers the calls that need no handle.
func (s *server) routeClient() {
	route(s, relay.Describe, func(*call, none) (driver.Capabilities, error) { return s.opts.Capabilities, nil })
	route(s, relay.Create, s.create)
	route(s, relay.List, func(c *call, req relay.ListRequest) ([]control.Info, error) {
		list := c.tenant.List
		if req.WithStopped {
			list = c.tenant.ListAll
		}
		infos, err := list(c.ctx, req.Labels)
		return lists.Map(infos, infoOf), err
	})
	route(s, relay.ListEnded, func(c *call, labels map[string]string) ([]control.End, error) {
		ends, err := c.tenant.ListEnded(c.ctx, labels)
		return lists.Map(ends, func(end core.End) control.End { return control.End(end) }), err
	})
	route(s, relay.Audit, sendAudit)
	route(s, relay.RemoveAudit, func(*call, none) (none, error) {
		return done(fault.WithHint(fault.Permission.Errorf("a server's trails are not removed one by one"), "use Prune"))
	})
	route(s, relay.DiskUsage, func(c *call, _ none) ([]control.Usage, error) {
		usage, err := c.tenant.DiskUsage(c.ctx)
		return lists.Map(usage.Items, usageOf), err
	})
	route(s, relay.Prune, func(c *call, _ none) (none, error) { return done(c.tenant.Prune(c.ctx)) })

	route(s, relay.Volumes, func(c *call, _ none) ([]driver.Volume, error) { return c.tenant.Volumes(c.ctx) })
	route(s, relay.CreateVolume, func(c *call, name string) (none, error) {
		return done(c.tenant.CreateVolume(c.ctx, name))
	})
	route(s, relay.RemoveVolume, func(c *call, name string) (none, error) {
		return done(c.tenant.RemoveVolume(c.ctx, name))
	})
}

// routeLifecycle registers the calls that describe a sandbox, or change its phase or settings.
func (s *server) routeLifecycle() {
	route(s, relay.Connect, func(c *call, _ none) (relay.Handle, error) {
		_, err := describe(c, none{})
		if errors.Is(err, fault.Lost) { // That class is for a caller who had a handle.
			err = fault.NotFound.Errorf("%s", err.Error())
		}
		if err != nil {
			return relay.Handle{}, err
		}
		return relay.Handle{ID: c.sb.ID(), Workdir: wire.Text(c.sb.Workdir())}, nil
	})
	route(s, relay.Hold, s.hold)
	route(s, relay.Release, func(c *call, _ none) (none, error) {
		return done(s.owners.release(c.ctx, c.tenant, c.ref))
	})
	route(s, relay.Info, describe)
	route(s, relay.Metrics, func(c *call, _ none) (wire.Metrics, error) {
		handle, err := c.peek()
		if err != nil {
			return wire.Metrics{}, err
		}
		return handle.Metrics(c.ctx)
	})
	route(s, relay.Refusals, func(c *call, _ none) ([]control.Refusal, error) {
		handle, err := c.peek()
		if err != nil {
			return nil, err
		}
		return handle.Refusals()
	})
	route(s, relay.SwapNetwork, func(c *call, swap relay.NetworkSwap) (relay.NetworkState, error) {
		found, swapped, err := c.tenant.SwapNetwork(c.ctx, c.ref, (*core.Network)(swap.From), core.Network(swap.To))
		return relay.NetworkState{Found: control.Network(found), Swapped: swapped}, err
	})
	route(s, relay.SetLabels, func(c *call, labels map[string]string) (none, error) {
		return done(c.tenant.SetLabels(c.ctx, c.ref, labels))
	})
	route(s, relay.KeepAlive, func(c *call, _ none) (time.Duration, error) { return c.tenant.KeepAlive(c.ctx, c.ref) })
	routeHandle(s, relay.Renew, func(c *call, _ control.Sandbox, ttl time.Duration) (time.Time, error) {
		return c.sb.Renew(c.ctx, ttl)
	})

	for op, method := range map[relay.Op[none, none]]func(control.Sandbox, context.Context) error{
		relay.Ping: control.Sandbox.Ping, relay.Wake: control.Sandbox.Start,
		relay.Pause: control.Sandbox.Pause, relay.Resume: control.Sandbox.Resume,
	} {
		routeHandle(s, op, func(c *call, handle control.Sandbox, _ none) (none, error) {
			return done(method(handle, c.ctx))
		})
	}
	route(s, relay.Stop, func(c *call, reason string) (none, error) {
		const maxReason = 200
		if err := c.tenant.Stop(c.ctx, c.ref, safetext.Printable(reason[:min(len(reason), maxReason)])); err != nil {
			return done(err)
		}
		_, _ = describe(c, none{}) // This only has the reply tell of the stop.
		return none{}, nil
	})
	route(s, relay.Kill, func(c *call, _ none) (none, error) {
		if err := c.tenant.Kill(c.ctx, c.ref); err != nil {
			return done(err)
		}
		s.owners.forget(c.tenant, c.ref)
		return none{}, nil
	})
}

// hold answers relay.Hold, until the client goes or the server's own handle is closed.
func (s *server) hold(c *call, req relay.HoldRequest) (none, error) {
	if req.Owns {
		s.owners.hold(c.ctx, c.tenant, c.ref)
	}
	find := c.peek
	if req.KeepsAlive {
		find = c.use
	}
	handle, err := find()
	if err != nil {
		return done(err)
	}
	select {
	case <-c.ctx.Done():
		return done(context.Cause(c.ctx))
	case <-handle.Context().Done():
		return done(context.Cause(handle.Context()))
	}
}

func describe(c *call, _ none) (control.Info, error) {
	handle, err := c.peek()
	if err != nil {
		return control.Info{}, err
	}
	presented, err := c.tenant.Info(c.ctx, c.sb)
	info := infoOf(presented)
	if err != nil || info.RepoDir == "" {
		return info, err
	}
	whole, err := handle.Info(c.ctx)
	info.RepoCommit = whole.RepoCommit
	return info, err
}

func sendAudit(c *call, cursor int64) (none, error) {
	events, err := c.tenant.Audit(c.ctx, c.ref, cursor)
	if err != nil {
		return done(err)
	}
	for event, err := range events {
		if err == nil {
			// A core.Event has the JSON of a control.Event.
			err = c.SendMessage(map[string]any{"Event": event, "Cursor": event.Cursor})
		}
		if err != nil {
			return done(err)
		}
	}
	return none{}, nil
}
