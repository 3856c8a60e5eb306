package engine

import (
	"context"
	"errors"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// lockGrace outlasts a handle that takes the lock to learn why its guest is gone.
const lockGrace = 2 * time.Second

// reap looks into one sandbox. It removes one that has ended or was left half made, and
// reports whether it did. Of one that has stopped, it finishes the stop. The sweep says
// whether it found the sandbox dead: recorded, and not running. Reap leaves one that stays
// locked, since somebody is then at work on it.
func (e *Engine) reap(ctx context.Context, b *backend, id string, foundDead bool) (bool, error) {
	if !state.IsSandboxID(id) {
		return false, nil
	}
	unlock, err := e.lockForReaping(ctx, id, foundDead)
	if errors.Is(err, filelock.ErrBusy) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer unlock()

	if record, err := e.dir.Record(id); err == nil && record.Backend != b.name {
		return false, nil
	}
	record, err := b.records.Get(ctx, id)
	switch {
	case errors.Is(err, fault.NotFound) && b.records.Shared():
		return e.reapSharedOrphan(ctx, b, id)
	case errors.Is(err, state.ErrDamaged):
		return e.reapDamaged(ctx, b, id)
	case errors.Is(err, fault.NotFound):
		if err := b.Destroy(ctx, id); err != nil {
			return false, err
		}
		return true, e.deleteState(id)
	case errors.Is(err, fault.Unsupported):
		return false, nil // A later release looks after it.
	case err != nil:
		return false, err
	}

	reason, ended, err := e.confirmEnd(ctx, b, record)
	if err != nil || !ended {
		return false, err
	}
	return true, e.end(ctx, b, id, reason)
}

// lockForReaping takes a sandbox's lock, or fails with filelock.ErrBusy. It waits a
// moment only for a sandbox that is dead.
func (e *Engine) lockForReaping(ctx context.Context, id string, foundDead bool) (unlock func(), err error) {
	if !foundDead {
		return e.dir.TryLock(id)
	}
	return e.lockWithinGrace(ctx, id)
}

// lockWithinGrace takes a sandbox's lock, or soon fails with filelock.ErrBusy.
func (e *Engine) lockWithinGrace(ctx context.Context, id string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lockGrace, filelock.ErrBusy)
	defer cancel()
	return e.dir.Lock(ctx, id)
}

// confirmEnd decides, under the sandbox's lock, whether it has ended and why.
func (e *Engine) confirmEnd(
	ctx context.Context, b *backend, record *state.Record,
) (reason state.Reason, ended bool, err error) {
	if record.Phase == state.Ended {
		return record.Reason, true, nil
	}
	if reason, expired := record.HasEnded(time.Now()); expired {
		claimed, err := b.records.ClaimExpired(ctx, record)
		return reason, claimed, err
	}
	if record.IsRollingBack() {
		return state.Reason{}, false, nil
	}

	h := e.newHandle(b, record, nil, notOwned)
	defer h.release(control.ErrHandleClosed)
	wasStopped := record.Phase == state.Stopped
	record, err = h.settle(ctx)
	if err == nil && wasStopped {
		err = h.stopGuest(ctx, record, record.LastStop) // A wake may have been interrupted.
	}
	if err == nil && record.Phase == state.Stopped {
		err = h.releaseMachine(ctx, record)
	}
	if lost, ok := errors.AsType[*lostError](err); ok {
		return lost.reason, true, nil
	}
	return state.Reason{}, false, err
}

// reapDamaged is reap for a sandbox whose record cannot be read. Its files may be whole,
// so only a kill that was interrupted is finished.
func (e *Engine) reapDamaged(ctx context.Context, b *backend, id string) (bool, error) {
	if reason, ended := e.dir.EndReason(id); ended {
		return true, e.end(ctx, b, id, reason)
	}
	e.opts.Logger.Warn("skipping a sandbox", "id", id, "error", errDamaged(id))
	return false, nil
}

// reapSharedOrphan is reap for a sandbox that has no record in a runtime that other
// machines share. It asks the runtime again, since a rollback on one of those may have
// just put a new machine behind the id.
func (e *Engine) reapSharedOrphan(ctx context.Context, b *backend, id string) (bool, error) {
	statuses, err := b.statuses(ctx)
	if err != nil {
		return false, err
	}
	status, listed := statuses[id]
	if status.Claimed || len(status.Record) > 0 {
		return false, nil
	}
	if listed {
		if err := b.Destroy(ctx, id); err != nil {
			return false, err
		}
	}
	if e.dir.HasRecord(id) { // Only the copy was left.
		e.markEnded(id, reasonRemoved)
		e.recordEnd(id, reasonRemoved)
	}
	return true, e.deleteState(id)
}
