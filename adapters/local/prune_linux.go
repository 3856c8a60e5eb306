package local

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/filelock"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// What Home/local holds beside sandboxes and generated layers.
const (
	unpackedDir = "unpacked" // the layers of OCI images and of snapshots
	volumesDir  = "volumes"
	tempDir     = "tmp"   // what is being made
	trashDir    = "trash" // what is being removed
	lockFile    = "lock"  // shared by those who use unpackedDir or tempDir, exclusive to prune

	// pinsFile, in a sandbox's folder, names the unpacked layers that it has mounted.
	pinsFile = "slabs"
)

func (d *localDriver) path(names ...string) string {
	return filepath.Join(d.host.Home, name, filepath.Join(names...))
}

// blockPrune keeps Prune from taking anything until release is called.
func (d *localDriver) blockPrune(ctx context.Context) (release func(), err error) {
	return filelock.Shared(ctx, d.path(lockFile))
}

// pin keeps Prune from an image's unpacked layers for as long as a sandbox exists.
func (d *localDriver) pin(id string, img *image) error {
	if len(img.unpacked) == 0 {
		return nil
	}
	return os.WriteFile(filepath.Join(d.dir(id), pinsFile), []byte(strings.Join(img.unpacked, "\n")), 0o600)
}

// Prune removes what interrupted work left, and the unpacked layers that belong to no stored
// image, no snapshot and no sandbox.
func (d *localDriver) Prune(ctx context.Context) error {
	errs := []error{d.store().Unpin(d.host.Exists), d.store().Prune(), d.discardUnused()}
	errs = append(errs, jail.EmptyTrash(ctx, d.path(trashDir), func() (jail.Guest, error) { return d.guest(ctx) }))
	return errors.Join(errs...)
}

// discardUnused only renames, since each create from an image waits meanwhile.
// If one is under way, the next prune does the work.
func (d *localDriver) discardUnused() error {
	if unused, err := d.unused(); len(unused) == 0 {
		return err
	}
	unlock, err := filelock.TryExclusive(d.path(lockFile))
	if errors.Is(err, filelock.ErrBusy) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	unused, err := d.unused()
	for _, path := range unused {
		if strings.HasSuffix(path, ".lock") {
			err = errors.Join(err, os.Remove(path))
			continue
		}
		_, discardErr := d.discard(path)
		err = errors.Join(err, discardErr)
	}
	return err
}

func (d *localDriver) unused() ([]string, error) {
	unused, unpacked := d.contents(tempDir), d.contents(unpackedDir)
	if len(unpacked) == 0 {
		return unused, nil
	}
	stored, listErr := d.store().List()
	sandboxes, err := os.ReadDir(d.sandboxes)
	digests, layersErr := d.host.Layers()
	if err := errors.Join(listErr, err, layersErr); err != nil {
		return nil, err
	}
	used := make(map[string]bool)
	for digest := range digests {
		used[d.stackedName(digest)] = true
	}
	for _, img := range stored {
		for _, s := range d.planLayers(img) {
			used[s.name] = true
		}
	}
	for _, sandbox := range sandboxes {
		names, err := os.ReadFile(filepath.Join(d.dir(sandbox.Name()), pinsFile))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		for name := range strings.FieldsSeq(string(names)) {
			used[name] = true
		}
	}
	for _, path := range unpacked {
		if !used[filepath.Base(path)] {
			unused = append(unused, path)
		}
	}
	return unused, nil
}

// discard moves a folder to the trash, so that nobody sees it half removed.
func (d *localDriver) discard(dir string) (moved string, err error) {
	if err := os.MkdirAll(d.path(trashDir), 0o700); err != nil {
		return "", err
	}
	moved = d.path(trashDir, rand.Text())
	return moved, os.Rename(dir, moved)
}

func (d *localDriver) removeAll(ctx context.Context, dir string) error {
	return jail.RemoveAll(ctx, dir, func() (jail.Guest, error) { return d.guest(ctx) })
}

// contents returns the paths in one of the driver's folders, which may be missing.
func (d *localDriver) contents(dir string) (paths []string) {
	entries, _ := os.ReadDir(d.path(dir))
	for _, entry := range entries {
		paths = append(paths, d.path(dir, entry.Name()))
	}
	return paths
}
