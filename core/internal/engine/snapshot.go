package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// maxCheckpoints is how many checkpoints a sandbox keeps.
const maxCheckpoints = 16

func (h *handle) Snapshot(ctx context.Context, opts control.SnapshotOptions) (control.Snapshot, error) {
	if opts.Name != "" && !opts.Replace {
		// Publishing would find this out too, but only after all the copying.
		_, err := h.engine.layers.Find(state.Saved, opts.Name)
		if errors.Is(err, fault.Unavailable) {
			return control.Snapshot{}, err
		}
		if !errors.Is(err, fault.NotFound) {
			return control.Snapshot{}, state.ErrNameTaken(opts.Name)
		}
	}
	record, err := h.record(ctx)
	if err != nil {
		return control.Snapshot{}, err
	}
	m, err := h.saveSnapshot(ctx, record, state.Saved, opts)
	if err != nil {
		return control.Snapshot{}, err
	}
	return snapshotOf(m), nil
}

func (h *handle) Checkpoint(ctx context.Context) (control.Snapshot, error) {
	record, err := h.record(ctx)
	if err != nil {
		return control.Snapshot{}, err
	}
	if err := checkWorkdirIsSaved(record); err != nil {
		return control.Snapshot{}, err
	}
	own := state.SandboxLocation(h.id)
	m, err := h.saveSnapshot(ctx, record, own, control.SnapshotOptions{})
	if err != nil {
		return control.Snapshot{}, err
	}
	// If the oldest cannot be listed or removed now, the next checkpoint tries again.
	all, _ := h.engine.layers.List(own)
	for _, old := range all[:max(len(all)-maxCheckpoints, 0)] {
		_ = h.engine.layers.Remove(old.Location)
	}
	return snapshotOf(m), nil
}

// checkWorkdirIsSaved fails if the working directory is on a writable mount. A rollback
// would then report success, and leave the work as it was.
func checkWorkdirIsSaved(record *state.Record) error {
	// The last mount that holds the directory is the innermost one.
	for _, mount := range slices.Backward(record.Mounts) {
		if !strings.HasPrefix(path.Clean(record.Workdir)+"/", mount.Target+"/") {
			continue
		}
		if !mount.Writable {
			return nil
		}
		onMount := fault.Unsupported.Errorf(
			"the working directory %s is on a writable mount, which a rollback cannot restore", record.Workdir)
		return fault.WithHint(onMount, "copy the files into the sandbox instead of mounting them")
	}
	return nil
}

func (h *handle) Checkpoints(ctx context.Context) ([]control.Snapshot, error) {
	if _, err := h.record(ctx); err != nil {
		return nil, err
	}
	all, err := h.engine.layers.List(state.SandboxLocation(h.id))
	return snapshotsOf(all), err
}

// saveSnapshot takes a snapshot and publishes it in a location.
func (h *handle) saveSnapshot(
	ctx context.Context, record *state.Record, in state.Location, opts control.SnapshotOptions,
) (*state.Manifest, error) {
	if err := h.admitWrite(ctx); err != nil {
		return nil, err
	}
	draft, err := h.engine.layers.NewDraft()
	if err != nil {
		return nil, fault.DiskFull(err)
	}
	defer draft.Close()
	m, err := h.capture(ctx, h.workload.Link, record, draft)
	if err != nil {
		return nil, fault.DiskFull(err)
	}
	m.Name = opts.Name
	if opts.Config != nil {
		m.Config, m.User, m.Workdir = opts.Config, opts.Config.User, opts.Config.WorkingDir
	}
	if in == state.Saved {
		if err := h.engine.mergeBaseline(ctx, draft, m); err != nil {
			return nil, fault.DiskFull(err)
		}
	}
	publish := draft.Publish
	if opts.Replace {
		publish = draft.Replace
	}
	if err := publish(m, in); err != nil {
		return nil, fault.DiskFull(err)
	}
	h.trail.RecordOutcome(nil, control.Event{Kind: control.EventSnapshot, Detail: m.ID})
	return m, nil
}

// Snapshots lists the saved snapshots, oldest first.
func (e *Engine) Snapshots(ctx context.Context) ([]control.Snapshot, error) {
	all, err := e.layers.List(state.Saved)
	if errors.Is(err, fault.Unavailable) {
		return nil, err
	}
	if err != nil {
		e.opts.Logger.Warn("skipping snapshots", "error", err)
	}
	return snapshotsOf(all), ctx.Err()
}

// Snapshot describes the saved snapshot with an id or a name.
func (e *Engine) Snapshot(ctx context.Context, ref string) (control.Snapshot, error) {
	m, err := e.findSnapshot(ref)
	if err != nil {
		return control.Snapshot{}, err
	}
	return snapshotOf(m), ctx.Err()
}

// RemoveSnapshot removes the saved snapshot with an id or a name, even a damaged one.
func (e *Engine) RemoveSnapshot(ctx context.Context, ref string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var location state.Location
	m, err := e.findSnapshot(ref)
	switch {
	case err == nil:
		location = m.Location
	case errors.Is(err, fault.Invalid): // Its manifest is damaged, and was found under ref.
		location = state.Saved.Join(ref)
	default:
		return err
	}
	if err := e.layers.Remove(location); err != nil {
		return fmt.Errorf("remove snapshot %s: %w", ref, err)
	}
	if m != nil {
		e.forgetCapture(m)
	}
	if pruner, ok := e.primary.Driver.(driver.Pruner); ok {
		return pruner.Prune(ctx) // The driver may have its own form of the layers.
	}
	return nil
}

// OpenLayer opens one of a snapshot's layers. The last Read fails if it is damaged.
func (e *Engine) OpenLayer(ctx context.Context, ref string, layer control.Layer) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m, err := e.findSnapshot(ref)
	if err != nil {
		return nil, err
	}
	return e.layers.Files(m.Location, layer)[0].Open()
}

func (e *Engine) findSnapshot(ref string) (*state.Manifest, error) {
	m, err := e.layers.Find(state.Saved, ref)
	if errors.Is(err, fault.NotFound) {
		return nil, fault.NotFound.Errorf("there is no snapshot %q (`tiffin snapshot ls` lists them)", ref)
	}
	return m, err
}

func snapshotOf(m *state.Manifest) control.Snapshot {
	snapshot := control.Snapshot{
		ID:          m.ID,
		Name:        m.Name,
		Sandbox:     m.Sandbox,
		Backend:     m.Backend,
		CreatedAt:   m.CreatedAt,
		Image:       m.Image,
		ImageLayers: m.ImageLayers,
		Layers:      m.Layers(),
		Workdir:     m.Workdir,
		User:        m.User,
		Config:      m.Config,
	}
	if checkout := m.Baseline.Repo; checkout != nil && checkout.Commit != "" {
		snapshot.GitDir = path.Join(checkout.Dir, ".git")
	}
	return snapshot
}

func snapshotsOf(manifests []*state.Manifest) []control.Snapshot {
	snapshots := make([]control.Snapshot, len(manifests))
	for i, m := range manifests {
		snapshots[i] = snapshotOf(m)
	}
	return snapshots
}
