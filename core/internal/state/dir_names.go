package state

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A name's file only says where to look. The name is taken if the record that it
// points to has it, so a file that a crash has left behind does no harm.

type nameFile struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

// LockName waits until no other caller is giving a tenant's name to a sandbox.
func (d *Dir) LockName(ctx context.Context, tenant, name string) (unlock func(), err error) {
	lock, err := d.files.Lock(ctx, d.namePath(tenant, name)+lockExt)
	if err != nil {
		return nil, err
	}
	return lock.Remove, nil
}

// SetName points a name at a sandbox. The caller holds the name's lock.
func (d *Dir) SetName(tenant, name, id string) error {
	return d.writeJSON(d.namePath(tenant, name), nameFile{Version: sideFileVersion, ID: id})
}

// Named returns the id that a name was last given to, or "".
func (d *Dir) Named(tenant, name string) (string, error) { return d.readName(d.namePath(tenant, name)) }

// TrimNames removes the names of the sandboxes that are gone.
func (d *Dir) TrimNames() error {
	files, err := d.files.Prefetch(namesDir, sandboxesDir)
	if err != nil {
		return err
	}
	prefetched := &Dir{files: files}
	entries, err := files.List(namesDir)
	errs := []error{err}
	for _, entry := range entries {
		file := path.Join(namesDir, strings.TrimSuffix(entry.Name, lockExt))
		if isTempFile(entry.Name) || prefetched.mayBeTaken(file) {
			continue
		}
		lock, err := d.files.TryLock(file + lockExt)
		if err != nil {
			continue // A sandbox of that name is being created.
		}
		if !d.mayBeTaken(file) {
			errs = append(errs, d.files.Remove(file))
		}
		lock.Remove()
	}
	return errors.Join(errs...)
}

// mayBeTaken reports whether a name's file points at a record, or cannot be read now.
func (d *Dir) mayBeTaken(file string) bool {
	id, err := d.readName(file)
	return err != nil || id != "" && d.HasRecord(id)
}

// readName returns the id in a name's file, or "" if that is missing or damaged.
func (d *Dir) readName(file string) (string, error) {
	var stored nameFile
	err := d.readVersioned(file, "a name", &stored)
	if err == nil && IsSandboxID(stored.ID) {
		return stored.ID, nil
	}
	if errors.Is(err, fault.NotFound) || errors.Is(err, fault.Invalid) {
		return "", nil
	}
	return "", err
}

func (d *Dir) namePath(tenant, name string) string {
	sum := sha256.Sum256([]byte(tenant + ";" + name))
	return path.Join(namesDir, fmt.Sprintf("%x", sum[:16]))
}
