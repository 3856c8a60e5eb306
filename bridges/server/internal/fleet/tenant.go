package fleet

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A Tenant is the fleet as one API key sees it. What is another's does not exist.
type Tenant struct {
	fleet *Fleet
	name  string
	// prefix starts the real names of its snapshots and volumes.
	prefix string
	// reservedPrefix starts the reserved labels that it may set and see. It is empty for none.
	reservedPrefix string
	// hasOwners is set by WithOwners.
	hasOwners bool
}

// Tenant returns the tenant with a name, which is not empty.
func (f *Fleet) Tenant(name string) *Tenant {
	return &Tenant{fleet: f, name: name, prefix: prefixOf(name)}
}

// tenantPrefix matches what prefixOf returns, at the start of a name.
var tenantPrefix = regexp.MustCompile(`^t[0-9a-f]{12}-`)

func prefixOf(tenant string) string {
	sum := sha256.Sum256([]byte(tenant))
	return fmt.Sprintf("t%x-", sum[:6])
}

type tenantKey struct{}

// WithTenant returns the context of a request that t made.
func WithTenant(ctx context.Context, t *Tenant) context.Context {
	return context.WithValue(ctx, tenantKey{}, t)
}

// From returns the tenant that made a request. It panics if the request was not
// authenticated.
func From(ctx context.Context) *Tenant { return ctx.Value(tenantKey{}).(*Tenant) }

// Name returns the name of the tenant's key.
func (t *Tenant) Name() string { return t.name }

// Create makes a sandbox, if spec is within the bounds. The fleet keeps the handle:
// do not close it, and kill the sandbox with Kill.
func (t *Tenant) Create(ctx context.Context, spec core.Spec) (*core.Sandbox, error) {
	spec, err := t.admit(ctx, spec)
	if err != nil {
		return nil, err
	}
	created, err := t.launch(ctx, 1, spec.StopOnClose, func() ([]*core.Sandbox, error) {
		if err := t.makeVolumes(ctx, spec.Mounts); err != nil {
			return nil, err
		}
		sb, err := t.fleet.create(ctx, spec)
		return []*core.Sandbox{sb}, err
	})
	if err != nil {
		return nil, err
	}
	return created[0], nil
}

// maxForks is how many copies one request makes.
const maxForks = 1000

// ForkMany is Create for copies of a sandbox.
func (t *Tenant) ForkMany(ctx context.Context, id string, count int, opts core.ForkOptions) ([]*core.Sandbox, error) {
	if count < 1 || count > maxForks {
		return nil, fault.Invalid.Errorf("the count %d is not between 1 and %d", count, maxForks)
	}
	source, err := t.Use(ctx, id)
	if err == nil {
		err = t.checkLabels(opts.Labels)
	}
	if err != nil {
		return nil, err
	}
	info, err := t.fleet.Tenant(t.name).Info(ctx, source)
	if err != nil {
		return nil, err
	}
	maps.Copy(info.Labels, opts.Labels)
	copied := core.Spec{Name: opts.Name, Labels: info.Labels, TTL: opts.TTL}
	if !t.hasOwners {
		opts.Ephemeral, opts.StopOnClose = t.fleet.bounds.ownership(copied)
	}
	opts.Tenant = t.inCore()
	fork := func() ([]*core.Sandbox, error) { return source.ForkMany(ctx, count, opts) }
	return t.launch(ctx, count, opts.StopOnClose, fork)
}

// launch calls create if there is room for count more sandboxes.
func (t *Tenant) launch(
	ctx context.Context, count int, stopsWithServer bool, create func() ([]*core.Sandbox, error),
) ([]*core.Sandbox, error) {
	f := t.fleet
	claims, err := t.claimRoom(ctx, count)
	if err != nil {
		return nil, err
	}
	created, err := create()
	if err != nil {
		claims.cancel()
		return nil, err
	}
	for i, sb := range created {
		if err := f.slots.transfer(ctx, claims[i], t.name, sb.ID()); err != nil {
			f.logger.Warn("cannot count a new sandbox", "id", sb.ID(), "error", err)
		}
		if latest := f.meter.latest.Load(); latest != nil {
			latest.noteCreated(t.prefix)
		}
		f.add(sb.ID(), t.name, sb).stopsWithServer.Store(stopsWithServer)
		f.logger.Info("sandbox created", "id", sb.ID(), "key", t.name)
	}
	return created, nil
}

// claimRoom takes the slots of count new sandboxes, or none.
func (t *Tenant) claimRoom(ctx context.Context, count int) (claims, error) {
	f := t.fleet
	if !f.counted.Load() && !f.bounds.Private {
		if err := f.reconcile(ctx); err != nil {
			return nil, err
		}
	}
	if err := f.admitStorage(ctx, t.name); err != nil {
		return nil, err
	}
	var taken claims
	for range count {
		claim, err := f.slots.claim(ctx, t.name, "new-"+strings.ToLower(rand.Text()))
		if err != nil {
			taken.cancel()
			return nil, err
		}
		taken = append(taken, claim)
	}
	return taken, nil
}

// Use returns the handle on a sandbox, as Create does. Until ctx ends, a sandbox
// that was given no TTL does not stop for want of use.
func (t *Tenant) Use(ctx context.Context, id string) (*core.Sandbox, error) {
	m, sb, next, err := t.keepAlive(ctx, id)
	if err == nil && next > 0 {
		timer := time.AfterFunc(next, func() { m.holdUntil(ctx, sb, time.Nanosecond) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
	return sb, err
}

// Peek is Use that does not keep the sandbox running.
func (t *Tenant) Peek(ctx context.Context, id string) (*core.Sandbox, error) {
	m, err := t.member(ctx, id)
	if err != nil {
		return nil, err
	}
	return m.borrow(ctx, t.fleet.client)
}

// KeepAlive is [core.Sandbox.KeepAlive].
func (t *Tenant) KeepAlive(ctx context.Context, id string) (time.Duration, error) {
	_, _, next, err := t.keepAlive(ctx, id)
	return next, err
}

func (t *Tenant) keepAlive(
	ctx context.Context, id string,
) (m *member, sb *core.Sandbox, next time.Duration, err error) {
	if m, err = t.member(ctx, id); err != nil {
		return nil, nil, 0, err
	}
	if sb, err = m.borrow(ctx, t.fleet.client); err != nil {
		return nil, nil, 0, err
	}
	next, err = m.keepAlive(ctx, sb)
	return m, sb, next, err
}

// Stop stops a sandbox, even one whose guest does not answer. The reason may be empty.
func (t *Tenant) Stop(ctx context.Context, id, reason string) error {
	m, err := t.member(ctx, id)
	if err != nil {
		return err
	}
	return t.fleet.client.Stop(ctx, m.id, reason)
}

// Kill ends a sandbox. One that has ended is no error.
func (t *Tenant) Kill(ctx context.Context, id string) error {
	m, err := t.member(ctx, id)
	if err != nil {
		return err
	}
	m.mu.Lock()
	sb := m.sb
	m.mu.Unlock()
	if sb != nil {
		err = sb.Kill(ctx)
	} else {
		err = t.fleet.client.Kill(ctx, m.id)
	}
	if err != nil && !isGone(err) {
		m.replace(nil) // The sandbox lives on, but a kill closes its handle.
		return err
	}
	t.fleet.retire(m)
	t.fleet.slots.free(t.name, m.id)
	t.fleet.logger.Info("sandbox killed", "id", m.id, "key", t.name)
	return nil
}
