package state

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/folder"
)

// exists reports whether there is a file at path, or might be.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func removeIfExists(path string) error {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// readDirIfExists is os.ReadDir for a directory that is made on first use.
func readDirIfExists(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// trimFiles removes the files in dir that are named by a sandbox's id and ext. It
// spares those in use, and the newest keep of the others if they are within maxAge.
func trimFiles(files folder.Folder, dir, ext string, inUse func(id string) bool, keep int, maxAge time.Duration) error {
	entries, err := files.List(dir)
	if err != nil {
		return err
	}
	unused := make(map[string]time.Time)
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name, ext)
		if !ok || inUse(id) {
			continue
		}
		if written, err := entry.ModTime(); err == nil {
			unused[entry.Name] = written
		}
	}
	var errs []error
	for _, name := range surplus(unused, keep, maxAge) {
		errs = append(errs, files.Remove(path.Join(dir, name)))
	}
	return errors.Join(errs...)
}

// forever is an age that nothing reaches.
const forever time.Duration = math.MaxInt64

// surplus takes when each of some things was last used. It returns all of them but the
// newest keep of those that were used within maxAge.
func surplus[T comparable](lastUse map[T]time.Time, keep int, maxAge time.Duration) []T {
	newestFirst := slices.SortedFunc(maps.Keys(lastUse), func(a, b T) int { return lastUse[b].Compare(lastUse[a]) })
	for i, thing := range newestFirst {
		if i >= keep || time.Since(lastUse[thing]) >= maxAge {
			return newestFirst[i:]
		}
	}
	return nil
}
