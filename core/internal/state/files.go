package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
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
func trimFiles(dir, ext string, inUse func(id string) bool, keep int, maxAge time.Duration) error {
	entries, err := readDirIfExists(dir)
	if err != nil {
		return err
	}
	var unused []fs.FileInfo
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), ext)
		if !ok || inUse(id) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			unused = append(unused, info)
		}
	}
	slices.SortFunc(unused, newestFirst)

	var errs []error
	for i, info := range unused {
		if i >= keep || time.Since(info.ModTime()) >= maxAge {
			errs = append(errs, removeIfExists(filepath.Join(dir, info.Name())))
		}
	}
	return errors.Join(errs...)
}

func newestFirst(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) }

// syncFile writes a file's contents to the disk.
func syncFile(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0) // Windows syncs only what is writable.
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func syncIfExists(path string) error {
	err := syncFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// syncDir writes a directory's entries to the disk, on the systems that can.
func syncDir(path string) {
	dir, err := os.Open(path)
	if err != nil {
		return
	}
	_ = dir.Sync()
	_ = dir.Close()
}
