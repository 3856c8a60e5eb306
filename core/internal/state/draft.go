package state

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
	"github.com/tiffin-sandbox/tiffin/internal/sparse"
)

// A dirDraft is the directory drafts/X. Its process holds the lock drafts/X.lock, so
// a draft whose lock is free has been abandoned.
type dirDraft struct {
	layers   dirLayers
	location Location
	lock     *filelock.Transient
}

func (d dirLayers) NewDraft() (Draft, error) {
	if err := os.MkdirAll(d.path(draftsLocation), 0o700); err != nil {
		return nil, err
	}
	for {
		draft, err := d.claimDraft(rand.Text())
		if errors.Is(err, filelock.ErrBusy) {
			continue // A sweep took the new lock for an abandoned one.
		}
		if err != nil {
			return nil, err
		}
		if err := os.Mkdir(d.path(draft.location), 0o700); err != nil {
			return nil, errors.Join(err, draft.Close())
		}
		return draft, nil
	}
}

// claimDraft takes the lock of the draft with a name, or fails with filelock.ErrBusy.
func (d dirLayers) claimDraft(name string) (*dirDraft, error) {
	location := draftsLocation.Join(name)
	lock, err := filelock.TryLockTransient(d.path(location) + lockExt)
	if err != nil {
		return nil, err
	}
	return &dirDraft{layers: d, location: location, lock: lock}, nil
}

// Lock uses the lock of a draft with no directory, so that a sweep clears up after it.
func (d dirLayers) Lock(ctx context.Context, name string) (unlock func(), err error) {
	if err := os.MkdirAll(d.path(draftsLocation), 0o700); err != nil {
		return nil, err
	}
	lock, err := filelock.LockTransient(ctx, d.path(draftsLocation.Join(name))+lockExt)
	if err != nil {
		return nil, err
	}
	return lock.Remove, nil
}

func (d dirLayers) RemoveAbandonedDrafts() error {
	entries, err := readDirIfExists(d.path(draftsLocation))
	errs := []error{err}
	for _, entry := range entries {
		draft, err := d.claimDraft(strings.TrimSuffix(entry.Name(), lockExt))
		if err == nil {
			err = draft.Close()
		}
		if !errors.Is(err, filelock.ErrBusy) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (d *dirDraft) Location() Location { return d.location }

func (d *dirDraft) Receive(r io.Reader, limit int64) (control.Layer, error) {
	file, err := os.Create(filepath.Join(d.layers.path(d.location), "incoming"))
	if err != nil {
		return control.Layer{}, err
	}
	defer file.Close()
	// A layer holds the holes of its files as zeros.
	content := sparse.NewWriter(file)
	buffered := bufio.NewWriterSize(content, bufferSize)
	layer, err := copyLayer(buffered, r, limit)
	if err != nil {
		return control.Layer{}, err
	}
	if err := errors.Join(buffered.Flush(), content.Finish(), file.Close()); err != nil {
		return control.Layer{}, err
	}
	stored := d.layers.layerPath(d.location, layer)
	if exists(stored) { // Other locations may share that file.
		return layer, os.Remove(file.Name())
	}
	return layer, os.Rename(file.Name(), stored)
}

func (d *dirDraft) VerifiedPath(layer control.Layer) (string, error) {
	file := d.layers.Files(d.location, layer)[0]
	return file.Path, file.Verify()
}

func (d *dirDraft) Publish(m *Manifest, in Location) error {
	if err := d.writeManifest(m); err != nil {
		return err
	}
	manifestErr := folder.OnDisk(d.layers.path(d.location)).Sync(manifestFile)
	if err := errors.Join(manifestErr, d.layers.Sync(d.location, m.HeldLayers())); err != nil {
		return err
	}
	if err := d.moveTo(in, m); err != nil {
		return err
	}
	return folder.OnDisk(d.layers.root).Sync(string(in))
}

func (d *dirDraft) Replace(m *Manifest, in Location) error {
	// Trying first writes the layers to the disk, so that the name is free only for a moment.
	err := d.Publish(m, in)
	if !errors.Is(err, fault.Exists) {
		return err
	}
	if err := removeSnapshots(d.layers, []Location{in.Join(m.Name)}); err != nil {
		return err
	}
	return d.Publish(m, in)
}

func (d *dirDraft) Cache(m *Manifest, in Location) error {
	if err := errors.Join(d.writeManifest(m), d.layers.Clear(in)); err != nil {
		return err
	}
	return d.moveTo(in, m)
}

// moveTo renames the draft, which holds m, into a location.
func (d *dirDraft) moveTo(in Location, m *Manifest) error {
	if err := os.MkdirAll(d.layers.path(in), 0o700); err != nil {
		return err
	}
	published := in.Join(cmp.Or(m.Name, m.ID))
	if err := os.Rename(d.layers.path(d.location), d.layers.path(published)); err != nil {
		if _, statErr := os.Stat(d.layers.path(published)); statErr == nil {
			return ErrNameTaken(m.Name)
		}
		return err
	}
	m.Location = published
	return nil
}

func (d *dirDraft) writeManifest(m *Manifest) error {
	data, err := encodeManifest(m)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(d.layers.path(d.location), manifestFile), data, 0o600)
}

func (d *dirDraft) Close() error {
	defer d.lock.Remove()
	return d.layers.Clear(d.location)
}
