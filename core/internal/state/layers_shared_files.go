package state

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

// This file moves the contents of shared layers to and from the store.

func (s *sharedLayers) Files(at Location, layers ...control.Layer) []driver.Layer {
	files := s.dirLayers.Files(at, layers...)
	for i := range files {
		files[i].Source = s
	}
	return files
}

// OpenLayer implements driver.LayerSource.
func (s *sharedLayers) OpenLayer(digest string) (io.ReadCloser, error) {
	blob, err := s.store.OpenBlob(digest)
	if errors.Is(err, fault.NotFound) {
		return nil, fault.NotFound.Errorf("the layer %.19s is no longer in the registry", digest)
	}
	return blob, err
}

// Open downloads a layer that has no file to a draft, which goes when the reader is closed.
func (s *sharedLayers) Open(at Location, layer control.Layer) (LayerReader, error) {
	if exists(s.layerPath(at, layer)) {
		return s.dirLayers.Open(at, layer)
	}
	draft, err := s.dirLayers.NewDraft()
	if err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(s.path(draft.Location()), "download"))
	if err != nil {
		return nil, errors.Join(err, draft.Close())
	}
	downloaded := downloadedLayer{File: file, draft: draft}
	err = s.Files(at, layer)[0].CopyTo(file)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, downloaded.Close())
	}
	return downloaded, nil
}

type downloadedLayer struct {
	*os.File
	draft Draft
}

func (d downloadedLayer) Close() error { return errors.Join(d.File.Close(), d.draft.Close()) }

// A sharedDraft is a draft on this machine that is published to the store.
type sharedDraft struct {
	Draft
	layers *sharedLayers
}

func (s *sharedLayers) NewDraft() (Draft, error) {
	draft, err := s.dirLayers.NewDraft()
	if err != nil {
		return nil, err
	}
	return sharedDraft{Draft: draft, layers: s}, nil
}

// VerifiedPath downloads a layer that the draft holds only in the store.
func (d sharedDraft) VerifiedPath(layer control.Layer) (string, error) {
	file := d.layers.Files(d.Location(), layer)[0]
	if exists(file.Path) {
		return file.Path, file.Verify()
	}
	content, err := file.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	received, err := d.Receive(content, layer.Size)
	if err == nil && received != layer {
		err = fault.Invalid.Errorf("the layer %.19s is damaged", layer.Digest)
	}
	return file.Path, err
}

func (d sharedDraft) Publish(m *Manifest, in Location) error {
	return d.layers.publish(m, d.Location(), newHolding(m, in))
}

// Replace takes one step, so a failure leaves the old snapshot as it was.
func (d sharedDraft) Replace(m *Manifest, in Location) error {
	old, err := shared.GetOrNew(d.layers.store, newHolding(m, in).doc.Key)
	if err != nil {
		return err
	}
	return d.layers.publish(m, d.Location(), parseHolding(old))
}
