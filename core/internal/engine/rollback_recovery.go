package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A rollback stores a state.Rollback before it destroys anything. So whoever gets the
// sandbox's lock and finds one knows that its process died. If the sandbox then has a
// machine that works or can be restarted, be it the old one or the new, that machine stays, since other
// handles may have changed its files. Otherwise the rollback is done again.

// recoverRollback finishes a rollback that was interrupted, if there is one. If that
// fails, it can be tried again. The caller holds the sandbox's lock.
func (h *handle) recoverRollback(ctx context.Context) error {
	if !h.engine.dir.HasRollback(h.id) {
		return nil
	}
	record, err := h.record(ctx)
	if err != nil {
		return err
	}
	err = h.finishRollback(ctx, record)
	if err == nil || ctx.Err() != nil {
		return err
	}
	return errRollbackPending(err)
}

// errRollbackPending does not wrap the cause, whose class may say that the sandbox is gone.
func errRollbackPending(cause error) error {
	return fault.Unavailable.Errorf(
		"its rollback was interrupted, and cannot be finished now (try again, or kill it): %s", cause.Error())
}

func (h *handle) finishRollback(ctx context.Context, record *state.Record) error {
	rollback, err := h.engine.dir.Rollback(h.id)
	if err != nil {
		return err
	}
	kept, err := h.keepWorkingMachine(ctx, record, rollback)
	if err != nil || kept {
		return err
	}

	snapshot, err := h.engine.layers.Find(state.RollbackLocation(h.id), rollback.Snapshot)
	if errors.Is(err, fault.NotFound) { // An earlier attempt has rescued it.
		snapshot, err = h.engine.findSnapshot(rollback.Snapshot)
	}
	if err != nil {
		return err
	}
	spec, err := h.specForNextMachine(record, rollback.Env)
	if err != nil {
		return err
	}
	err = h.redoRollback(ctx, record, spec, snapshot)
	if errors.Is(err, fault.Invalid) || errors.Is(err, fault.NotFound) {
		// Its image or a mount has changed, so another attempt may fare no better.
		return fmt.Errorf("%w%s", err, h.rescueCheckpoint(snapshot))
	}
	if err != nil {
		return err
	}
	h.trail.RecordOutcome(nil, control.Event{Kind: control.EventRollback, Detail: snapshot.ID})
	return h.engine.endRollback(h.id)
}

// redoRollback replaces the machine again. If that fails, it leaves no machine.
func (h *handle) redoRollback(
	ctx context.Context, record *state.Record, spec control.Spec, snapshot *state.Manifest,
) error {
	if err := validate.Spec(spec); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, machineTimeout)
	defer cancel()
	err := h.replaceMachine(ctx, record, spec, snapshot)
	if err == nil {
		return nil
	}
	cleanupCtx, cancelCleanup := cleanupContext(ctx)
	defer cancelCleanup()
	return errors.Join(err, h.backend.Destroy(cleanupCtx, h.id))
}

// keepWorkingMachine ends an interrupted rollback if the sandbox has a machine that
// works, and reports whether it has. The caller holds the sandbox's lock.
func (h *handle) keepWorkingMachine(
	ctx context.Context, record *state.Record, rollback state.Rollback,
) (bool, error) {
	if record.Phase == state.Creating {
		return false, nil
	}
	if !record.KeepsDisk && record.Phase != state.Stopped {
		works, err := h.guestWorks(ctx)
		if err != nil || !works {
			return false, err
		}
	}
	if !record.RolledBackAt.Equal(rollback.Previous) { // The machine is the new one.
		h.trail.RecordOutcome(nil, control.Event{Kind: control.EventRollback, Detail: rollback.Snapshot})
	}
	return true, h.engine.endRollback(h.id)
}

// guestWorks reports whether the sandbox's guest has been initialised. It takes a new
// connection, since an old one may still reach a machine that is being deleted.
func (h *handle) guestWorks(ctx context.Context) (bool, error) {
	guest := h.newProbe()
	defer guest.close()
	ready, err := link.Do(ctx, guest.link, wire.Ready, wire.None{})
	if isGone(err) {
		return false, nil
	}
	return ready, err
}

// sweepRollback ends an interrupted rollback that needs no finishing. A sweep boots no
// machine, so it leaves any other to the sandbox's next user. If anything fails here,
// the next sweep tries again.
func (e *Engine) sweepRollback(ctx context.Context, id string) {
	unlock, err := e.dir.TryLock(id)
	if err != nil {
		return
	}
	defer unlock()
	rollback, err := e.dir.Rollback(id)
	if err != nil {
		return
	}
	h, record, err := e.openHandle(ctx, id)
	if err != nil {
		return
	}
	defer h.release(control.ErrHandleClosed)
	_, _ = h.keepWorkingMachine(ctx, record, rollback)
}
