package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/repo"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/tree"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// errImageChanged marks an image that is not the one that a snapshot was made on.
var errImageChanged = errors.New("the image has changed")

// restoreSnapshot applies a plan's snapshot to a guest that has not been initialised,
// and notes the baseline in the record.
func (h *handle) restoreSnapshot(
	ctx context.Context, record *state.Record, plan bootPlan, machine *driver.Machine,
) error {
	snapshot := plan.snapshot
	if err := checkSameImage(snapshot, machine.Layers); err != nil {
		return err
	}
	record.Baseline = state.Baseline{Layers: snapshot.Layers()}
	if plan.keepBaseline {
		record.Baseline = snapshot.Baseline
	}
	err := h.restoreBaseline(ctx, snapshot.Location, record.Baseline.Layers)
	if err == nil && plan.keepBaseline {
		err = h.applyLayer(ctx, snapshot.Location, snapshot.Changes)
	}
	if err != nil {
		return fmt.Errorf("restore snapshot %s: %w", snapshot.ID, err)
	}
	return nil
}

// restoreBaseline applies layers, and has the guest count changes from after them. The
// sandbox holds the layers from now on, since its own snapshots will need them.
func (h *handle) restoreBaseline(ctx context.Context, from state.Location, layers []control.Layer) error {
	if len(layers) == 0 {
		return nil
	}
	own := state.SandboxLocation(h.id)
	if err := h.engine.layers.Share(layers, from, own); err != nil {
		return err
	}
	for _, layer := range layers {
		if err := h.applyLayer(ctx, own, layer); err != nil {
			return err
		}
	}
	_, err := link.Do(ctx, h.link, wire.Mark, wire.None{})
	return err
}

func (h *handle) applyLayer(ctx context.Context, at state.Location, layer control.Layer) error {
	file, err := h.engine.layers.Open(at, layer)
	if err != nil {
		return err
	}
	defer file.Close()
	send := func(w io.Writer) error {
		_, err := io.CopyBuffer(w, state.Verified(file, layer), make([]byte, wire.MaxData))
		return err
	}
	err = link.Upload(ctx, h.link, wire.Apply, wire.None{}, send, nil)
	if err != nil && ctx.Err() == nil {
		// The guest may trip over damage before the digest shows it, and says less.
		return cmp.Or(state.Verify(h.engine.layers, at, layer), err)
	}
	return err
}

// checkSameImage compares an image's layers with those beneath a snapshot, if both
// are known.
func checkSameImage(snapshot *state.Manifest, imageLayers []string) error {
	if len(snapshot.ImageLayers) == 0 || len(imageLayers) == 0 || slices.Equal(snapshot.ImageLayers, imageLayers) {
		return nil
	}
	changed := fault.Invalid.Errorf("%w: %s is not what it was when snapshot %s was taken",
		errImageChanged, snapshot.Image, snapshot.ID)
	return fault.WithHint(changed, "load that version again, or make a new snapshot")
}

// copyCheckout copies a checkout to a guest that has been initialised. It becomes the
// baseline's last layer, which is also the pristine copy that Patch compares with.
func (h *handle) copyCheckout(ctx context.Context, record *state.Record, checkout *repo.Checkout) error {
	realWorkdir, err := link.Do(ctx, h.link, wire.Locate, wire.None{})
	if err != nil {
		return err
	}
	if realWorkdir == "" {
		onMount := fault.Invalid.Errorf("the working directory %s is on a mount", record.Workdir)
		return fault.WithHint(onMount, "use another, or drop the mount")
	}
	archive := control.Upload{Send: func(w io.Writer) error {
		_, err := tree.Pack(w, checkout.Dir, checkout.Skip)
		return err
	}}
	if err := h.Files().Unpack(ctx, wire.Target{Path: wire.Text(record.Workdir)}, archive, checkout.Dir); err != nil {
		return fmt.Errorf("copy to %s: %w", record.Workdir, err)
	}

	draft, err := h.engine.layers.NewDraft()
	if err != nil {
		return err
	}
	defer draft.Close()
	layer, err := receiveLayer(ctx, h.link, draft, record.Limits.Disk)
	if err != nil {
		return err
	}
	if err := h.engine.layers.Share([]control.Layer{layer}, draft.Location(), state.SandboxLocation(h.id)); err != nil {
		return err
	}
	copied := checkout.Repo
	copied.Dir = string(realWorkdir)
	record.Baseline = state.Baseline{Layers: append(record.Baseline.Layers, layer), Repo: &copied}
	_, err = link.Do(ctx, h.link, wire.Mark, wire.None{})
	return err
}
