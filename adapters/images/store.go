package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// A Store is the images in a state folder. It holds nothing open, and its methods
// may be called concurrently.
type Store struct {
	// Home is Tiffin's state folder.
	Home string
	// Arch is the architecture whose images are wanted, as GOARCH spells it. The
	// default is this machine's. The system is always Linux.
	Arch string
	// Progress, if not nil, is told how each pull or load is going.
	Progress func(driver.Progress)
}

// Get returns the image that ref names, and first fetches it if it is not stored.
// A ref is a registry's, such as "python:3.13-slim", or "archive:" and the path of
// a file that [Store.Load] would take, which is read again whenever it changes.
func (s Store) Get(ctx context.Context, ref string) (*Image, error) {
	return s.get(ctx, ref, false)
}

// Pull is Get, but asks the registry even for an image that is stored. It
// fetches only the layers that are new.
func (s Store) Pull(ctx context.Context, ref string) (*Image, error) {
	return s.get(ctx, ref, true)
}

func (s Store) get(ctx context.Context, text string, refresh bool) (*Image, error) {
	ref, err := parseReference(text)
	if err != nil {
		return nil, err
	}
	if !refresh {
		img, err := s.current(ref)
		if img != nil || err != nil {
			return img, err
		}
	}
	img, err := s.fetch(ctx, ref, refresh)
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", ref.name, cmp.Or(context.Cause(ctx), err))
	}
	return img, nil
}

// current returns the stored image, or nil if it has to be fetched.
func (s Store) current(ref reference) (*Image, error) {
	img, err := s.read(s.recordPath(ref.name, s.arch()))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errDamaged):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("image %s: %w", ref.name, err)
	}
	if stamp := ref.stamp(); stamp != "" && stamp != img.stamp {
		return nil, nil
	}
	return img, nil
}

// fetch stores an image. Of those who want it at once, one does the work.
func (s Store) fetch(ctx context.Context, ref reference, refresh bool) (*Image, error) {
	done, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	unlock, err := filelock.Exclusive(ctx, s.path(tempDir, key(ref.name, s.arch())+".lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if img, _ := s.current(ref); img != nil && !refresh {
		return img, nil
	}
	if ref.archive != "" {
		return s.loadOne(ctx, ref)
	}
	return s.pull(ctx, ref)
}

// begin keeps a clean-up away until done is called.
func (s Store) begin(ctx context.Context) (done func(), err error) {
	for _, dir := range []string{namesDir, layersDir, tempDir} {
		if err := os.MkdirAll(s.path(dir), 0o700); err != nil {
			return nil, err
		}
	}
	return filelock.Shared(ctx, s.path(lockFile))
}

// Lookup returns the stored image that ref names, and never fetches one. If there
// is none, the error is of class ErrNotFound.
func (s Store) Lookup(ref string) (*Image, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return nil, err
	}
	img, err := s.read(s.recordPath(parsed.name, s.arch()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotStored(parsed.name)
	}
	return img, err
}

// List returns the stored images of every architecture, by name.
func (s Store) List() ([]*Image, error) {
	paths, err := s.recordPaths()
	list := []*Image{}
	for _, path := range paths {
		switch img, err := s.read(path); {
		case err == nil:
			list = append(list, img)
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errDamaged):
			return nil, err
		}
	}
	slices.SortFunc(list, func(a, b *Image) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Arch, b.Arch))
	})
	return list, err
}

// Remove removes the image that ref names, and the layers that no other image or
// sandbox has. One that is not stored is of class ErrNotFound.
func (s Store) Remove(ref string) error {
	parsed, err := parseReference(ref)
	if err != nil {
		return err
	}
	switch err := os.Remove(s.recordPath(parsed.name, s.arch())); {
	case errors.Is(err, fs.ErrNotExist):
		return errNotStored(parsed.name)
	case err != nil:
		return err
	}
	return s.Prune()
}

// Prune removes what interrupted pulls left, and the layers that no image or sandbox has.
// While a pull is under way it does nothing.
func (s Store) Prune() error {
	unlock, err := filelock.TryExclusive(s.path(lockFile))
	if errors.Is(err, filelock.ErrBusy) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()

	list, err := s.List()
	if err != nil {
		return err
	}
	pinned, err := s.prunePins()
	if err != nil {
		return err
	}
	used := make(map[string]bool)
	for _, img := range list {
		used[s.recordPath(img.Name, img.Arch)] = true
	}
	for _, img := range slices.Concat(list, pinned) {
		for _, layer := range img.Layers {
			used[layer.Path] = true
		}
	}
	var errs []error
	for _, dir := range []string{namesDir, layersDir, tempDir} {
		// A directory that is missing needs no cleaning.
		entries, _ := os.ReadDir(s.path(dir))
		for _, entry := range entries {
			if path := s.path(dir, entry.Name()); !used[path] {
				errs = append(errs, os.Remove(path))
			}
		}
	}
	return errors.Join(errs...)
}

func (s Store) recordPaths() (paths []string, err error) {
	entries, err := os.ReadDir(s.path(namesDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".json") {
			paths = append(paths, s.path(namesDir, entry.Name()))
		}
	}
	return paths, err
}

func (s Store) arch() string { return cmp.Or(s.Arch, runtime.GOARCH) }

func (s Store) path(names ...string) string {
	return filepath.Join(s.Home, "images", filepath.Join(names...))
}

func errNotStored(name string) error {
	return fault.NotFound.Errorf("the image %s is not stored (`tiffin image ls` lists those that are)", name)
}
