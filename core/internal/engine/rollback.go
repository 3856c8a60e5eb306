package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// haltTimeout is how long the old guest has to end its commands in good order.
	haltTimeout = 10 * time.Second
	// reattachTimeout is how long a rollback waits for the gateway to find the new guest.
	reattachTimeout = 10 * time.Second
)

func (h *handle) Rollback(ctx context.Context, ref string) error {
	if err := h.Wake(ctx); err != nil {
		return err
	}
	hadGateway := h.network.HasGateway(ctx, 0)
	if err := h.rollback(ctx, ref); err != nil {
		return err
	}
	if hadGateway {
		h.network.HasGateway(ctx, reattachTimeout)
	}
	return nil
}

// rollback checks all that it can, and then replaces the machine.
func (h *handle) rollback(ctx context.Context, ref string) error {
	unlock, err := h.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := h.settle(ctx)
	if err != nil {
		return err
	}
	if record.Phase == state.Stopped {
		return errStopped(h.id, record.LastStop)
	}
	settings, err := link.Do(ctx, h.link, wire.Settings, wire.None{})
	if err != nil {
		return err
	}
	if settings.Ephemeral && h.owner != endsWithHandle {
		return fault.Unsupported.Errorf("it is ephemeral, so only the process that made it can roll it back")
	}
	spec, err := h.specForNextMachine(record, settings.Env)
	if err != nil {
		return err
	}
	if err := validate.Spec(spec); err != nil { // A mount's source may have gone.
		return err
	}
	if err := checkMountsUnchanged(record, spec.Mounts); err != nil {
		return err
	}
	snapshot, err := h.findRollbackTarget(ref, record)
	if err != nil {
		return err
	}
	if err := h.beginRollback(ctx, record, snapshot, settings.Env); err != nil {
		return errors.Join(fault.DiskFull(err), h.engine.endRollback(h.id))
	}

	// From here on there is no way back, and only a kill interrupts.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), machineTimeout)
	defer cancel()
	defer context.AfterFunc(h.killed, cancel)()
	h.haltWorkload(ctx)
	if err := h.replaceMachine(ctx, record, spec, snapshot); err != nil {
		return h.failRollback(ctx, snapshot, err)
	}
	_ = h.engine.endRollback(h.id) // If this fails, the lock's next holder does it.
	h.trail.RecordOutcome(nil, control.Event{Kind: control.EventRollback, Detail: snapshot.ID})
	return nil
}

// failRollback deals with a sandbox whose new machine did not start. It leaves the rollback
// to the sandbox's next user, as if this process had died, unless there can be none.
func (h *handle) failRollback(ctx context.Context, snapshot *state.Manifest, cause error) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	if h.killed.Err() == nil && h.engine.dir.HasRollback(h.id) && !h.backend.records.Shared() {
		if _, err := h.record(ctx); err != nil {
			return err
		}
		return errRollbackPending(cause)
	}
	reason := reasonKilled
	if h.killed.Err() == nil {
		message := "its rollback failed: " + cause.Error() + h.rescueCheckpoint(snapshot)
		reason = state.Reason{Code: state.ReasonRollbackFailed, Message: message}
	}
	return errors.Join(errLost(h.id, reason), h.engine.end(ctx, h.backend, h.id, reason))
}

// specForNextMachine returns the Spec with which this handle boots the sandbox again.
func (h *handle) specForNextMachine(record *state.Record, env []wire.Text) (control.Spec, error) {
	spec := specOf(record, env)
	spec.Ephemeral = h.owner == endsWithHandle
	spec.StopOnClose = h.owner == stopsWithHandle
	settings, err := h.engine.dir.Settings(h.id)
	if errors.Is(err, fault.Unavailable) { // Another state directory simply has no entrypoint to keep.
		return control.Spec{}, err
	}
	spec.Entrypoint = wire.Convert[string](settings.Entrypoint)
	return spec, nil
}

