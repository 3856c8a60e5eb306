package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

var _ link.Waker = (*handle)(nil)

// Start connects to a sandbox and wakes it. It first repairs a record that is damaged.
func (e *Engine) Start(ctx context.Context, ref string) (control.Sandbox, error) {
	h, err := e.connect(ctx, ref)
	if errors.Is(err, state.ErrDamaged) {
		if err := e.repair(ctx, ref); err != nil {
			return nil, err
		}
		h, err = e.connect(ctx, ref)
	}
	if err != nil {
		return nil, err
	}
	if err := h.Wake(ctx); err != nil {
		h.release(control.ErrHandleClosed)
		return nil, err
	}
	return h, nil
}

func (h *handle) Start(ctx context.Context) error { return h.Wake(ctx) }

// IsReady implements link.Waker.
func (h *handle) IsReady(run int) bool { return h.joinedRun.Load() == int64(run) }

// Interruption implements link.Waker.
func (h *handle) Interruption(ctx context.Context, run int) error {
	record, err := h.lockAndSettle(ctx)
	if err == nil && (record.Phase == state.Stopped || record.Run != run) {
		return errStopped(h.id, record.LastStop)
	}
	return err
}

// Wake implements link.Waker.
func (h *handle) Wake(ctx context.Context) error {
	unlock, err := h.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := h.settle(ctx)
	if err != nil {
		return err
	}
	if record.Phase != state.Stopped {
		h.joinRun(ctx, record)
		return nil
	}
	if err := h.startRun(ctx, record); err != nil {
		return fmt.Errorf("start sandbox %s: %w", h.id, fault.DiskFull(err))
	}
	return nil
}

// joinRun readies the handle for the sandbox's present run. The caller holds the
// sandbox's lock, or has not yet given the handle out.
func (h *handle) joinRun(ctx context.Context, record *state.Record) {
	if !h.IsReady(record.Run) {
		h.network.Rejoin(ctx, record)
		h.joinedRun.Store(int64(record.Run))
	}
}

// startRun wakes a stopped sandbox. If it fails, the sandbox stays stopped with its
// files. The caller holds its lock.
func (h *handle) startRun(ctx context.Context, record *state.Record) error {
	if record.Ephemeral && h.owner != endsWithHandle {
		return fault.Unsupported.Errorf("it is ephemeral, so only the process that made it can start it")
	}
	settings, err := h.engine.dir.Settings(h.id)
	if err != nil && !errors.Is(err, fault.NotFound) { // A guest that still runs has them.
		return err
	}
	spec, err := h.specForNextMachine(record, settings.Env)
	if err != nil {
		return err
	}
	if err := validate.Spec(spec); err != nil { // A mount's source may have gone.
		return err
	}
	admitted, err := h.engine.admit(ctx, control.Admission{ID: h.id, Labels: record.Labels})
	if err != nil {
		return err
	}
	defer admitted()

	if record.HasFirstGuest { // That guest cannot be started again in place.
		if err := h.releaseMachine(ctx, record); err != nil {
			return err
		}
	}
	record.Run++
	startClocks(record, time.Now())
	if len(spec.Entrypoint) > 0 {
		record.EntrypointAt = time.Now()
	}
	if record.KeepsDisk || record.Saved != "" {
		err = h.bootStopped(ctx, record, spec)
	} else {
		err = h.restartGuest(ctx, record, spec)
	}
	if err != nil {
		return err
	}
	h.trail.RecordOutcome(nil, control.Event{Kind: control.EventStart})
	return h.resumeServices(ctx, record, spec.Entrypoint)
}

