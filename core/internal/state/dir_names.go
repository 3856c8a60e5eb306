package state

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// A name's file only says where to look. The name is taken if the record that it
// points to has it, so a file that a crash has left behind does no harm.

type nameFile struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

// LockName waits until no other caller is giving a tenant's name to a sandbox.
func (d *Dir) LockName(ctx context.Context, tenant, name string) (unlock func(), err error) {
	if err := os.MkdirAll(d.names, 0o700); err != nil {
		return nil, err
	}
	lock, err := filelock.LockTransient(ctx, d.namePath(tenant, name)+lockExt)
	if err != nil {
		return nil, err
	}
	return lock.Remove, nil
}

// SetName points a name at a sandbox. The caller holds the name's lock.
func (d *Dir) SetName(tenant, name, id string) error {
	return writeJSON(d.namePath(tenant, name), nameFile{Version: sideFileVersion, ID: id})
}

// Named returns the id that a name was last given to, or "".
func (d *Dir) Named(tenant, name string) string { return readName(d.namePath(tenant, name)) }

// TrimNames removes the names of the sandboxes that are gone.
func (d *Dir) TrimNames() error {
	entries, err := readDirIfExists(d.names)
	errs := []error{err}
	for _, entry := range entries {
		path := filepath.Join(d.names, strings.TrimSuffix(entry.Name(), lockExt))
		isTemp, _ := filepath.Match(atomicfile.TempPattern, entry.Name())
		if isTemp || d.HasRecord(readName(path)) {
			continue
		}
		lock, err := filelock.TryLockTransient(path + lockExt)
		if err != nil {
			continue // A sandbox of that name is being created.
		}
		if !d.HasRecord(readName(path)) {
			errs = append(errs, removeIfExists(path))
		}
		lock.Remove()
	}
	return errors.Join(errs...)
}

func readName(path string) string {
	var file nameFile
	if readVersioned(path, "a name", &file) != nil || !IsSandboxID(file.ID) {
		return ""
	}
	return file.ID
}

func (d *Dir) namePath(tenant, name string) string {
	sum := sha256.Sum256([]byte(tenant + ";" + name))
	return filepath.Join(d.names, fmt.Sprintf("%x", sum[:16]))
}
