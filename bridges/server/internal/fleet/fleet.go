// Package fleet is core for several tenants, within an operator's bounds. Every
// protocol that the server speaks goes through it, so none can widen them.
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
)

const (
	reconcileInterval = 15 * time.Second
	sweepInterval     = time.Minute
	// remembered is how long a tenant is still told why its sandbox ended.
	remembered    = time.Hour
	maxRemembered = 1000 // This many ended sandboxes have an audit trail.
)

// A Fleet is safe for concurrent use.
type Fleet struct {
	client *core.Client
	bounds Bounds
	logger *slog.Logger
	pools  []pool
	slots  *slots
	meter  meter

	// files are shared with every server that has the same sandboxes. With isReplica, those
	// are on other machines and behind the same address.
	files     folder.Folder
	isReplica bool

	// tasks are the builds that outlive their requests, whose context Close cancels.
	tasks       sync.WaitGroup
	taskCtx     context.Context
	cancelTasks context.CancelFunc

	lookups lookups
	counted atomic.Bool // whether members has had an earlier server's sandboxes

	mu      sync.Mutex // guards the fields below, and each member's ended
	members map[string]*member
	retired []*member // the members that have ended, in that order
}

// Open opens a client, and returns its fleet. The caller must close that.
func Open(ctx context.Context, opts core.Options, bounds Bounds) (*Fleet, error) {
	f := &Fleet{bounds: bounds, logger: opts.Logger, members: make(map[string]*member)}
	opts.ManualKeepAlive = true
	opts.MaxLifetime = bounds.Lifetime
	opts.Admit = f.admitWake
	opts.AdmitWrite = f.admitWrite
	client, err := core.Open(ctx, opts)
	if err != nil {
		return nil, err
	}
	f.client = client
	f.taskCtx, f.cancelTasks = context.WithCancel(context.WithoutCancel(ctx))
	f.files = folder.OnDisk(client.Home())
	if replica, ok := control.Of(client).(control.Replica); ok && replica.SharedStore() != nil {
		f.files, f.isReplica = folder.InStore(replica.SharedStore()), true
	}
	f.slots = &slots{files: f.files, client: client, bounds: &f.bounds}
	return f, nil
}

// Client returns the fleet's client, which knows no tenants.
func (f *Fleet) Client() *core.Client { return f.client }

// Close kills the sandboxes that wait in pools, and closes the client. A private server
// also stops the sandboxes with no TTL that it has made or woken, and that are kept.
func (f *Fleet) Close() error {
	f.cancelTasks()
	f.tasks.Wait()
	for _, p := range f.pools {
		_ = p.Close() // The pool logs what it cannot kill.
	}
	// They stop all at once, since the program that comes next may be about to use one.
	var stopping sync.WaitGroup
	f.mu.Lock()
	for _, m := range f.members {
		if m.ended.IsZero() && m.stopsWithServer.Load() {
			stopping.Go(func() { f.stopWithServer(context.Background(), m) })
		}
	}
	f.mu.Unlock()
	stopping.Wait()
	return f.client.Close()
}

func (f *Fleet) stopWithServer(ctx context.Context, m *member) {
	sb, err := m.handle(ctx, f.client)
	if err != nil {
		return // It has ended, or will stop once it is idle.
	}
	info, err := sb.Info(ctx)
	if err == nil && info.AutoRenew {
		err = f.client.Stop(ctx, m.id, "the program that used it ended")
	}
	if err != nil && !isGone(err) {
		f.logger.Warn("cannot stop a sandbox", "id", m.id, "error", err)
	}
}

// Run takes up the sandboxes of an earlier server, lets go of those that end, and holds
// the tenants to their quotas, until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { f.repeat(ctx, reconcileInterval, "cannot list sandboxes", f.reconcile) })
	if f.bounds.boundsStorage() {
		tasks.Go(func() { f.repeat(ctx, storagePollInterval, "cannot measure the disk", f.watchStorage) })
	}
	if !f.bounds.Private { // Each create sweeps if that is due, which is enough for a short life.
		tasks.Go(func() { f.repeat(ctx, sweepInterval, "cannot sweep", f.sweep) })
	}
}