// bootStopped gives a stopped sandbox a machine, with its disk or from its saved files.
func (h *handle) bootStopped(ctx context.Context, record *state.Record, spec control.Spec) error {
	plan := bootPlan{spec: spec, imageID: record.ImageID}
	if record.Saved != "" {
		snapshot, err := h.findSaved(ctx, record)
		if err != nil {
			return err
		}
		plan.snapshot, plan.keepBaseline = snapshot, true
	}
	var booted *handle
	bootOnce := func() (err error) {
		attempt := *record
		booted, err = h.engine.boot(ctx, h.backend, &attempt, plan)
		if err != nil {
			return h.undoBoot(ctx, err)
		}
		*record = attempt
		return nil
	}
	// A full disk must not keep a sandbox from waking to delete something. No reserve
	// would have room for a snapshot, though.
	var err error
	if plan.snapshot == nil {
		err = h.engine.reserve.Spend(bootOnce)
	} else {
		err = bootOnce()
	}
	if err != nil {
		return err
	}
	defer booted.release(control.ErrHandleClosed)
	if plan.snapshot != nil {
		_ = h.engine.layers.Clear(state.StoppedLocation(h.id)) // If this fails, the next stop does it.
	}
	// An owner must be back before the connection that booted the sandbox closes. If the
	// ping fails, the handle's next call reports why.
	if h.owner != notOwned {
		_ = h.link.Ping(ctx)
	}
	return nil
}

// findSaved returns the snapshot of a stopped sandbox, and makes way for its new machine.
func (h *handle) findSaved(ctx context.Context, record *state.Record) (*state.Manifest, error) {
	snapshot, err := h.engine.layers.Find(state.StoppedLocation(h.id), record.Saved)
	if errors.Is(err, fault.NotFound) {
		return nil, fault.Unavailable.Errorf("its files are in the state folder that made it, and not in this one")
	}
	if err != nil {
		return nil, err
	}
	// A stop or a wake that was interrupted may have left a machine.
	return snapshot, h.releaseMachine(ctx, record)
}

// undoBoot ends the machine of a wake that failed, and returns the error for the caller.
func (h *handle) undoBoot(ctx context.Context, cause error) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	// The stored record says whether the machine was handed over after all.
	record, err := h.record(ctx)
	switch {
	case err != nil:
		return err
	case record.Phase != state.Stopped:
		return cause
	case record.Saved != "":
		err = h.backend.Destroy(ctx, h.id)
	default:
		err = h.switchOff(ctx)
	}
	if errors.Is(err, fault.Lost) {
		return err
	}
	if errors.Is(cause, fault.Lost) { // Only the new guest is lost, and not the sandbox.
		cause = fault.Unavailable.Errorf("its guest died as it started: try again")
	}
	return errors.Join(cause, err)
}

// restartGuest begins a run in a guest that has stopped, and still holds the files.
func (h *handle) restartGuest(ctx context.Context, record *state.Record, spec control.Spec) error {
	// A wake that was interrupted may have started the guest already.
	if err := h.stopGuest(ctx, record, record.LastStop); err != nil {
		return err
	}
	guest := h.newProbe()
	defer guest.close()
	previous, err := link.Do(ctx, guest.link, wire.Settings, wire.None{})
	if err != nil {
		return err
	}
	request := initRequest(spec, record, false)
	request.Env = previous.Env
	if _, err := link.Do(ctx, guest.link, wire.Init, request); err != nil {
		return err
	}
	record.Enter(state.Running)
	return h.backend.records.Put(ctx, record)
}

// resumeServices gives a sandbox that has just woken its network, and then starts its
// entrypoint. One that no longer starts must not keep anybody from the files.
func (h *handle) resumeServices(ctx context.Context, record *state.Record, entrypoint []string) error {
	// The sandbox runs now, so its entrypoint must not depend on the caller's patience.
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	mode := record.Network.Mode
	h.joinRun(ctx, record)
	if len(entrypoint) > 0 {
		if err := h.startEntrypoint(ctx, entrypoint); err != nil {
			h.engine.opts.Logger.Warn("cannot start a sandbox's entrypoint", "id", h.id, "error", err)
		}
	}
	if record.Network.Mode == mode {
		return nil
	}
	return h.backend.records.Put(ctx, record)
}
