package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// record returns the sandbox's current record. If the sandbox has ended, the error is
// of class Lost and says why.
func (h *handle) record(ctx context.Context) (*state.Record, error) {
	record, err := h.backend.records.Get(ctx, h.id)
	if errors.Is(err, fault.NotFound) {
		return nil, h.explainLoss(ctx, err)
	}
	if errors.Is(err, state.ErrDamaged) {
		return nil, errDamaged(h.id)
	}
	if err != nil {
		return nil, fmt.Errorf("sandbox %s: %w", h.id, err)
	}
	if reason, ended := record.HasEnded(time.Now()); ended {
		return nil, errLost(h.id, reason)
	}
	h.lastStop.Store(new(record.LastStop))
	return record, nil
}

// currentRecord is record, but first finds out whether the sandbox has stopped by itself.
func (h *handle) currentRecord(ctx context.Context) (*state.Record, error) {
	err := h.link.Ping(ctx)
	if errors.Is(err, fault.Stopped) {
		return h.lockAndSettle(ctx)
	}
	if err != nil {
		return nil, err
	}
	record, err := h.record(ctx)
	if err == nil && record.IsRollingBack() {
		return h.lockAndSettle(ctx)
	}
	return record, err
}

// update changes the sandbox's record under its lock, which keeps a sweep from acting
// on the old one meanwhile. If another machine changes the record first, change is
// called again with the new one.
func (h *handle) update(ctx context.Context, change func(*state.Record) error) (*state.Record, error) {
	unlock, err := h.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()

	for attempt := 0; ; attempt++ {
		record, err := h.settle(ctx)
		if err != nil {
			return nil, err
		}
		if attempt > 0 {
			// The guest may have been given the deadline of the attempt that lost.
			if err := h.sendDeadline(ctx, record); err != nil {
				return nil, err
			}
		}
		err = change(record)
		if errors.Is(err, fault.Stopped) && attempt == 0 {
			continue // It stopped just now, which the next attempt sees.
		}
		if err != nil {
			return nil, err
		}
		err = h.backend.records.Put(ctx, record)
		if errors.Is(err, state.ErrConflict) {
			continue
		}
		if errors.Is(err, fault.NotFound) {
			return nil, h.explainLoss(ctx, err)
		}
		return record, fault.DiskFull(err)
	}
}

// lock takes the sandbox's lock, and finishes a rollback that was interrupted.
func (h *handle) lock(ctx context.Context) (unlock func(), err error) {
	if err := h.link.Err(); err != nil {
		return nil, err
	}
	// Taking the lock of a sandbox that is gone would make its file again for a moment.
	if !h.engine.dir.IsKnown(h.id) {
		if _, err := h.record(ctx); err != nil {
			return nil, err
		}
	}
	unlock, err = h.engine.dir.Lock(ctx, h.id)
	if err != nil {
		return nil, err
	}
	if err := h.recoverRollback(ctx); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// lockAndSettle is settle for a caller that does not hold the lock.
func (h *handle) lockAndSettle(ctx context.Context) (*state.Record, error) {
	unlock, err := h.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return h.settle(ctx)
}

// awaitMachine waits until no rollback is replacing the sandbox's machine, and fails
// if the sandbox then does not run.
func (h *handle) awaitMachine(ctx context.Context) error {
	record, err := h.lockAndSettle(ctx)
	if err == nil && record.Phase == state.Stopped {
		return errStopped(h.id, record.LastStop)
	}
	return err
}
