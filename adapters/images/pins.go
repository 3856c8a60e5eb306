package images

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
)

// An image that a sandbox has booted is pinned: the folder pins/ID holds a copy of its
// record, and an empty file for each such sandbox. So a fork, a rollback or a wake finds
// the same image, though its name has been removed or has come to mean another.
const (
	pinsDir      = "pins"
	pinnedRecord = "image.json"
)

// ForSandbox returns the image that a sandbox is to boot, and keeps it until [Store.Unpin].
// That is the one with the Spec's ImageID if it is still kept, and otherwise as in
// [Store.Get]. The fallback is for a Spec that names no image.
func (s Store) ForSandbox(ctx context.Context, spec driver.Spec, fallback string) (*Image, error) {
	done, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	img, err := s.read(filepath.Join(s.pinDir(spec.ImageID), pinnedRecord))
	if err == nil {
		img.Name = cmp.Or(spec.Image, img.Name) // Another name may have pinned it first.
	} else if img, err = s.Get(ctx, cmp.Or(spec.Image, fallback)); err != nil {
		return nil, err
	}
	return img, s.pin(img, spec.ID)
}

func (s Store) pin(img *Image, sandbox string) error {
	dir := s.pinDir(img.ID)
	record := filepath.Join(dir, pinnedRecord)
	if _, err := os.Stat(record); err != nil {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := atomicfile.WriteDurably(record, img.rawRecord, 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, sandbox), nil, 0o600)
}

// Unpin lets go of the images of the sandboxes that no longer exist. [Store.Prune] then
// removes those that have no name either.
func (s Store) Unpin(exists func(sandbox string) bool) error {
	var errs []error
	for _, dir := range s.pinDirs() {
		for _, sandbox := range pinners(dir) {
			if !exists(sandbox) {
				errs = append(errs, os.RemoveAll(filepath.Join(dir, sandbox)))
			}
		}
	}
	return errors.Join(errs...)
}

// prunePins forgets the images that no sandbox has pinned, and returns the others. The
// caller holds the store's lock.
func (s Store) prunePins() (pinned []*Image, err error) {
	for _, dir := range s.pinDirs() {
		if len(pinners(dir)) == 0 {
			err = errors.Join(err, os.RemoveAll(dir))
		} else if img, readErr := s.read(filepath.Join(dir, pinnedRecord)); readErr == nil {
			pinned = append(pinned, img)
		}
	}
	return pinned, err
}

// pinDir is safe for any id. One that is no digest leads to a folder that never exists.
func (s Store) pinDir(id string) string {
	digest, err := v1.NewHash(id)
	if err != nil {
		return s.path(pinsDir, "none")
	}
	return s.path(pinsDir, digest.Hex)
}

func (s Store) pinDirs() (dirs []string) {
	entries, _ := os.ReadDir(s.path(pinsDir)) // The first pin makes the folder.
	for _, entry := range entries {
		dirs = append(dirs, s.path(pinsDir, entry.Name()))
	}
	return dirs
}

// pinners returns the sandboxes that have pinned the image in dir.
func pinners(dir string) (sandboxes []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == "" {
			sandboxes = append(sandboxes, entry.Name())
		}
	}
	return sandboxes
}
