package remote

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// holdInterval is the wait before a handle tries again to reach its server.
	holdInterval = time.Second
	// cleanupTimeout bounds a call that must be made even if its caller has given up.
	cleanupTimeout = 2 * time.Minute
)

// A handle is a control.Sandbox on a server.
type handle struct {
	target
	workdir string
	// owns says that the sandbox ends or stops when the handle is closed.
	owns     bool
	cancel   context.CancelCauseFunc
	lastStop atomic.Pointer[control.Stop]
}

// newHandle returns a handle, which the client closes in the end.
func (c *client) newHandle(found relay.Handle, lastStop control.Stop, owns bool) (control.Sandbox, error) {
	h := &handle{target: c.about(found.ID), workdir: string(found.Workdir), owns: owns}
	h.ctx, h.cancel = context.WithCancelCause(context.Background())
	h.lastStop.Store(&lastStop)
	h.noteStop = func(stop control.Stop) {
		if stop.At.After(h.LastStop().At) {
			h.lastStop.Store(&stop)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handles == nil {
		h.cancel(control.ErrClientClosed)
		return nil, control.ErrClientClosed
	}
	c.handles[h] = struct{}{}
	if request := (relay.HoldRequest{Owns: owns, KeepsAlive: !c.opts.ManualKeepAlive}); owns || request.KeepsAlive {
		go h.hold(request)
	}
	return h, nil
}

// hold lets the server know that the handle is open, through dropped connections too.
func (h *handle) hold(request relay.HoldRequest) {
	for {
		err := tell(h.ctx, h.target, relay.Hold, request)
		if isGone(err) {
			return
		}
		select {
		case <-h.ctx.Done():
			return
		case <-time.After(holdInterval):
		}
	}
}

func isGone(err error) bool { return errors.Is(err, fault.Lost) || errors.Is(err, fault.NotFound) }

// cleanupContext returns the context for a call that must be made even if ctx is done.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	silent := fault.Unavailable.Errorf("the server did not answer within %s", cleanupTimeout)
	return context.WithTimeoutCause(context.WithoutCancel(ctx), cleanupTimeout, silent)
}

// release ends the handle's calls. Later ones fail with cause.
func (h *handle) release(cause error) {
	h.cancel(cause)
	h.client.mu.Lock()
	defer h.client.mu.Unlock()
	delete(h.client.handles, h)
}

func (h *handle) Close() error {
	defer h.release(control.ErrHandleClosed)
	if !h.owns || h.ctx.Err() != nil {
		return nil
	}
	ctx, cancel := cleanupContext(h.ctx)
	defer cancel()
	if err := tell(ctx, h.target, relay.Release, relay.None{}); !isGone(err) {
		return err
	}
	return nil
}

func (h *handle) Kill(ctx context.Context) error {
	if errors.Is(context.Cause(h.ctx), fault.Lost) {
		return nil
	}
	if err := h.client.Kill(ctx, h.sandbox); err != nil && !isGone(err) {
		return err
	}
	h.release(fault.Lost.Errorf("sandbox %s has ended: it was killed", h.sandbox))
	return nil
}

func (h *handle) ID() string                 { return h.sandbox }
func (h *handle) Workdir() string            { return h.workdir }
func (h *handle) Context() context.Context   { return h.ctx }
func (h *handle) LastStop() control.Stop     { return *h.lastStop.Load() }
func (h *handle) Commands() control.Commands { return commandCalls{h.target} }
func (h *handle) Files() control.Files       { return fileCalls{h.target} }
func (h *handle) Code() control.Code         { return codeCalls{h.target} }
func (h *handle) Ports() control.Ports       { return portCalls{h.target} }

func (h *handle) Ping(ctx context.Context) error {
	return tell(ctx, h.target, relay.Ping, relay.None{})
}
func (h *handle) Stop(ctx context.Context) error { return tell(ctx, h.target, relay.Stop, "") }
func (h *handle) Start(ctx context.Context) error {
	return tell(ctx, h.target, relay.Wake, relay.None{})
}
func (h *handle) Pause(ctx context.Context) error {
	return tell(ctx, h.target, relay.Pause, relay.None{})
}
func (h *handle) Resume(ctx context.Context) error {
	return tell(ctx, h.target, relay.Resume, relay.None{})
}

func (h *handle) Info(ctx context.Context) (control.Info, error) {
	return ask(ctx, h.target, relay.Info, relay.None{})
}

func (h *handle) Metrics(ctx context.Context) (wire.Metrics, error) {
	return ask(ctx, h.target, relay.Metrics, relay.None{})
}

func (h *handle) SetLabels(ctx context.Context, labels map[string]string) error {
	return tell(ctx, h.target, relay.SetLabels, labels)
}

func (h *handle) Renew(ctx context.Context, ttl time.Duration) (time.Time, error) {
	return ask(ctx, h.target, relay.Renew, ttl)
}

func (h *handle) KeepAlive(ctx context.Context) (time.Duration, error) {
	return ask(ctx, h.target, relay.KeepAlive, relay.None{})
}

// UpdateNetwork calls change again whenever another caller has come between.
func (h *handle) UpdateNetwork(ctx context.Context, change func(*control.Network)) error {
	var swap relay.NetworkSwap
	for {
		state, err := ask(ctx, h.target, relay.SwapNetwork, swap)
		if err != nil || state.Swapped {
			return err
		}
		swap = relay.NetworkSwap{From: &state.Found, To: state.Found.Clone()}
		change(&swap.To)
	}
}

func (h *handle) Refusals() ([]control.Refusal, error) {
	ctx, cancel := cleanupContext(h.ctx)
	defer cancel()
	return ask(ctx, h.target, relay.Refusals, relay.None{})
}
