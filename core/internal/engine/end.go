package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// A sandbox ends in three steps. Its phase becomes Ended, so that every handle can say
// why. Its machine is destroyed. Then, under its lock, its state is deleted. If the
// process dies between the steps, a sweep does the rest.

var (
	reasonKilled    = state.Reason{Code: state.ReasonKilled, Message: "it was killed"}
	reasonOwnerGone = state.Reason{Code: state.ReasonOwnerGone, Message: "the process that made it ended"}
	reasonRemoved   = state.Reason{Code: state.ReasonRemoved, Message: "it was removed"}
)

// Kill ends a sandbox, even one whose guest does not answer or whose record is damaged.
func (e *Engine) Kill(ctx context.Context, ref string) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	id, err := e.resolve(ctx, ref)
	if err != nil {
		return err
	}
	b, _, err := e.find(ctx, id)
	if err != nil && !errors.Is(err, state.ErrDamaged) {
		return err
	}
	return e.kill(ctx, b, id, true)
}

func (h *handle) Kill(ctx context.Context) error {
	if h.hasKilled.Load() {
		return nil // Its engine may have been closed since.
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	h.markKilled()
	h.release(fault.Lost.Errorf("sandbox %s was killed", h.id))
	_, err := h.backend.records.Get(ctx, h.id)
	err = h.engine.kill(ctx, h.backend, h.id, !errors.Is(err, fault.NotFound))
	if err == nil {
		h.hasKilled.Store(true)
	}
	return err
}

// kill ends a sandbox. If the sandbox has no record, it only removes whatever is left.
func (e *Engine) kill(ctx context.Context, b *backend, id string, hasRecord bool) error {
	if hasRecord {
		e.markEnded(id, reasonKilled)
	}
	unlock, err := e.lockToKill(ctx, b, id)
	if err == nil {
		defer unlock()
		err = b.Destroy(ctx, id)
	}
	if err != nil {
		// The machine may still hold the caller's work, so the sandbox lives on.
		_, getErr := b.records.Get(ctx, id)
		if hasRecord && !errors.Is(getErr, fault.NotFound) {
			err = errors.Join(err, e.dir.UndoEnd(id))
		}
		return fmt.Errorf("kill sandbox %s: %w", id, err)
	}
	if hasRecord {
		e.recordEnd(id, reasonKilled)
	}
	if err := e.deleteState(id); err != nil {
		return fmt.Errorf("kill sandbox %s: %w", id, err)
	}
	return nil
}

// lockToKill takes a sandbox's lock. A holder may be waiting on the guest, so it is not
// waited for until the machine has been destroyed.
func (e *Engine) lockToKill(ctx context.Context, b *backend, id string) (unlock func(), err error) {
	unlock, err = e.dir.TryLock(id)
	if err == nil {
		return unlock, nil
	}
	// A failure may come of the holder's work, and the caller destroys it again.
	_ = b.Destroy(ctx, id)
	return e.dir.Lock(ctx, id)
}

// end takes a sandbox through all three steps. The caller holds its lock.
func (e *Engine) end(ctx context.Context, b *backend, id string, reason state.Reason) error {
	e.markEnded(id, reason)
	if err := b.Destroy(ctx, id); err != nil {
		return err
	}
	e.recordEnd(id, reason)
	return e.deleteState(id)
}

// markEnded moves a sandbox to the phase Ended. A failure is ignored, because a
// sandbox that has filled the disk must still end.
func (e *Engine) markEnded(id string, reason state.Reason) {
	_ = e.dir.End(id, reason)
}

// recordEnd adds a sandbox's end to its audit trail. If the sandbox had already ended
// for another reason, it records that one. A failure is ignored, as in markEnded.
func (e *Engine) recordEnd(id string, reason state.Reason) {
	if first, ended := e.dir.EndReason(id); ended {
		reason = first
	}
	trail := state.NewTrail(e.auditLog, id, e.opts.Logger)
	defer trail.Close()
	_ = trail.Record(control.Event{Kind: control.EventEnd, Detail: reason.Message})
}

// deleteState removes a sandbox's record, and the layers and checkpoints that go with
// it. The caller holds its lock.
func (e *Engine) deleteState(id string) error {
	return errors.Join(e.layers.Clear(state.SandboxLocation(id)), e.dir.Delete(id))
}

// explainLoss returns the error for a sandbox whose machine or record has gone. What
// the host knows comes before the driver's account of it, which is cause.
func (h *handle) explainLoss(ctx context.Context, cause error) error {
	if record, err := h.backend.records.Get(ctx, h.id); err == nil {
		if reason, ended := record.HasEnded(time.Now()); ended {
			return errLost(h.id, reason)
		}
	}
	if reason, ended := h.engine.dir.EndReason(h.id); ended {
		return errLost(h.id, reason)
	}
	if errors.Is(cause, fault.NotFound) {
		return errLost(h.id, reasonRemoved)
	}
	return errLost(h.id, reasonOfDeath(cause))
}

// reasonOfDeath turns a driver's error of class Lost into a reason.
func reasonOfDeath(cause error) state.Reason {
	reason := state.Reason{Code: state.ReasonGuestDied, Message: safetext.Printable(cause.Error())}
	if errors.Is(cause, fault.ErrOutOfMemory) {
		reason.Code = state.ReasonOutOfMemory
	}
	return reason
}

// A lostError is the error of a call on a sandbox that has ended.
type lostError struct {
	error
	reason state.Reason
}

func (e *lostError) Unwrap() error { return e.error }

func errLost(id string, reason state.Reason) error {
	message := fault.Lost.Errorf("sandbox %s has ended and its state is lost: %s", id, reason.Message)
	err := &lostError{error: message, reason: reason}
	if reason.Code == state.ReasonOutOfMemory {
		return fault.Mark(fault.ErrOutOfMemory, err)
	}
	return err
}
