package state

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// The extensions of a sandbox's files, which the package's comment describes.
const (
	lockExt     = ".lock"
	backendExt  = ".backend"
	recordExt   = ".json"
	sourcesExt  = ".gateway"
	grantExt    = ".grant"
	rollbackExt = ".rollback"
	settingsExt = ".settings"
	ownerExt    = ".owner"
)

// A Dir is the part of the state directory that every backend uses, wherever its
// [Records] are: the locks, and what this machine knows of each sandbox.
type Dir struct {
	sandboxes string
	ended     string
	names     string
	reserve   Reserve
	sweptFile string // Its modification time is that of the last sweep.
}

// OpenDir returns the state directory at home, and makes it if need be.
func OpenDir(home string) (*Dir, error) {
	d := &Dir{
		sandboxes: filepath.Join(home, "sandboxes"),
		ended:     filepath.Join(home, "ended"),
		names:     filepath.Join(home, "names"),
		reserve:   ReserveOf(home),
		sweptFile: filepath.Join(home, "swept"),
	}
	return d, os.MkdirAll(d.sandboxes, 0o700)
}

// Lock waits for the lock of a sandbox. The system releases it if the process dies,
// which is how a sweep tells an abandoned create from a slow one.
func (d *Dir) Lock(ctx context.Context, id string) (unlock func(), err error) {
	lock, err := filelock.LockTransient(ctx, d.path(id, lockExt))
	if err != nil {
		return nil, err
	}
	return func() { d.unlock(id, lock) }, nil
}

// TryLock is Lock, but fails with filelock.ErrBusy instead of waiting.
func (d *Dir) TryLock(id string) (unlock func(), err error) {
	lock, err := filelock.TryLockTransient(d.path(id, lockExt))
	if err != nil {
		return nil, err
	}
	return func() { d.unlock(id, lock) }, nil
}

// unlock releases a sandbox's lock, and removes its file if there is no record.
func (d *Dir) unlock(id string, lock *filelock.Transient) {
	if d.HasRecord(id) {
		lock.Unlock()
	} else {
		lock.Remove()
	}
}

// IDs returns, sorted, the id of every sandbox of which the directory has anything.
func (d *Dir) IDs() ([]string, error) {
	entries, err := os.ReadDir(d.sandboxes)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, entry := range entries {
		id, ext, _ := strings.Cut(entry.Name(), ".")
		if id != "" && slices.Contains([]string{recordExt, lockExt, backendExt, ownerExt}, "."+ext) {
			ids = append(ids, id)
		}
	}
	return slices.Compact(ids), nil
}

// HasRecord reports whether a sandbox that is past being new has a record here,
// whether or not it can be read.
func (d *Dir) HasRecord(id string) bool { return exists(d.path(id, recordExt)) }

// IsKnown reports whether a sandbox has a record here, or someone holds its lock.
func (d *Dir) IsKnown(id string) bool { return d.HasRecord(id) || exists(d.path(id, lockExt)) }

// Record returns the directory's record of a sandbox, or an error of class NotFound.
// It may be that of a new sandbox, or a copy of one that a runtime keeps: see
// [Records] for the current one.
func (d *Dir) Record(id string) (*Record, error) {
	data, err := os.ReadFile(d.path(id, recordExt))
	if errors.Is(err, fs.ErrNotExist) {
		backend := d.BackendOf(id)
		if backend == "" {
			return nil, fault.NotFound
		}
		return &Record{ID: id, Backend: backend, Phase: Creating, Reason: Reason{Code: ReasonNew}}, nil
	}
	if err != nil {
		return nil, err
	}
	r, err := DecodeRecord(data)
	if err != nil {
		return nil, err
	}
	r.ID = id
	d.addLocalState(r)
	return r, nil
}

// BackendOf returns the backend on which this directory's clients created a sandbox,
// or "" if that is not known. It works even if the record is damaged.
func (d *Dir) BackendOf(id string) string {
	name, _ := os.ReadFile(d.path(id, backendExt))
	return string(name)
}

