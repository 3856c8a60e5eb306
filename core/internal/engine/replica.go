package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

// An engine whose driver has a shared store is a replica. Its records, locks, layers and
// trails are in that store, so replicas work together as processes on one machine do.

const (
	// evictionRetryDelay is the pause before a failed watch or a failed save is tried again.
	evictionRetryDelay = time.Second
	// parallelEvictions is how many sandboxes one replica saves at a time.
	parallelEvictions = 8
)

var (
	_ control.Replica        = (*Engine)(nil)
	_ control.StandbyGateway = (*handle)(nil)
)

// useStore has a new engine keep its state in a store, in place of the state directory.
func (e *Engine) useStore(store shared.Store) {
	e.dir = state.NewDir(e.opts.Home, folder.InStore(store))
	e.layers = state.NewSharedLayers(e.opts.Home, store)
	e.auditLog = state.NewSharedAuditLog(store)
	e.primary.records = state.NewDirRecords(e.dir)
}

// SharedStore implements control.Replica.
func (e *Engine) SharedStore() shared.Store {
	if e.primary.replica == nil {
		return nil
	}
	return e.primary.replica.SharedStore()
}

// OfferGateway implements control.StandbyGateway.
func (h *handle) OfferGateway(ctx context.Context) error {
	if h.network.OffersGateway() {
		return nil
	}
	unlock, err := h.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := h.settle(ctx)
	if err == nil && record.Phase != state.Stopped && !h.network.OffersGateway() {
		h.joinedRun.Store(noRun)
		h.joinRun(ctx, record)
	}
	return err
}

// watchEvictions stops each sandbox whose machine the runtime wants back, which saves its
// files, until stop is called. Every replica tries, and the sandbox's lock picks one.
func (e *Engine) watchEvictions() (stop func()) {
	runtime := e.primary.replica
	if runtime == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	var pending sync.Map // the ids that have a task
	turns := make(chan struct{}, parallelEvictions)
	notify := func(id string) {
		if _, isPending := pending.LoadOrStore(id, true); isPending || !state.IsSandboxID(id) {
			return
		}
		tasks.Go(func() {
			defer pending.Delete(id)
			e.retry(ctx, "cannot save a sandbox whose machine is being evicted", func() error {
				turns <- struct{}{}
				defer func() { <-turns }()
				return e.stopIfEvicted(ctx, runtime, id)
			})
		})
	}
	tasks.Go(func() {
		e.retry(ctx, "cannot watch for evictions", func() error { return runtime.WatchEvictions(ctx, notify) })
	})
	return func() {
		cancel()
		tasks.Wait()
	}
}

// retry calls attempt until it works or ctx ends, and logs each failure.
func (e *Engine) retry(ctx context.Context, failure string, attempt func() error) {
	for {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return
		}
		e.opts.Logger.Warn(failure, "error", err)
		select {
		case <-time.After(evictionRetryDelay):
		case <-ctx.Done():
			return
		}
	}
}

// stopIfEvicted stops a sandbox, if the runtime still wants its present machine back.
func (e *Engine) stopIfEvicted(ctx context.Context, runtime shared.Replica, id string) error {
	unlock, err := e.dir.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	// Another replica may have saved it meanwhile, and woken it on another machine.
	reason, err := runtime.Eviction(ctx, id)
	if err != nil || reason == "" {
		return err
	}
	record, err := e.primary.records.Get(ctx, id)
	if isGone(err) || err == nil && record.Phase == state.Creating {
		return e.primary.Destroy(ctx, id) // Whoever was filling this machine has died.
	}
	if err != nil {
		return err
	}
	if _, ended := record.HasEnded(time.Now()); ended {
		return e.primary.Destroy(ctx, id)
	}

	h := e.newHandle(e.primary, record, nil, notOwned)
	defer h.release(control.ErrHandleClosed)
	err = h.stopGuest(ctx, record, control.Stop{At: time.Now(), Reason: reason})
	if err == nil {
		err = h.releaseMachine(ctx, record)
	}
	if lost, ok := errors.AsType[*lostError](err); ok {
		return e.end(ctx, e.primary, id, lost.reason)
	}
	return err
}
