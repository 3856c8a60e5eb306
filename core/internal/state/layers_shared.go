package state

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

const (
	locationsDir = "snapshots"
	// holdingVersion is the format of a holding.
	holdingVersion = 1
)

// sharedLayers keeps layers as blobs in a store that replicas share, and each Location as a
// document there. Drafts, checkouts and each sandbox's latest capture stay on this machine,
// since to lose them costs only time.
type sharedLayers struct {
	dirLayers
	store shared.Store
}

// NewSharedLayers returns the layers in a store. Work in progress goes beneath home.
func NewSharedLayers(home string, store shared.Store) Layers {
	return &sharedLayers{dirLayers: newDirLayers(home), store: store}
}

// isLocal reports whether a location stays on this machine even if there is a store.
func (l Location) isLocal() bool {
	parts := strings.Split(string(l), "/")
	isCapture := len(parts) > 2 && l.isWithin(CaptureLocation(parts[1]))
	return isCapture || l.isWithin(Checkouts) || l.isWithin(draftsLocation)
}

// isWithin reports whether a location is another, or is beneath it.
func (l Location) isWithin(outer Location) bool {
	return strings.HasPrefix(string(l)+"/", string(outer)+"/")
}

func (l Location) key() string { return path.Join(locationsDir, string(l)) }

// A holding is the document of a location.
type holding struct {
	Version int             `json:"version"`
	Layers  []control.Layer `json:"layers"`
	// Pin keeps the layers in the store.
	Pin string `json:"pin"`
	// Manifest is set if the location is a snapshot's.
	Manifest json.RawMessage `json:"manifest,omitempty"`

	location Location
	doc      shared.Document
}

// parseHolding parses a location's document. One that does not exist holds nothing.
func parseHolding(doc shared.Document) holding {
	held := holding{location: Location(strings.TrimPrefix(doc.Key, locationsDir+"/")), doc: doc}
	_ = json.Unmarshal(doc.Data, &held) // One that is damaged can still be listed and removed.
	return held
}

// manifest returns that of a snapshot's holding.
func (h holding) manifest() (*Manifest, error) {
	if h.Version > holdingVersion {
		return nil, errLaterFormat(string(h.location), h.Version, holdingVersion)
	}
	return parseManifest(h.location, h.Manifest)
}

// holdings returns those beneath a location, at any depth.
func (s *sharedLayers) holdings(in Location) ([]holding, error) {
	docs, err := s.store.List(in.key())
	all := make([]holding, len(docs))
	for i, doc := range docs {
		all[i] = parseHolding(doc)
	}
	return all, err
}

func (s *sharedLayers) Find(in Location, ref string) (*Manifest, error) {
	if in.isLocal() {
		return s.dirLayers.Find(in, ref)
	}
	return findSnapshot(s, in, ref, func(snapshot Location) (*Manifest, error) {
		doc, err := s.store.Get(snapshot.key())
		if err != nil {
			return nil, err
		}
		return parseHolding(doc).manifest()
	})
}

func (s *sharedLayers) List(in Location) ([]*Manifest, error) {
	if in.isLocal() {
		return s.dirLayers.List(in)
	}
	holdings, err := s.holdings(in)
	errs := []error{err}
	var all []*Manifest
	for _, held := range holdings {
		if path.Dir(string(held.location)) != string(in) {
			continue
		}
		m, err := held.manifest()
		if err == nil {
			all = append(all, m)
		}
		errs = append(errs, err)
	}
	slices.SortFunc(all, oldestFirst)
	return all, errors.Join(errs...)
}

func (s *sharedLayers) Share(layers []control.Layer, from, to Location) error {
	switch {
	case !to.isLocal():
		return s.changeHolding(to, from, func(held []control.Layer) []control.Layer {
			return distinct(slices.Concat(held, layers))
		})
	case !from.isLocal():
		return nil // The store has them, and they are read from there.
	case from.isWithin(draftsLocation):
		// A draft has files only for the layers that did not come from the store.
		layers = slices.DeleteFunc(slices.Clone(layers), func(layer control.Layer) bool {
			return !exists(s.layerPath(from, layer))
		})
	}
	return s.dirLayers.Share(layers, from, to)
}

func (s *sharedLayers) Keep(at Location, layers []control.Layer) error {
	if at.isLocal() {
		return s.dirLayers.Keep(at, layers)
	}
	return s.changeHolding(at, at, func(held []control.Layer) []control.Layer {
		return slices.DeleteFunc(held, func(layer control.Layer) bool { return !slices.Contains(layers, layer) })
	})
}

