package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

const (
	trailsDir = "trails"
	// sharedTrailVersion is the format of a sharedTrail.
	sharedTrailVersion = 1
)

// A sharedTrail is the document of a trail that replicas share. The trail is the lines of
// its chunks, which are blobs, and then those of the document itself. A cursor counts the
// bytes from the first line that was ever written.
type sharedTrail struct {
	Version int `json:"version"`
	// Dropped counts the bytes before the first chunk, the last of which went at DroppedAt.
	Dropped   int64           `json:"dropped,omitempty"`
	DroppedAt time.Time       `json:"dropped_at,omitzero"`
	Chunks    []control.Layer `json:"chunks,omitempty"`
	// Pin keeps the chunks in the store.
	Pin    string `json:"pin,omitempty"`
	Latest string `json:"latest,omitempty"`
}

// parseSharedTrail parses a trail's document. One that does not exist is an empty trail.
func parseSharedTrail(doc shared.Document) (trail sharedTrail, err error) {
	if doc.Version == "" {
		return sharedTrail{Version: sharedTrailVersion}, nil
	}
	if err := checkVersion("the trail", doc.Data, sharedTrailVersion); err != nil {
		return trail, err
	}
	return trail, json.Unmarshal(doc.Data, &trail)
}

// size returns the bytes that the trail still has.
func (t sharedTrail) size() int64 {
	size := int64(len(t.Latest))
	for _, chunk := range t.Chunks {
		size += chunk.Size
	}
	return size
}

// sharedAuditLog keeps trails in a store that replicas share.
type sharedAuditLog struct {
	store shared.Store
}

// NewSharedAuditLog returns the audit log in a store.
func NewSharedAuditLog(store shared.Store) AuditLog { return sharedAuditLog{store} }

func trailKey(id string) string { return path.Join(trailsDir, id) }

func (l sharedAuditLog) Writer(id string) TrailWriter {
	return &sharedTrailWriter{store: l.store, known: shared.Document{Key: trailKey(id)}}
}

// read returns a trail's document, or an error of class NotFound.
func (l sharedAuditLog) read(id string) (sharedTrail, error) {
	doc, err := l.store.Get(trailKey(id))
	if err != nil {
		return sharedTrail{}, err
	}
	return parseSharedTrail(doc)
}

func (l sharedAuditLog) Events(id string, cursor int64) iter.Seq2[control.Event, error] {
	return func(yield func(control.Event, error) bool) {
		err := l.eachLine(id, cursor, func(text []byte, next int64) error {
			var line trailLine
			parseErr := json.Unmarshal(text, &line)
			if line.Version > trailVersion {
				return errLaterFormat("the trail", line.Version, trailVersion)
			}
			line.Event.Cursor = next
			// A cursor in the middle of a line gives the rest of it, which is no event.
			if parseErr == nil && line.Version > 0 && !yield(line.Event, nil) {
				return fs.SkipAll
			}
			return nil
		})
		if err != nil && !errors.Is(err, fs.SkipAll) {
			yield(control.Event{}, err)
		}
	}
}

// eachLine is a lineReader. If lines after the cursor have been dropped, a gap comes first.
func (l sharedAuditLog) eachLine(id string, cursor int64, fn func(text []byte, next int64) error) error {
	trail, err := l.read(id)
	if err != nil {
		return err
	}
	if cursor < trail.Dropped {
		gap, err := encodeEvents([]control.Event{gapEvent(trail.DroppedAt)})
		if err := cmp.Or(err, fn(gap, trail.Dropped)); err != nil {
			return err
		}
	}
	start := trail.Dropped
	for _, chunk := range trail.Chunks {
		if start+chunk.Size > cursor {
			lines, err := l.readChunk(chunk)
			if err != nil {
				return err
			}
			if err := eachLineOf(lines, start, cursor, fn); err != nil {
				return err
			}
		}
		start += chunk.Size
	}
	return eachLineOf([]byte(trail.Latest), start, cursor, fn)
}

// eachLineOf is eachLine for the part of a trail that begins at the cursor start.
func eachLineOf(lines []byte, start, cursor int64, fn func(text []byte, next int64) error) error {
	skipped := min(max(cursor-start, 0), int64(len(lines)))
	next := start + skipped
	for text := range bytes.Lines(lines[skipped:]) {
		next += int64(len(text))
		if err := fn(text, next); err != nil {
			return err
		}
	}
	return nil
}

func (l sharedAuditLog) readChunk(chunk control.Layer) ([]byte, error) {
	blob, err := l.store.OpenBlob(chunk.Digest)
	if errors.Is(err, fault.NotFound) { // That class would say that there is no trail.
		return nil, fault.Unavailable.Errorf("a part of it is no longer in the registry")
	}
	if err != nil {
		return nil, fmt.Errorf("read a part of it: %w", err)
	}
	defer blob.Close()
	return io.ReadAll(blob)
}

func (l sharedAuditLog) Tail(id string) int64 {
	trail, _ := l.read(id) // Whoever cannot find the end reads from the start.
	return trail.Dropped + trail.size()
}

func (l sharedAuditLog) Refusals(id string, cursor int64) (refusals []control.Refusal, next int64, err error) {
	return refusalsIn(l.eachLine, id, cursor)
}

func (l sharedAuditLog) Sizes() (map[string]int64, error) {
	docs, err := l.store.List(trailsDir)
	sizes := make(map[string]int64)
	for _, doc := range docs {
		trail, _ := parseSharedTrail(doc) // One that cannot be read counts as empty.
		sizes[path.Base(doc.Key)] = trail.size()
	}
	return sizes, err
}

func (l sharedAuditLog) Delete(id string) error {
	trail, err := l.read(id)
	if err == nil {
		err = l.store.Delete(trailKey(id))
	}
	if errors.Is(err, fault.NotFound) {
		return nil
	}
	if err == nil {
		l.store.Unpin(trail.Pin)
	}
	return err
}

func (l sharedAuditLog) Trim(inUse func(id string) bool, keep int, maxAge time.Duration) error {
	docs, err := l.store.List(trailsDir)
	unused := make(map[string]time.Time)
	for _, doc := range docs {
		if id := path.Base(doc.Key); !inUse(id) {
			unused[id] = doc.Written
		}
	}
	errs := []error{err}
	for _, id := range surplus(unused, keep, maxAge) {
		errs = append(errs, l.Delete(id))
	}
	return errors.Join(errs...)
}
