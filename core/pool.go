package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A refill that fails is tried again after a delay that doubles between these.
const (
	minRefillDelay = 250 * time.Millisecond
	maxRefillDelay = time.Minute
)

var errPoolClosed = fault.Invalid.Errorf("the pool is closed")

// A Pool keeps sandboxes of one Spec ready, for a backend or a snapshot that is
// slow to start. Each is handed out once and never reused. Its methods may be
// called concurrently.
type Pool struct {
	client *Client
	// spec has no TTL, so that the pool's handles renew the sandboxes that wait.
	spec Spec
	// ttl is what a sandbox gets once it is taken.
	ttl time.Duration

	ready   chan *Sandbox   // Each filler offers one sandbox here.
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	fillers sync.WaitGroup
}

// NewPool returns a pool that keeps size sandboxes ready, which the caller must
// close before the client. It makes the first before it returns, so a Spec that
// cannot start is an error here.
//
// Spec.TTL counts from [Pool.Get]. An IdleTimeout would stop the sandboxes while
// they wait, and is refused, as is a Name. If this process dies, those that wait stop
// within Options.DefaultTTL, or end at once if they are Ephemeral.
func (c *Client) NewPool(ctx context.Context, spec Spec, size int) (*Pool, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	if size < 1 {
		return nil, fault.Invalid.Errorf("a pool's size is at least 1, not %d", size)
	}
	if spec.IdleTimeout != 0 {
		return nil, &Error{
			Class:  ErrInvalid,
			Field:  "Spec.IdleTimeout",
			Reason: "it would stop a pool's sandboxes while they wait",
			Hint:   "use a TTL",
		}
	}
	if spec.Name != "" {
		return nil, &Error{Class: ErrInvalid, Field: "Spec.Name", Reason: "a pool's sandboxes cannot share one"}
	}

	p := &Pool{client: c, spec: spec, ttl: spec.TTL, ready: make(chan *Sandbox)}
	p.spec.TTL = 0
	// The fillers read the Spec long after the caller may have changed its own.
	p.spec.Env = maps.Clone(spec.Env)
	p.spec.Labels = maps.Clone(spec.Labels)
	p.spec.Mounts = slices.Clone(spec.Mounts)
	p.spec.Entrypoint = slices.Clone(spec.Entrypoint)

	first, err := c.Create(ctx, p.spec)
	if err != nil {
		return nil, err
	}
	p.ctx, p.cancel = context.WithCancel(c.ctx)
	p.fillers.Go(func() { p.fill(first) })
	for range size - 1 {
		p.fillers.Go(func() { p.fill(p.createWithRetries()) })
	}
	return p, nil
}

// Get takes a sandbox, which is then the caller's as if from [Client.Create]. If
// none is ready it creates one, so it is never slower than that, and it fails for
// the same reasons.
func (p *Pool) Get(ctx context.Context) (*Sandbox, error) {
	for p.ctx.Err() == nil {
		select {
		case sb := <-p.ready:
			if err := p.claim(ctx, sb); err == nil {
				return sb, nil
			}
			p.discard(sb) // It ended while it waited.
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
		default:
			spec := p.spec
			spec.TTL = p.ttl
			return p.client.Create(ctx, spec)
		}
	}
	return nil, errPoolClosed
}

// Close kills the sandboxes that wait. Those that were taken live on.
func (p *Pool) Close() error {
	p.cancel()
	p.fillers.Wait()
	return nil
}

// claim checks that a sandbox lives, and starts its TTL.
func (p *Pool) claim(ctx context.Context, sb *Sandbox) error {
	if err := sb.handle.Ping(ctx); err != nil || p.ttl == 0 {
		return err
	}
	_, err := sb.Renew(ctx, p.ttl)
	return err
}

// fill keeps one sandbox on offer, starting with sb, until the pool is closed.
func (p *Pool) fill(sb *Sandbox) {
	for sb != nil {
		if !p.offer(sb) {
			p.discard(sb)
		}
		sb = p.createWithRetries()
	}
}

// offer keeps sb alive, even under ManualKeepAlive, and reports whether it was taken
// before it or the pool ended.
func (p *Pool) offer(sb *Sandbox) bool {
	wait := p.client.opts.DefaultTTL / 3
	for {
		select {
		case p.ready <- sb:
			return true
		case <-p.ctx.Done():
			return false
		case <-time.After(wait):
		}
		next, err := sb.KeepAlive(p.ctx)
		if err != nil || next == 0 || !sb.LastStop().At.IsZero() { // It may have reached its MaxLifetime.
			return false
		}
		wait = next
	}
}

// createWithRetries makes a sandbox, however many tries that takes. It returns nil
// once the pool or its client is closed.
func (p *Pool) createWithRetries() *Sandbox {
	for delay := minRefillDelay; p.ctx.Err() == nil; delay = min(2*delay, maxRefillDelay) {
		sb, err := p.client.Create(p.ctx, p.spec)
		if err == nil {
			return sb
		}
		if p.ctx.Err() != nil || errors.Is(err, control.ErrClientClosed) {
			return nil
		}
		p.client.opts.Logger.Warn("cannot refill a pool", "error", err)
		select {
		case <-time.After(delay):
		case <-p.ctx.Done():
		}
	}
	return nil
}

// discard kills a sandbox. If that fails, nothing renews it, and so it stops.
func (p *Pool) discard(sb *Sandbox) {
	if err := sb.Kill(p.ctx); err != nil {
		p.client.opts.Logger.Warn("cannot kill a pool's sandbox", "id", sb.ID(), "error", err)
	}
}
