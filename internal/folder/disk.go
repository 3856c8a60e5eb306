package folder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// OnDisk is the Folder at a path. Only this user can read what it writes.
type OnDisk string

func (d OnDisk) path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

// Read implements Folder.
func (d OnDisk) Read(name string) ([]byte, error) { return os.ReadFile(d.path(name)) }

// Exists implements Folder.
func (d OnDisk) Exists(name string) bool {
	_, err := os.Stat(d.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// List implements Folder.
func (d OnDisk) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(d.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	entries := make([]Entry, len(found))
	for i, entry := range found {
		entries[i] = Entry{Name: entry.Name(), ModTime: func() (time.Time, error) {
			info, err := entry.Info()
			if err != nil {
				return time.Time{}, err
			}
			return info.ModTime(), nil
		}}
	}
	return entries, err
}

// Write implements Folder.
func (d OnDisk) Write(name string, data []byte, mode WriteMode) error {
	return d.inSubfolder(name, func(path string) error {
		switch mode {
		case Atomic:
			return atomicfile.Write(path, data, 0o600)
		case Durable:
			return atomicfile.WriteDurably(path, data, 0o600)
		case Exclusive:
			return writeNew(path, data)
		default:
			return os.WriteFile(path, data, 0o600)
		}
	})
}

func writeNew(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// inSubfolder calls create with a file's path. If the file's subfolder is missing, it makes
// that and calls create again.
func (d OnDisk) inSubfolder(name string, create func(path string) error) error {
	path := d.path(name)
	err := create(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return create(path)
}

// Remove implements Folder.
func (d OnDisk) Remove(name string) error {
	err := os.Remove(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Sync implements Folder.
func (d OnDisk) Sync(names ...string) error {
	var errs []error
	for _, name := range names {
		if err := syncPath(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func syncPath(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		_ = dir.Sync() // Not every system can sync a directory.
		return dir.Close()
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0) // Windows syncs only what is writable.
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Lock implements Folder.
func (d OnDisk) Lock(ctx context.Context, name string) (Lock, error) {
	return d.lock(name, func(path string) (*filelock.Transient, error) { return filelock.LockTransient(ctx, path) })
}

// TryLock implements Folder.
func (d OnDisk) TryLock(name string) (Lock, error) { return d.lock(name, filelock.TryLockTransient) }

func (d OnDisk) lock(name string, take func(path string) (*filelock.Transient, error)) (Lock, error) {
	var lock *filelock.Transient
	err := d.inSubfolder(name, func(path string) (err error) {
		lock, err = take(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return lock, nil
}

// Prefetch implements Folder. A disk is quick as it is.
func (d OnDisk) Prefetch(...string) (Folder, error) { return d, nil }
