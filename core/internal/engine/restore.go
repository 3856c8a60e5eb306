package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// errImageChanged marks an image that is not the one that a snapshot was made on.
var errImageChanged = errors.New("the image has changed")

// maxStreamed is how many bytes of a chain's newest layers are streamed even to a driver
// that could stack them. For so few, that is quicker than to prepare them.
const maxStreamed = 128 << 10

// baseline returns what the changes of a machine with this plan are counted from.
func (p bootPlan) baseline() state.Baseline {
	var baseline state.Baseline
	switch {
	case p.snapshot != nil && p.keepBaseline:
		baseline = p.snapshot.Baseline
	case p.snapshot != nil:
		baseline = p.snapshot.Baseline
		baseline.Layers = p.snapshot.Layers()
		if baseline.Repo != nil {
			baseline.AboveRepo += len(p.snapshot.Changes)
		}
	}
	if p.copied != nil {
		baseline = p.copied.onTopOf(baseline)
	}
	return baseline
}

// layers returns all that goes on top of the plan's image, oldest first.
func (p bootPlan) layers() []control.Layer {
	if p.snapshot != nil && p.keepBaseline {
		return p.snapshot.Layers()
	}
	return p.baseline().Layers
}

// offerLayers adds to a driver's Spec the layers that it may stack. The sandbox holds them
// from now on, so nobody can remove them from beneath its machine.
func (e *Engine) offerLayers(request *driver.Spec, record *state.Record, plan bootPlan) error {
	own := state.SandboxLocation(record.ID)
	offered, baseline := record.Stacked, record.Baseline
	if !reusesDisk(record) {
		offered, baseline = plan.layers(), plan.baseline()
		end := len(offered)
		for end > 0 && totalSize(offered[end-1:]) <= maxStreamed {
			end--
		}
		offered = offered[:end]
	}
	request.Layers = e.layers.Files(own, offered...)
	request.Baseline = min(len(baseline.Layers), len(offered))
	if plan.snapshot == nil {
		return nil
	}
	return e.layers.Share(plan.snapshot.HeldLayers(), plan.snapshot.Location, own)
}

// restoreLayers streams to a new guest those of a plan's layers that its driver has not
// stacked, and notes the baseline in the record.
func (h *handle) restoreLayers(
	ctx context.Context, record *state.Record, plan bootPlan, machine *driver.Machine,
) error {
	if plan.snapshot != nil {
		if err := checkSameImage(plan.snapshot, machine.Layers); err != nil {
			return err
		}
	}
	chain := plan.layers()
	record.Stacked = chain[:machine.Stacked]
	if len(chain) == 0 {
		return nil
	}
	record.Baseline = plan.baseline()
	for i := machine.Stacked; i < len(chain); i++ {
		err := h.applyLayer(ctx, chain[i])
		if err == nil && i == len(record.Baseline.Layers)-1 {
			_, err = link.Do(ctx, h.link, wire.Mark, wire.None{})
		}
		if err != nil && plan.snapshot != nil {
			return fmt.Errorf("restore snapshot %s: %w", plan.snapshot.ID, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// applyLayer streams to the guest a layer that the sandbox holds.
func (h *handle) applyLayer(ctx context.Context, layer control.Layer) error {
	file := h.engine.layers.Files(state.SandboxLocation(h.id), layer)[0]
	// After a dropped connection, the layer is sent again from its start.
	err := link.Upload(ctx, h.link, wire.Apply, wire.None{}, file.CopyTo, nil)
	if err != nil && ctx.Err() == nil {
		// The guest may trip over damage before the digest shows it, and says less.
		return cmp.Or(file.Verify(), err)
	}
	return err
}

// dropUnusedLayers lets go of what a sandbox held only for its last machine, or to boot.
func (h *handle) dropUnusedLayers(record *state.Record) {
	// What stays goes with the sandbox.
	_ = h.engine.layers.Clear(state.CaptureLocation(h.id))
	_ = h.engine.layers.Keep(state.SandboxLocation(h.id), record.HeldLayers())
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