// findRollbackTarget returns the checkpoint or the snapshot with an id or a name, if
// it is of the sandbox's image.
func (h *handle) findRollbackTarget(ref string, record *state.Record) (*state.Manifest, error) {
	snapshot, err := h.engine.layers.Find(state.SandboxLocation(h.id), ref)
	if errors.Is(err, fault.NotFound) {
		snapshot, err = h.engine.findSnapshot(ref)
	}
	if err != nil {
		return nil, err
	}
	sameLayers := len(snapshot.ImageLayers) > 0 && slices.Equal(snapshot.ImageLayers, record.ImageLayers)
	if snapshot.Image != record.Image && !sameLayers {
		other := fault.Invalid.Errorf("snapshot %s is of the image %s, not %s",
			snapshot.ID, snapshot.Image, record.Image)
		return nil, fault.WithHint(other, "create a sandbox from it instead")
	}
	return snapshot, checkSameImage(snapshot, record.ImageLayers)
}

// beginRollback stores all that another process would need to finish a rollback. It
// gives the sandbox its own verified copy of the snapshot, which nobody can remove
// meanwhile, and points the manifest at that. The caller holds the sandbox's lock.
func (h *handle) beginRollback(
	ctx context.Context, record *state.Record, snapshot *state.Manifest, env []wire.Text,
) error {
	layers := h.engine.layers
	draft, err := layers.NewDraft()
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := layers.Share(snapshot.HeldLayers(), snapshot.Location, draft.Location()); err != nil {
		return err
	}
	// The layers that the driver has stacked were verified then, and are not read again.
	for _, layer := range snapshot.Layers() {
		if slices.Contains(record.Stacked, layer) {
			continue
		}
		if err := layers.Files(draft.Location(), layer)[0].Verify(); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	// A rollback whose process died in this function has left its layers.
	if err := h.engine.endRollback(h.id); err != nil {
		return err
	}
	snapshot.Name = ""
	if err := draft.Publish(snapshot, state.RollbackLocation(h.id)); err != nil {
		return err
	}
	if h.owner == endsWithHandle {
		return nil // An ephemeral sandbox ends with this process, so nobody else would finish.
	}
	rollback := state.Rollback{Snapshot: snapshot.ID, Env: env, Previous: record.RolledBackAt}
	return h.backend.records.BeginRollback(record, rollback)
}

// endRollback removes what beginRollback stored. The caller holds the sandbox's lock.
func (e *Engine) endRollback(id string) error {
	if err := e.dir.EndRollback(id); err != nil {
		return err
	}
	return e.layers.Clear(state.RollbackLocation(id))
}

// haltWorkload has the guest end its commands, so that their callers hear how they
// ended. Destroying the machine ends them in any case.
func (h *handle) haltWorkload(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, haltTimeout)
	defer cancel()
	_, _ = link.Do(ctx, h.link, wire.Halt, wire.None{})
}

// replaceMachine puts a new machine behind the sandbox's id. The caller holds its lock.
func (h *handle) replaceMachine(
	ctx context.Context, record *state.Record, spec control.Spec, snapshot *state.Manifest,
) error {
	// The handle's other calls wait until there is a whole sandbox again.
	resume := sync.OnceFunc(h.link.Suspend())
	defer resume()
	// This comes first, so that nobody takes a half-destroyed machine for a stopped one.
	record.Phase, record.Reason = state.Creating, state.Reason{Code: state.ReasonRollback}
	if err := h.engine.dir.BeginBoot(record); err != nil {
		return err
	}
	if err := h.backend.Destroy(ctx, h.id); err != nil {
		return err
	}

	plan := bootPlan{spec: spec, snapshot: snapshot, keepBaseline: true, imageID: record.ImageID}
	booted, err := h.engine.boot(ctx, h.backend, record, plan)
	if err != nil {
		return err
	}
	defer booted.release(control.ErrHandleClosed)
	resume()
	// An ephemeral sandbox must have its owner back before the connection that booted
	// it closes. If the ping fails, the handle's next call reports why.
	_ = h.link.Ping(ctx)
	return nil
}

// rescueCheckpoint saves as a snapshot the checkpoint that a rollback could not reach,
// unless the sandbox was killed. It returns words for the end of the error, if it did.
func (h *handle) rescueCheckpoint(checkpoint *state.Manifest) string {
	if _, killed := h.engine.dir.EndReason(h.id); killed {
		return ""
	}
	if _, err := h.engine.findSnapshot(checkpoint.ID); !errors.Is(err, fault.NotFound) {
		return "" // It is a saved snapshot already.
	}
	if err := h.engine.layers.Save(checkpoint); err != nil {
		return ""
	}
	return "; the checkpoint is kept as snapshot " + checkpoint.ID
}
