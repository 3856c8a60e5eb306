package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// emptyLayerSize is that of a tar archive with no entries.
	emptyLayerSize = 1024
)

// capture puts the layers of a snapshot in a draft, and returns its manifest.
func (h *handle) capture(
	ctx context.Context, guest *link.Link, record *state.Record, draft state.Draft,
) (*state.Manifest, error) {
	if record.BaselineLost {
		return nil, errBaselineLost
	}
	// A shared runtime boots none of this machine's files, so only a forged record names
	// them. A snapshot would pass them on to a backend that can show them.
	if h.backend.records.Shared() && (record.Toolchains || record.Image.IsOnHost()) {
		altered := fault.Permission.Errorf("its record has been altered to name this machine's files")
		return nil, fault.WithHint(altered, "kill it")
	}
	config, err := h.snapshotConfig()
	if err != nil {
		return nil, err
	}
	m := &state.Manifest{
		ID:          state.NewSnapshotID(),
		Sandbox:     h.id,
		Backend:     record.Backend,
		Tenant:      record.Tenant,
		CreatedAt:   time.Now(),
		Image:       record.Image,
		ImageLayers: record.ImageLayers,
		Toolchains:  record.Toolchains,
		Workdir:     record.Workdir,
		User:        record.User,
		Config:      config,
		Baseline:    record.Baseline,
		Location:    draft.Location(),
	}
	captureErr := h.captureLayers(ctx, guest, record, draft, m)

	// After a rollback, the guest's changes may be counted from another baseline.
	current, err := h.record(ctx)
	if err == nil && !current.RolledBackAt.Equal(record.RolledBackAt) {
		return nil, fault.WithHint(fault.Unavailable.Errorf("it was rolled back meanwhile"), "try again")
	}
	if err := cmp.Or(captureErr, err); err != nil {
		return nil, err
	}
	if !record.HasFirstGuest { // That guest always sends all its changes.
		_ = h.rememberCapture(*m) // If this fails, the next capture is a whole one.
	}
	return m, nil
}

// captureLayers makes the draft hold the layers of m, whose Changes it sets. If it can, it
// asks the guest only for what has changed since the last capture.
func (h *handle) captureLayers(
	ctx context.Context, guest *link.Link, record *state.Record, draft state.Draft, m *state.Manifest,
) error {
	store := h.engine.layers
	if err := store.Share(record.HeldLayers(), state.SandboxLocation(h.id), m.Location); err != nil {
		return err
	}
	limit := layerLimit(record.Limits.Disk)
	request := wire.LayerRequest{Name: m.ID}
	m.Changes = record.StackedChanges()
	if last := h.lastCapture(); last != nil && store.Share(last.Changes, last.Location, m.Location) == nil {
		request.Since, m.Changes = last.ID, last.Changes
	}
	layer, err := receiveLayer(ctx, guest, request, draft, limit)
	if errors.Is(err, fault.NotFound) && request.Since != "" {
		request.Since, m.Changes = "", record.StackedChanges()
		layer, err = receiveLayer(ctx, guest, request, draft, limit)
	}
	if err != nil {
		return err
	}
	if layer.Size > emptyLayerSize || len(m.Changes) == 0 {
		m.Changes = append(m.Changes, layer)
	}
	if m.Changes, err = h.engine.shorten(ctx, draft, m.Changes, limit); err != nil {
		return err
	}
	return store.Keep(m.Location, m.HeldLayers())
}

// layerLimit returns the most that a sandbox's changes may take as layers, whose headers
// need room too.
func layerLimit(diskLimit int64) int64 { return diskLimit + diskLimit/2 }

// receiveLayer stores a guest's changes in a draft.
func receiveLayer(
	ctx context.Context, guest *link.Link, request wire.LayerRequest, draft state.Draft, limit int64,
) (control.Layer, error) {
	var layer control.Layer
	err := link.Download(ctx, guest, wire.Layer, request, func(call *link.Call) (err error) {
		layer, err = draft.Receive(call.Body(), limit)
		return err
	})
	return layer, err
}

// lastCapture returns the capture that the next one may build on, or nil.
func (h *handle) lastCapture() *state.Manifest {
	captures, _ := h.engine.layers.List(state.CaptureLocation(h.id)) // A damaged one is of no use.
	if len(captures) == 0 {
		return nil
	}
	return captures[len(captures)-1]
}

// rememberCapture has the sandbox hold the changes of a capture, for the next to build on.
func (h *handle) rememberCapture(m state.Manifest) error {
	draft, err := h.engine.layers.NewDraft()
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := h.engine.layers.Share(m.Changes, m.Location, draft.Location()); err != nil {
		return err
	}
	return draft.Cache(&m, state.CaptureLocation(h.id))
}

// forgetCapture lets the removal of a snapshot free its layers, and keeps the next snapshot
// of its sandbox from building on them. They may be damaged.
func (e *Engine) forgetCapture(removed *state.Manifest) {
	if state.IsSandboxID(removed.Sandbox) {
		_ = e.layers.Clear(state.CaptureLocation(removed.Sandbox)) // They go with the sandbox at the latest.
	}
}
