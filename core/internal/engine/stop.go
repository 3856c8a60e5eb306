package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A sandbox stops in three steps. Its guest ends the workload, by itself or when asked.
// Its record becomes Stopped. Then its machine is released: one that keeps its disk is
// switched off, and any other is saved as a layer and destroyed. Until that last step the
// guest holds the files, and can simply be started again. Whoever next has the sandbox's
// lock finds out how far a stop got, so it can be interrupted anywhere.

// reasonRequested is why a sandbox stopped, if the caller does not say.
const reasonRequested = "it was asked to"

// Stop stops a sandbox. The reason may be empty.
func (e *Engine) Stop(ctx context.Context, ref, reason string) error {
	h, _, err := e.openHandle(ctx, ref)
	if err != nil {
		return err
	}
	defer h.release(control.ErrHandleClosed)
	if reason == "" {
		reason = reasonRequested
	}
	if err := h.stop(ctx, reason); err != nil {
		return fmt.Errorf("stop sandbox %s: %w", h.id, err)
	}
	return nil
}

func (h *handle) Stop(ctx context.Context) error { return h.stop(ctx, reasonRequested) }

func (h *handle) stop(ctx context.Context, reason string) error {
	unlock, err := h.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := h.record(ctx)
	if err != nil {
		return err
	}
	stop := control.Stop{At: time.Now(), Reason: reason}
	if err := h.stopGuest(ctx, record, stop); err != nil {
		return err
	}
	return h.releaseMachine(ctx, record)
}

// settle returns the sandbox's record, once that agrees with its machine: it records a
// stop that no client has noticed. The caller holds the sandbox's lock.
func (h *handle) settle(ctx context.Context) (*state.Record, error) {
	record, err := h.record(ctx)
	if err != nil {
		return nil, err
	}
	if record.Phase == state.Stopped {
		return record, h.checkOwner(record)
	}
	stop, overdue := record.IsOverdue(time.Now())
	if !overdue {
		err := h.link.Ping(ctx)
		if err == nil && record.IsDueToPause(time.Now()) {
			err = h.recordExpiryPause(ctx, record)
		}
		if !errors.Is(err, fault.Stopped) {
			return record, err
		}
		stop = control.Stop{At: time.Now(), Reason: "its guest ended"}
	}
	return record, h.stopGuest(ctx, record, stop)
}

// checkOwner fails for an ephemeral sandbox that has no guest to notice its owner's end.
func (h *handle) checkOwner(record *state.Record) error {
	if record.Ephemeral && h.engine.canSave(h.backend, h.id) && !h.engine.dir.HasOwner(h.id) {
		return errLost(h.id, reasonOwnerGone)
	}
	return nil
}

// stopGuest takes the first two steps of a stop, as far as they are needed, and switches
// off a machine that keeps its disk. If the guest had already stopped, its own reason
// stands. The caller holds the sandbox's lock.
func (h *handle) stopGuest(ctx context.Context, record *state.Record, stop control.Stop) error {
	if record.Saved != "" {
		return nil
	}
	stop, err := h.endWorkload(ctx, record, stop)
	if err != nil {
		return err
	}
	if err := h.checkOwner(record); err != nil {
		return err
	}
	if record.KeepsDisk {
		if err := h.switchOff(ctx); err != nil {
			return err
		}
	}
	if record.Phase == state.Stopped {
		return nil
	}

	record.Enter(state.Stopped)
	record.LastStop = stop
	if err := h.backend.records.Put(ctx, record); err != nil {
		return fault.DiskFull(err)
	}
	h.lastStop.Store(&stop)
	h.trail.RecordOutcome(nil, control.Event{Kind: control.EventStop, Detail: stop.Reason})
	return h.persist(record)
}

// endWorkload has the guest stop, if there still is one, and returns when and why it did.
// If the files have gone with it, the error is of class Lost.
func (h *handle) endWorkload(ctx context.Context, record *state.Record, stop control.Stop) (control.Stop, error) {
	guest := h.newProbe()
	defer guest.close()
	reply, err := link.Do(ctx, guest.link, wire.Stop, wire.StopRequest{Reason: stop.Reason})
	switch {
	case err == nil:
		ago := min(max(reply.Ago, 0), time.Since(record.CreatedAt))
		return control.Stop{At: time.Now().Add(-ago), Reason: printableReason(reply.Reason)}, nil
	case ctx.Err() != nil:
		return stop, context.Cause(ctx)
	case guest.role == wire.RoleStarting:
		return h.noteDeath(ctx, record, fault.Lost.Errorf("its machine was restarted"))
	case isGone(err):
		return h.noteDeath(ctx, record, err)
	case record.KeepsDisk:
		// Switching the machine off stops even a guest that is hung, or of another release.
		return stop, nil
	case record.HasFirstGuest && errors.Is(err, fault.Unsupported):
		return stop, h.haltFirstGuest(ctx, guest.link, record)
	}
	return stop, err
}

// noteDeath returns when and why a guest went, given the driver's account of that. If
// the files have gone with it, the error is of class Lost.
func (h *handle) noteDeath(ctx context.Context, record *state.Record, cause error) (control.Stop, error) {
	if record.HasFirstGuest && !record.KeepsDisk && h.firstGuestLeftDisk(record) {
		record.KeepsDisk, record.BaselineLost = true, true
	}
	if !record.KeepsDisk || errors.Is(cause, fault.NotFound) {
		return control.Stop{}, h.explainLoss(ctx, cause)
	}
	stop := control.Stop{At: fault.ExitTime(cause), Reason: printableReason(cause.Error())}
	if stop.At.IsZero() {
		stop.At = time.Now()
	}
	stop.OutOfMemory = errors.Is(cause, fault.ErrOutOfMemory)
	return stop, nil
}

// switchOff has the driver stop a machine that keeps its disk.
func (h *handle) switchOff(ctx context.Context) error {
	restarter, err := h.backend.restarter()
	if err != nil {
		return err
	}
	err = restarter.Stop(ctx, h.id)
	if errors.Is(err, driver.ErrNotFound) {
		return h.explainLoss(ctx, err)
	}
	return err
}

// errStopped returns the error of a call that a stop has cut short.
func errStopped(id string, stop control.Stop) error {
	err := fault.Stopped.Errorf("sandbox %s stopped, which keeps its files and ends its processes: %s", id, stop.Reason)
	if stop.OutOfMemory {
		return fault.Mark(fault.ErrOutOfMemory, err)
	}
	return err
}

// printableReason makes a guest's words fit for a record.
func printableReason(reason string) string { return fmt.Sprintf("%.500s", safetext.Printable(reason)) }
