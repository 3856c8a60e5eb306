package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

func errDamaged(id string) error {
	return fault.WithHint(
		fmt.Errorf("sandbox %s: %w, and its files are kept", id, state.ErrDamaged),
		fmt.Sprintf("run `tiffin start %s` to repair it, or `tiffin kill %[1]s`", id),
	)
}

// repair replaces a damaged record with its spare copy, which misses every change since
// the sandbox's machine was made. So it closes the network, which may have been narrowed,
// and removes the deadline, which may have been put off.
func (e *Engine) repair(ctx context.Context, ref string) error {
	id, err := e.resolve(ctx, ref)
	if err != nil {
		return err
	}
	unlock, err := e.dir.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	b, _, err := e.find(ctx, id)
	if !errors.Is(err, state.ErrDamaged) {
		return err // Another process has repaired it.
	}
	record, err := e.dir.SpareRecord(id)
	if err != nil || b.records.Shared() {
		noCopy := fault.Invalid.Errorf("sandbox %s has no whole copy of its record", id)
		return fault.WithHint(noCopy, "take its files from the "+b.name+" backend's own storage, and then kill it")
	}

	record.Network.Network = control.Network{}
	record.Keep = control.KeepForever
	record.ExpiresAt = time.Time{}
	record.NotAfter = time.Time{}
	if !record.AutoRenew {
		record.TTL = 0
	}
	saved, _ := e.layers.List(state.StoppedLocation(id)) // With none, the machine has the files.
	statuses, err := b.statuses(ctx)
	if err != nil {
		return err
	}
	if len(saved) > 0 && !statuses[id].Running {
		record.Enter(state.Stopped)
		record.Saved = saved[0].ID
		record.LastStop = control.Stop{At: saved[0].CreatedAt, Reason: "its record was damaged"}
	}
	if err := b.records.Put(ctx, record); err != nil {
		return fault.DiskFull(err)
	}
	e.opts.Logger.Warn("repaired a sandbox's record: it now has no network and no deadline", "id", id)

	h := e.newHandle(b, record, nil, notOwned)
	defer h.release(control.ErrHandleClosed)
	return h.stopGuest(ctx, record, control.Stop{At: time.Now(), Reason: "its record was damaged"})
}
