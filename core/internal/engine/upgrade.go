package engine

import (
	"context"
	"errors"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// This file keeps the files of the sandboxes that the first release started. Their guest
// has the variables and the baseline only in memory. So a stop saves such a sandbox as
// a layer, on any backend, and it wakes with the present guest.

var errBaselineLost = fault.WithHint(
	fault.Unsupported.Errorf("an earlier Tiffin started it, and its guest ended without saying what had changed"),
	"copy its files out, or roll back to a checkpoint")

// saveFirstSettings stores the variables of a sandbox whose guest still has them.
func (h *handle) saveFirstSettings(ctx context.Context) error {
	if _, err := h.engine.dir.Settings(h.id); !errors.Is(err, fault.NotFound) {
		return nil
	}
	unlock, err := h.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := h.record(ctx)
	if err != nil || record.Phase == state.Stopped {
		return err
	}
	return h.storeSettings(ctx, h.link, record)
}

func (h *handle) storeSettings(ctx context.Context, guest *link.Link, record *state.Record) error {
	settings, err := link.Do(ctx, guest, wire.Settings, wire.None{})
	if err != nil {
		return err
	}
	return h.engine.dir.SetSettings(record, state.Settings{Env: settings.Env})
}

// haltFirstGuest ends the workload of a guest that knows no Stop, and has it wait to be saved.
func (h *handle) haltFirstGuest(ctx context.Context, guest *link.Link, record *state.Record) error {
	if err := h.storeSettings(ctx, guest, record); err != nil {
		return err
	}
	if _, err := link.Do(ctx, guest, wire.Renew, wire.RenewRequest{}); err != nil {
		return err
	}
	_, err := link.Do(ctx, guest, wire.Halt, wire.None{})
	return err
}

// firstGuestLeftDisk reports whether the files of a guest that has died are still there.
func (h *handle) firstGuestLeftDisk(record *state.Record) bool {
	_, restarts := h.backend.Driver.(driver.Restarter)
	inMemory := driver.CapabilitiesOf(h.backend.Driver).DiskIsMemory && record.Required.Disk != 0
	return restarts && !inMemory
}

// upgradeRecord adds what the first release did not record, once a sandbox has a new
// guest. A container that is only restarted keeps the guest that it had.
func upgradeRecord(record *state.Record, machine *driver.Machine) {
	record.HasFirstGuest = machine.KeepsGuest
	record.ImageID = machine.ImageID
	record.RealSources = realSources(record.Mounts)
}
