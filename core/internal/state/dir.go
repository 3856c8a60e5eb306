package state

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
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

// The subfolders of a Dir.
const (
	sandboxesDir = "sandboxes"
	endedDir     = "ended"
	namesDir     = "names"
)

// A Dir is the part of the state directory that every backend uses, wherever its
// [Records] are: the locks, and what this machine knows of each sandbox. Replicas have
// one Dir between them, in their store.
type Dir struct {
	files     folder.Folder
	reserve   Reserve
	sweptFile string // Its modification time is that of this machine's last sweep.
}

// OpenDir returns the state directory at home, and makes it if need be.
func OpenDir(home string) (*Dir, error) {
	return NewDir(home, folder.OnDisk(home)), os.MkdirAll(filepath.Join(home, sandboxesDir), 0o700)
}

// NewDir returns a Dir that has its files in a folder.
func NewDir(home string, files folder.Folder) *Dir {
	return &Dir{files: files, reserve: ReserveOf(home), sweptFile: filepath.Join(home, "swept")}
}

// Prefetch returns a Dir in which it is quick to read the records of all the sandboxes.
// They may be as old as this call, so nothing may be removed on their word alone.
func (d *Dir) Prefetch() (*Dir, error) {
	files, err := d.files.Prefetch(sandboxesDir, endedDir)
	if err != nil {
		return nil, err
	}
	return &Dir{files: files, reserve: d.reserve, sweptFile: d.sweptFile}, nil
}

// Lock waits for the lock of a sandbox. The system releases it if the process dies,
// which is how a sweep tells an abandoned create from a slow one.
func (d *Dir) Lock(ctx context.Context, id string) (unlock func(), err error) {
	lock, err := d.files.Lock(ctx, d.path(id, lockExt))
	if err != nil {
		return nil, err
	}
	return func() { d.unlock(id, lock) }, nil
}

// TryLock is Lock, but fails with filelock.ErrBusy instead of waiting.
func (d *Dir) TryLock(id string) (unlock func(), err error) {
	lock, err := d.files.TryLock(d.path(id, lockExt))
	if err != nil {
		return nil, err
	}
	return func() { d.unlock(id, lock) }, nil
}

// unlock releases a sandbox's lock, and removes its file if there is no record.
func (d *Dir) unlock(id string, lock folder.Lock) {
	if d.HasRecord(id) {
		lock.Unlock()
	} else {
		lock.Remove()
	}
}

// IDs returns, sorted, the id of every sandbox of which the directory has anything.
func (d *Dir) IDs() ([]string, error) {
	entries, err := d.files.List(sandboxesDir)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, entry := range entries {
		id, ext, _ := strings.Cut(entry.Name, ".")
		if id != "" && slices.Contains([]string{recordExt, lockExt, backendExt, ownerExt}, "."+ext) {
			ids = append(ids, id)
		}
	}
	return slices.Compact(ids), nil
}

// HasRecord reports whether a sandbox that is past being new has a record here,
// whether or not it can be read.
func (d *Dir) HasRecord(id string) bool { return d.files.Exists(d.path(id, recordExt)) }

// IsKnown reports whether a sandbox has a record here, or is being created.
func (d *Dir) IsKnown(id string) bool {
	return d.HasRecord(id) || d.files.Exists(d.path(id, lockExt)) || d.files.Exists(d.path(id, backendExt))
}

// Record returns the directory's record of a sandbox, or an error of class NotFound.
// It may be that of a new sandbox, or a copy of one that a runtime keeps: see
// [Records] for the current one.
func (d *Dir) Record(id string) (*Record, error) {
	data, err := d.files.Read(d.path(id, recordExt))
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
	name, _ := d.files.Read(d.path(id, backendExt))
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
		return d.files.Write(d.path(r.ID, backendExt), []byte(r.Backend), folder.Plain)
	}
	return d.writeRecord(r)
}

func (d *Dir) writeRecord(r *Record) error {
	data, err := EncodeRecord(r)
	if err != nil {
		return err
	}
	mode := folder.Atomic
	if !r.LastStop.At.IsZero() {
		// A stop has promised that the sandbox survives a power cut, whatever follows it.
		mode = folder.Durable
	}
	return d.reserve.Spend(func() error { return d.files.Write(d.path(r.ID, recordExt), data, mode) })
}

// Persist writes the record of a stopped sandbox, and the files beside it, to the disk.
// The caller holds the lock.
func (d *Dir) Persist(r *Record) error {
	var names []string
	for _, ext := range []string{backendExt, settingsExt, sourcesExt, grantExt} {
		names = append(names, d.path(r.ID, ext))
	}
	names = append(names, sandboxesDir)
	if r.Name != "" {
		names = append(names, d.namePath(r.Tenant, r.Name), namesDir)
	}
	return errors.Join(d.writeRecord(r), d.files.Sync(names...))
}

// HoldOwnership shows other processes that the owner of an ephemeral sandbox lives,
// until release is called or this process dies. The caller holds the sandbox's lock.
func (d *Dir) HoldOwnership(id string) (release func(), err error) {
	lock, err := d.files.TryLock(d.path(id, ownerExt))
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(lock.Remove), nil
}

// HasOwner reports whether a process holds the ownership of a sandbox, or may. The
// caller holds the sandbox's lock.
func (d *Dir) HasOwner(id string) bool {
	release, err := d.HoldOwnership(id)
	if err == nil {
		release()
	}
	return err != nil
}

// Delete removes a sandbox's record and the files beside it, but not the reason for
// its end. The caller holds the lock.
func (d *Dir) Delete(id string) error {
	_ = d.files.Remove(d.path(id, ownerExt)) // On Windows, only an owner that lives can.
	for _, ext := range []string{rollbackExt, settingsExt, sourcesExt, grantExt, backendExt, recordExt} {
		if err := d.files.Remove(d.path(id, ext)); err != nil {
			return err // The record goes last, so a sweep finds what is left.
		}
	}
	return nil
}

// RemoveTempFiles removes what interrupted writes left, once it is older than age.
func (d *Dir) RemoveTempFiles(age time.Duration) {
	entries, _ := d.files.List(sandboxesDir)
	for _, entry := range entries {
		if !isTempFile(entry.Name) {
			continue
		}
		written, err := entry.ModTime()
		if err == nil && time.Since(written) > age {
			_ = d.files.Remove(path.Join(sandboxesDir, entry.Name)) // The next sweep tries again.
		}
	}
}

func isTempFile(name string) bool {
	isTemp, _ := path.Match(atomicfile.TempPattern, name)
	return isTemp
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

func (d *Dir) path(id, ext string) string { return path.Join(sandboxesDir, id+ext) }