// repeat calls task now and after each interval, until ctx ends.
func (f *Fleet) repeat(ctx context.Context, interval time.Duration, failure string, task func(context.Context) error) {
	for {
		wait := interval
		if err := task(ctx); err != nil && ctx.Err() == nil {
			f.logger.Warn(failure, "error", err)
			wait = max(interval, reconcileInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// sweep ends the sandboxes that have been stopped for too long, and saves the files of
// those that have stopped on a machine with no lasting disk.
func (f *Fleet) sweep(ctx context.Context) error {
	_, err := f.client.Sweep(ctx)
	return err
}

// Count returns how many sandboxes run, are paused or are being made.
func (f *Fleet) Count() int {
	names, _ := f.slots.list() // Run logs the same failure.
	return len(names)
}

// IsReplica reports whether servers on other machines share the fleet's sandboxes.
func (f *Fleet) IsReplica() bool { return f.isReplica }

// reconcile brings the members into line with the sandboxes that there are.
func (f *Fleet) reconcile(ctx context.Context) error {
	began := time.Now()
	infos, err := f.client.ListAll(ctx, nil)
	if err != nil {
		return err
	}
	if err := f.slots.recount(ctx); err != nil {
		return err
	}
	exists := make(map[string]bool)
	for _, info := range infos {
		tenant := info.Labels[tenantLabel]
		if tenant == "" {
			continue
		}
		exists[info.ID] = true
		switch m := f.add(info.ID, tenant, nil); {
		case info.State == core.Stopped && !f.bounds.Private: // There, a handle may own its sandbox.
			m.closeIfUnused(began)
		case needsHandle(info):
			m.offerGateway(ctx, f.client)
		}
	}
	f.counted.Store(true)

	var gone []*member
	f.mu.Lock()
	for id, m := range f.members {
		if m.ended.IsZero() && !exists[id] && m.added.Before(began) {
			gone = append(gone, m)
		}
	}
	f.forgetOld()
	f.mu.Unlock()
	for _, m := range gone {
		// A list can miss a sandbox that is being rolled back.
		if sb, err := f.client.Connect(ctx, m.id); err == nil {
			_ = sb.Close()
		} else if isGone(err) {
			f.retire(m)
		}
	}
	if len(gone) > 0 {
		return f.sweep(ctx)
	}
	return nil
}

// admitWake is core's Options.Admit. A new sandbox already has its slot from launch.
// A quota refuses no wake, since a sandbox must run for its files to be read or deleted.
func (f *Fleet) admitWake(ctx context.Context, admission core.Admission) (done func(), err error) {
	tenant := admission.Labels[tenantLabel]
	if admission.IsNew || tenant == "" {
		return func() {}, nil
	}
	claim, err := f.slots.claim(ctx, tenant, admission.ID)
	if err != nil {
		return nil, err
	}
	f.add(admission.ID, tenant, nil).stopsWithServer.Store(f.bounds.Private)
	return claim.keep, nil
}

// add returns the member with an id, and adds it if it is new. sb may be nil.
func (f *Fleet) add(id, tenant string, sb *core.Sandbox) *member {
	f.mu.Lock()
	m := f.members[id]
	if m == nil {
		m = &member{id: id, tenant: tenant, added: time.Now()}
		f.members[id] = m
	}
	f.mu.Unlock()
	if sb != nil {
		m.replace(sb)
	}
	return m
}

// known returns the member with an id, or nil.
func (f *Fleet) known(id string) *member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[id]
}

// retire lets go of a sandbox that has ended.
func (f *Fleet) retire(m *member) {
	f.mu.Lock()
	if m.ended.IsZero() {
		m.ended, f.retired = time.Now(), append(f.retired, m)
		f.forgetOld()
	}
	f.mu.Unlock()
	m.replace(nil)
}

// forgetOld drops the members that ended too long, or too many others, ago. It
// needs f.mu.
func (f *Fleet) forgetOld() {
	for len(f.retired) > maxRemembered || len(f.retired) > 0 && time.Since(f.retired[0].ended) > remembered {
		delete(f.members, f.retired[0].id)
		f.retired = f.retired[1:]
	}
}

func isGone(err error) bool { return errors.Is(err, core.ErrLost) || errors.Is(err, core.ErrNotFound) }
