package state

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

const (
	// maxLatest is how many bytes of a shared trail its document holds. Each event rewrites
	// the document, so it is small.
	maxLatest = 16 << 10
	// A shared trail keeps at most maxChunks chunks, of no more than segmentSize together.
	maxChunks = 512
)

// A sharedTrailWriter appends to a trail by swapping its document. Events that arrive during
// one swap go together in the next.
type sharedTrailWriter struct {
	store shared.Store

	swapping sync.Mutex      // guards known, and is held for a whole swap
	known    shared.Document // as this writer last saw it

	mu      sync.Mutex  // guards waiting
	waiting *trailBatch // nil if no events wait
}

// A trailBatch is lines that are written together. The writer's swapping guards the outcome.
type trailBatch struct {
	lines     []byte
	isWritten bool
	err       error
}

func (w *sharedTrailWriter) Append(events ...control.Event) error {
	lines, err := encodeEvents(events)
	if err != nil {
		return err
	}
	w.mu.Lock()
	if w.waiting == nil {
		w.waiting = new(trailBatch)
	}
	batch := w.waiting
	batch.lines = append(batch.lines, lines...)
	w.mu.Unlock()

	w.swapping.Lock()
	defer w.swapping.Unlock()
	if !batch.isWritten {
		w.mu.Lock()
		w.waiting = nil
		w.mu.Unlock()
		batch.isWritten, batch.err = true, w.write(batch.lines)
	}
	return batch.err
}

// write adds lines after whatever other replicas have written. The caller holds w.swapping.
func (w *sharedTrailWriter) write(lines []byte) error {
	for {
		err := w.swap(lines)
		if !errors.Is(err, shared.ErrConflict) {
			return err
		}
		current, err := shared.GetOrNew(w.store, w.known.Key)
		if err != nil {
			return err
		}
		w.known = current
	}
}

// swap adds lines to the trail as this writer knows it.
func (w *sharedTrailWriter) swap(lines []byte) error {
	trail, err := parseSharedTrail(w.known)
	if err != nil {
		return err
	}
	oldPin := trail.Pin
	trail.Latest += string(lines)
	if len(trail.Latest) > maxLatest {
		// A swap that loses would have uploaded for nothing, and may pin chunks that are gone.
		current, err := shared.GetOrNew(w.store, w.known.Key)
		if err != nil {
			return err
		}
		if current.Version != w.known.Version {
			return shared.ErrConflict
		}
		if err := w.seal(&trail); err != nil {
			return err
		}
	}
	next := w.known
	if next.Data, err = json.Marshal(trail); err != nil {
		return err
	}
	next, err = swapPinned(w.store, next, oldPin, trail.Pin)
	if err == nil {
		w.known = next
	}
	return err
}

// seal moves a trail's latest lines to a new chunk, and drops the chunks past the bounds.
func (w *sharedTrailWriter) seal(trail *sharedTrail) (err error) {
	content := trail.Latest
	sealed := control.Layer{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))), Size: int64(len(content))}
	trail.Chunks, trail.Latest = append(trail.Chunks, sealed), ""
	for len(trail.Chunks) > maxChunks || len(trail.Chunks) > 1 && trail.size() > segmentSize {
		trail.Dropped += trail.Chunks[0].Size
		trail.DroppedAt = time.Now()
		trail.Chunks = trail.Chunks[1:]
	}

	blobs := make([]shared.Blob, len(trail.Chunks))
	for i, chunk := range trail.Chunks {
		blobs[i] = shared.Blob{Digest: chunk.Digest, Size: chunk.Size}
	}
	blobs[len(blobs)-1].Open = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }
	trail.Pin, err = w.store.Pin(blobs)
	return err
}

func (w *sharedTrailWriter) Close() error { return nil }

// swapPinned swaps a document that had one pin for one that may have another, and lets go of
// whichever is then unused. If it is not known whether the swap took effect, both stay.
func swapPinned(store shared.Store, doc shared.Document, oldPin, newPin string) (shared.Document, error) {
	swapped, err := store.Swap(doc)
	switch {
	case oldPin == newPin:
	case err == nil:
		store.Unpin(oldPin)
	case errors.Is(err, shared.ErrConflict):
		store.Unpin(newPin)
	}
	return swapped, err
}
