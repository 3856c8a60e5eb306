package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// releaseMachine saves the files of a stopped sandbox whose machine keeps no disk, and
// destroys that machine. If the files cannot be saved, the guest goes on holding them.
// The caller holds the sandbox's lock.
func (h *handle) releaseMachine(ctx context.Context, record *state.Record) error {
	if record.KeepsDisk || !h.engine.canSave(h.backend, h.id) {
		return nil
	}
	if record.Saved == "" {
		if err := h.saveFiles(ctx, record); err != nil {
			return fmt.Errorf("save its files: %w", fault.DiskFull(err))
		}
	}
	if err := h.persist(record); err != nil {
		return err
	}
	return h.backend.Destroy(ctx, h.id)
}

// saveFiles takes the snapshot from which a stopped sandbox will wake.
func (h *handle) saveFiles(ctx context.Context, record *state.Record) error {
	layers := h.engine.layers
	draft, err := layers.NewDraft()
	if err != nil {
		return err
	}
	defer draft.Close()
	guest := h.newProbe()
	defer guest.close()
	snapshot, err := h.capture(ctx, guest.link, record, draft)
	if err != nil {
		return err
	}
	if err := layers.Clear(state.StoppedLocation(h.id)); err != nil {
		return err
	}
	if err := draft.Publish(snapshot, state.StoppedLocation(h.id)); err != nil {
		return err
	}
	record.Saved = snapshot.ID
	return h.backend.records.Put(ctx, record)
}

// persist writes to the disk what the host knows of a stopped sandbox.
func (h *handle) persist(record *state.Record) error {
	err := errors.Join(
		h.engine.layers.Clear(state.CaptureLocation(h.id)),
		h.engine.layers.Sync(state.SandboxLocation(h.id), record.HeldLayers()),
		h.engine.dir.Persist(record),
	)
	return fault.DiskFull(err)
}

// canSave reports whether a sandbox's files may be kept in this state directory. In a
// shared runtime that is only so for the one that made it, where its owner will look.
func (e *Engine) canSave(b *backend, id string) bool {
	return !b.records.Shared() || e.dir.BackendOf(id) != ""
}
