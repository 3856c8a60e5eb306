package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// This file measures the space that layers take, and frees it.

func (d dirLayers) MarkUsed(at Location) {
	_ = os.Chtimes(d.path(at), time.Time{}, time.Now()) // At worst, it is trimmed sooner.
}

func (d dirLayers) TrimSaved(glob string, keep int) error {
	names, err := fs.Glob(os.DirFS(d.path(Saved)), glob)
	if err != nil {
		return err
	}
	lastUse := make(map[Location]time.Time)
	for _, name := range names {
		if info, err := os.Stat(d.path(Saved.Join(name))); err == nil {
			lastUse[Saved.Join(name)] = info.ModTime()
		}
	}
	return removeSnapshots(d, surplus(lastUse, keep, forever))
}

// removeSnapshots removes those of the snapshots that nobody else has just removed.
func removeSnapshots(layers Layers, snapshots []Location) error {
	var errs []error
	for _, snapshot := range snapshots {
		if err := layers.Remove(snapshot); !errors.Is(err, fault.NotFound) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (d dirLayers) Sizes() (map[Location]int64, error) {
	sizes := make(map[Location]int64)
	counted := make(map[string][]fs.FileInfo) // by name, which is a layer's digest
	for _, top := range []Location{Saved, sandboxesLocation, Checkouts} {
		entries, err := readDirIfExists(d.path(top))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			location := top.Join(entry.Name())
			// What is being removed meanwhile is skipped.
			_ = filepath.Walk(d.path(location), func(_ string, info fs.FileInfo, err error) error {
				isSame := func(other fs.FileInfo) bool { return os.SameFile(info, other) }
				if err != nil || info.IsDir() || slices.ContainsFunc(counted[info.Name()], isSame) {
					return nil //nolint:nilerr // See above.
				}
				if info.Name() != manifestFile {
					counted[info.Name()] = append(counted[info.Name()], info)
				}
				// Runs of zeros count too. They take no room here, but may once they are unpacked.
				sizes[location] += info.Size()
				return nil
			})
		}
	}
	return sizes, nil
}

func (d dirLayers) Keep(at Location, layers []control.Layer) error {
	wanted := make(map[string]bool)
	for _, layer := range layers {
		wanted[d.layerPath(at, layer)] = true
	}
	entries, err := readDirIfExists(d.path(at))
	errs := []error{err}
	for _, entry := range entries {
		file := filepath.Join(d.path(at), entry.Name())
		if filepath.Ext(file) == layerExt && !wanted[file] {
			errs = append(errs, removeIfExists(file))
		}
	}
	return errors.Join(errs...)
}

func (d dirLayers) TrimCheckouts(prefix string, maxAge time.Duration) error {
	folders, err := readDirIfExists(d.path(Checkouts))
	errs := []error{err}
	for _, folder := range folders {
		info, err := folder.Info()
		if err == nil && strings.HasPrefix(folder.Name(), prefix) && time.Since(info.ModTime()) >= maxAge {
			errs = append(errs, d.Clear(Checkouts.Join(folder.Name())))
		}
	}
	return errors.Join(errs...)
}

func (d dirLayers) Digests() (map[string]bool, error) {
	digests := make(map[string]bool)
	err := filepath.WalkDir(d.root, func(_ string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // It has just been removed.
		}
		if err != nil {
			return err
		}
		if sum, isLayer := strings.CutSuffix(entry.Name(), layerExt); isLayer {
			digests["sha256:"+sum] = true
		}
		return nil
	})
	return digests, err
}