// addLocalState adds to a decoded record what is stored beside it.
func (d *Dir) addLocalState(r *Record) {
	r.hasRollback = d.HasRollback(r.ID)
	if reason, ended := d.EndReason(r.ID); ended {
		r.Phase, r.Reason = Ended, reason
	}
}

// BeginBoot stores that a sandbox is Creating, before its driver makes anything, so
// that a sweep knows where to look if this process dies. The caller holds the lock.
func (d *Dir) BeginBoot(r *Record) error {
	r.inRuntime = nil // The new machine will start with no record.
	if r.Phase == Stopped {
		return nil // It stays so until the machine is whole.
	}
	if r.IsNew() {
		// The rest is not known yet. A file of its own also spares the whole record a
		// rename over an existing file, which makes ext4 write it to the disk at once.
		return os.WriteFile(d.path(r.ID, backendExt), []byte(r.Backend), 0o600)
	}
	return d.writeRecord(r)
}

func (d *Dir) writeRecord(r *Record) error {
	data, err := EncodeRecord(r)
	if err != nil {
		return err
	}
	write := atomicfile.Write
	if !r.LastStop.At.IsZero() {
		// A stop has promised that the sandbox survives a power cut, whatever follows it.
		write = atomicfile.WriteDurably
	}
	return d.reserve.Spend(func() error { return write(d.path(r.ID, recordExt), data, 0o600) })
}

// Persist writes the record of a stopped sandbox, and the files beside it, to the disk.
// The caller holds the lock.
func (d *Dir) Persist(r *Record) error {
	errs := []error{d.writeRecord(r)}
	for _, ext := range []string{backendExt, settingsExt, sourcesExt, grantExt} {
		errs = append(errs, syncIfExists(d.path(r.ID, ext)))
	}
	syncDir(d.sandboxes)
	if r.Name != "" {
		errs = append(errs, syncIfExists(d.namePath(r.Tenant, r.Name)))
		syncDir(d.names)
	}
	return errors.Join(errs...)
}

// HoldOwnership shows other processes that the owner of an ephemeral sandbox lives,
// until release is called or this process dies. The caller holds the sandbox's lock.
func (d *Dir) HoldOwnership(id string) (release func(), err error) {
	lock, err := filelock.TryLockTransient(d.path(id, ownerExt))
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(lock.Remove), nil
}

// HasOwner reports whether a process holds the ownership of a sandbox, or may. The
// caller holds the sandbox's lock.
func (d *Dir) HasOwner(id string) bool {
	if !exists(d.path(id, ownerExt)) {
		return false
	}
	release, err := d.HoldOwnership(id)
	if err == nil {
		release()
	}
	return err != nil
}

// Delete removes a sandbox's record and the files beside it, but not the reason for
// its end. The caller holds the lock.
func (d *Dir) Delete(id string) error {
	_ = os.Remove(d.path(id, ownerExt)) // On Windows, only an owner that lives can.
	var errs []error
	for _, ext := range []string{rollbackExt, settingsExt, sourcesExt, grantExt, backendExt, recordExt} {
		errs = append(errs, removeIfExists(d.path(id, ext)))
	}
	return errors.Join(errs...)
}

// RemoveTempFiles removes what interrupted writes left, once it is older than age.
func (d *Dir) RemoveTempFiles(age time.Duration) {
	names, _ := fs.Glob(os.DirFS(d.sandboxes), atomicfile.TempPattern)
	for _, name := range names {
		path := filepath.Join(d.sandboxes, name)
		info, err := os.Stat(path)
		if err == nil && time.Since(info.ModTime()) > age {
			_ = os.Remove(path) // The next sweep tries again.
		}
	}
}

// SweepDue reports that it is the caller's turn to sweep. That is true about once in
// each interval, among all the processes that share the directory.
func (d *Dir) SweepDue(interval time.Duration) bool {
	info, err := os.Stat(d.sweptFile)
	if err == nil && time.Since(info.ModTime()).Abs() < interval {
		return false
	}
	_ = os.WriteFile(d.sweptFile, nil, 0o600) // A full disk is all the more reason to sweep.
	return true
}

func (d *Dir) path(id, ext string) string { return filepath.Join(d.sandboxes, id+ext) }
