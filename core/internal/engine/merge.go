package engine

import (
	"context"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/layers"
)

const (
	// minMerged is how many layers of a like size it takes to be worth a merge.
	minMerged = 4
	// smallLayerSize is what any smaller layer counts for, since each has a cost of its own.
	smallLayerSize = 16 << 10
)

// shorten merges the newest of a chain of layers that a draft holds, if enough of them are
// of a like size. So a chain's length grows with the logarithm of its size, and a large old
// layer is seldom copied. All are merged if they take more than limit bytes.
func (e *Engine) shorten(
	ctx context.Context, draft state.Draft, chain []control.Layer, limit int64,
) ([]control.Layer, error) {
	from := firstToMerge(chain, limit)
	if from >= len(chain)-1 {
		return chain, nil
	}
	stack := layers.Stack{Partial: true}
	for _, layer := range chain[from:] {
		// Damage would otherwise get a digest that vouches for it.
		file, err := draft.VerifiedPath(layer)
		if err != nil {
			return nil, err
		}
		if err := stack.Apply(ctx, file); err != nil {
			return nil, err
		}
	}
	merged, err := writeLayer(draft, limit, func(w io.Writer) error { return stack.Write(ctx, w, 0) })
	if err != nil {
		return nil, err
	}
	return append(slices.Clone(chain[:from]), merged), nil
}

// firstToMerge returns the index from which a chain is to be merged, or its length.
func firstToMerge(chain []control.Layer, limit int64) int {
	if totalSize(chain) > limit {
		return 0
	}
	first := len(chain)
	var newer int64 // the size of the layers after this one
	for i, layer := range slices.Backward(chain) {
		size := max(layer.Size, smallLayerSize)
		if len(chain)-i >= minMerged && size <= newer {
			first = i
		}
		newer += size
	}
	return first
}

// mergeBaseline shortens the baseline of a snapshot that other sandboxes will start from.
// A checkout stays a layer of its own, since a patch is made against it.
func (e *Engine) mergeBaseline(ctx context.Context, draft state.Draft, m *state.Manifest) error {
	baseline, checkout := &m.Baseline, m.Baseline.RepoIndex()
	merged, err := e.shorten(ctx, draft, baseline.Layers[checkout+1:], math.MaxInt64)
	if err != nil {
		return err
	}
	if checkout >= 0 {
		beneath, err := e.shorten(ctx, draft, baseline.Layers[:checkout], math.MaxInt64)
		if err != nil {
			return err
		}
		baseline.AboveRepo = len(merged)
		merged = slices.Concat(beneath, baseline.Layers[checkout:checkout+1], merged)
	}
	if len(merged) == len(baseline.Layers) {
		return nil
	}
	baseline.Layers = merged
	return e.layers.Keep(draft.Location(), m.HeldLayers())
}

// writeLayer stores in a draft the layer that write produces.
func writeLayer(draft state.Draft, limit int64, write func(io.Writer) error) (control.Layer, error) {
	reader, writer := io.Pipe()
	var writing sync.WaitGroup
	writing.Go(func() { writer.CloseWithError(write(writer)) })
	defer writing.Wait()
	defer reader.Close()
	return draft.Receive(reader, limit)
}

func totalSize(chain []control.Layer) (size int64) {
	for _, layer := range chain {
		size += layer.Size
	}
	return size
}