// changeHolding changes which layers a location holds. It uploads new ones from another.
func (s *sharedLayers) changeHolding(at, from Location, change func([]control.Layer) []control.Layer) error {
	for {
		doc, err := shared.GetOrNew(s.store, at.key())
		if err != nil {
			return err
		}
		held := parseHolding(doc)
		layers := change(slices.Clone(held.Layers))
		if slices.Equal(layers, held.Layers) {
			return nil
		}
		held.Layers = layers
		if err := s.write(held, from); !errors.Is(err, shared.ErrConflict) {
			return err
		}
	}
}

// write pins a holding's layers, which it uploads from a location if need be, and stores it.
// If its document has changed meanwhile, the error is shared.ErrConflict.
func (s *sharedLayers) write(held holding, from Location) (err error) {
	var blobs []shared.Blob
	for _, file := range s.Files(from, held.Layers...) {
		blobs = append(blobs, shared.Blob{Digest: file.Digest, Size: file.Size, Open: file.Open})
	}
	oldPin := held.Pin
	held.Version = holdingVersion
	if held.Pin, err = s.store.Pin(blobs); err != nil {
		return err
	}
	if held.doc.Data, err = json.Marshal(held); err != nil {
		return err
	}
	_, err = swapPinned(s.store, held.doc, oldPin, held.Pin)
	return err
}

// newHolding returns the holding, which does not exist yet, of a snapshot in a location.
func newHolding(m *Manifest, in Location) holding {
	return parseHolding(shared.Document{Key: in.Join(cmp.Or(m.Name, m.ID)).key()})
}

// publish makes a holding that of a snapshot, whose layers a location holds.
func (s *sharedLayers) publish(m *Manifest, from Location, held holding) (err error) {
	held.Layers = distinct(m.HeldLayers())
	if held.Manifest, err = encodeManifest(m); err != nil {
		return err
	}
	err = s.write(held, from)
	if errors.Is(err, shared.ErrConflict) {
		return ErrNameTaken(m.Name)
	}
	if err == nil {
		m.Location = held.location
	}
	return err
}

// distinct returns layers without the repeats.
func distinct(layers []control.Layer) []control.Layer {
	var kept []control.Layer
	for _, layer := range layers {
		if !slices.Contains(kept, layer) {
			kept = append(kept, layer)
		}
	}
	return kept
}

func (s *sharedLayers) Save(m *Manifest) error {
	saved := *m
	if err := s.publish(&saved, m.Location, newHolding(m, Saved)); err != nil {
		return err
	}
	return s.Remove(m.Location)
}

func (s *sharedLayers) Remove(snapshot Location) error {
	doc, err := s.store.Get(snapshot.key())
	if err != nil {
		return err
	}
	return s.release(parseHolding(doc))
}

// release removes a holding, and then lets go of its layers.
func (s *sharedLayers) release(held holding) error {
	if err := s.store.Delete(held.doc.Key); err != nil {
		return err
	}
	s.store.Unpin(held.Pin)
	return nil
}

func (s *sharedLayers) Clear(in Location) error {
	localErr := s.dirLayers.Clear(in)
	if in.isLocal() {
		return localErr
	}
	holdings, err := s.holdings(in)
	errs := []error{localErr, err}
	for _, held := range holdings {
		errs = append(errs, s.release(held))
	}
	errs = append(errs, s.Remove(in))
	isGone := func(err error) bool { return errors.Is(err, fault.NotFound) }
	return errors.Join(slices.DeleteFunc(errs, isGone)...)
}

// Sync has nothing to do, since what the store has taken is durable.
func (s *sharedLayers) Sync(Location, []control.Layer) error { return nil }

func (s *sharedLayers) Lock(ctx context.Context, name string) (unlock func(), err error) {
	return shared.Lock(ctx, s.store, name)
}

func (s *sharedLayers) MarkUsed(at Location) {
	if at.isLocal() {
		s.dirLayers.MarkUsed(at)
		return
	}
	// A write with no change notes the time. If it fails, the location is trimmed sooner.
	const precision = time.Second
	if doc, err := s.store.Get(at.key()); err == nil && time.Since(doc.Written) > precision {
		_, _ = s.store.Swap(doc)
	}
}
