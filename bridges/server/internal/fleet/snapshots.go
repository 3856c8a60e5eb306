package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/cachename"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
)

// A tenant's snapshot always has a real name, which says whose it is. One of these
// follows the tenant's prefix.
const (
	named   = "n."
	unnamed = "u."
)

// CreateSnapshot saves a sandbox's files. The name may be empty.
func (t *Tenant) CreateSnapshot(ctx context.Context, id string, opts core.SnapshotOptions) (core.Snapshot, error) {
	sb, err := t.Use(ctx, id)
	if err != nil {
		return core.Snapshot{}, err
	}
	return t.save(ctx, opts.Name, opts.Replace, func(stored string) (core.Snapshot, error) {
		opts.Name = stored
		return sb.Snapshot(ctx, opts)
	})
}

// save calls take with the real name of a snapshot, if the tenant may have one more. With
// replace, one that has the name already does not count.
func (t *Tenant) save(
	ctx context.Context, name string, replace bool, take func(stored string) (core.Snapshot, error),
) (core.Snapshot, error) {
	// Counted before the list is read, so that each other call is in one or both.
	pending, done, err := t.beginSave()
	if err != nil {
		return core.Snapshot{}, fault.DiskFull(err)
	}
	defer done()
	have, err := t.Snapshots(ctx)
	if err != nil {
		return core.Snapshot{}, err
	}
	if replace && name != "" {
		have = slices.DeleteFunc(have, func(s core.Snapshot) bool { return s.Name == name })
	}
	if err := t.makeRoom(ctx, have, pending); err != nil {
		return core.Snapshot{}, err
	}
	snapshot, err := take(t.storedName(name))
	snapshot.Name = name
	return snapshot, t.reword(err)
}

// makeRoom fails unless the tenant may have its snapshots and the pending ones. The steps that
// a client has built are only a cache, so the oldest of those go first.
func (t *Tenant) makeRoom(ctx context.Context, have []core.Snapshot, pending int) error {
	limit, count := t.fleet.bounds.MaxSnapshots, len(have)+pending
	for _, snapshot := range have {
		if !over(count, limit) || !cachename.Matches(snapshot.Name) {
			continue
		}
		if err := t.fleet.client.RemoveSnapshot(ctx, snapshot.ID); err != nil && !isGone(err) {
			return err
		}
		count--
	}
	if over(count, limit) {
		return fault.Limit.Errorf("this key has its limit of %d snapshots (limits.snapshots_per_key): remove one", limit)
	}
	return nil
}

// storedName returns the real name of a new snapshot, whose own name may be empty.
func (t *Tenant) storedName(name string) string {
	if name == "" {
		return t.prefix + unnamed + strings.ToLower(rand.Text())
	}
	return t.prefix + named + name
}

// beginSave counts a snapshot as being taken until done is called. It returns how many of the
// tenant's are, on every server. Each has a file that its server keeps locked.
func (t *Tenant) beginSave() (pending int, done func(), err error) {
	const savingDir = "server/saving"
	if t.fleet.bounds.MaxSnapshots == 0 {
		return 0, func() {}, nil
	}
	files := t.fleet.files
	own := claim{files: files, path: path.Join(savingDir, t.prefix+rand.Text())}
	if own.lock, err = files.TryLock(own.path); errors.Is(err, filelock.ErrBusy) {
		return t.beginSave() // Another call took the new file for an abandoned one.
	}
	if err == nil {
		err = files.Write(own.path, nil, folder.Plain)
	}
	entries, listErr := files.List(savingDir)
	if err := cmp.Or(err, listErr); err != nil {
		own.cancel()
		return 0, nil, err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name, t.prefix) {
			continue
		}
		other := claim{files: files, path: path.Join(savingDir, entry.Name)}
		if other.lock, err = files.TryLock(other.path); err != nil {
			pending++
			continue
		}
		other.cancel() // Its server has died.
	}
	return pending, own.cancel, nil
}

// Snapshots lists the tenant's snapshots, oldest first.
func (t *Tenant) Snapshots(ctx context.Context) ([]core.Snapshot, error) {
	all, err := t.fleet.client.Snapshots(ctx)
	var own []core.Snapshot
	for _, snapshot := range all {
		if snapshot, ok := t.ownSnapshot(snapshot); ok {
			own = append(own, snapshot)
		}
	}
	return own, err
}

// RemoveSnapshot removes a snapshot by its id or name.
func (t *Tenant) RemoveSnapshot(ctx context.Context, ref string) error {
	snapshot, err := t.Snapshot(ctx, ref)
	if err != nil {
		return err
	}
	return t.fleet.client.RemoveSnapshot(ctx, snapshot.ID)
}

// Rollback puts a sandbox back to one of its checkpoints, or to a snapshot.
func (t *Tenant) Rollback(ctx context.Context, id, ref string) error {
	sb, err := t.Use(ctx, id)
	if err != nil {
		return err
	}
	checkpoints, err := sb.Checkpoints(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(checkpoints, func(c core.Snapshot) bool { return c.ID == ref }) {
		snapshot, err := t.Snapshot(ctx, ref)
		if err != nil {
			return err
		}
		ref = snapshot.ID
	}
	return t.reword(sb.Rollback(ctx, ref))
}

// Snapshot finds one of the tenant's snapshots by its id or name.
func (t *Tenant) Snapshot(ctx context.Context, ref string) (core.Snapshot, error) {
	for _, stored := range []string{t.prefix + named + ref, ref} {
		found, err := t.fleet.client.Snapshot(ctx, stored)
		if errors.Is(err, core.ErrUnavailable) {
			return core.Snapshot{}, err
		}
		if found, isOwn := t.ownSnapshot(found); err == nil && isOwn {
			return found, nil
		}
	}
	return core.Snapshot{}, cmp.Or(ctx.Err(), errNoSnapshot(ref))
}

func (t *Tenant) ownSnapshot(snapshot core.Snapshot) (core.Snapshot, bool) {
	rest, own := strings.CutPrefix(snapshot.Name, t.prefix)
	snapshot.Name = ""
	if strings.HasPrefix(rest, named) {
		snapshot.Name = rest[len(named):]
	}
	return snapshot, own
}

func errNoSnapshot(ref string) error { return fault.NotFound.Errorf("there is no snapshot %.80q", ref) }

// reword puts the tenant's own names in an error.
func (t *Tenant) reword(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fault.FromCode(fault.Code(err), strings.NewReplacer(t.prefix+named, "", t.prefix, "").Replace(err.Error()))
}
