package fleet

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// slots count the sandboxes that run, for all the servers that share a state folder.
// A slot is an empty file, named with the tenant's prefix and the sandbox's id. It is
// locked while its sandbox starts. Sandboxes stop and end without a word, so there may be
// too many slots, and they are checked against the sandboxes before anything is refused.
// Nothing is lost if the folder is.
type slots struct {
	dir    string
	client *core.Client
	bounds *Bounds
}

// A claim is the slot of a sandbox that is starting.
type claim struct {
	lock *filelock.Transient // nil if the disk had no room for the slot
}

// keep leaves the slot to its sandbox.
func (c claim) keep() {
	if c.lock != nil {
		c.lock.Unlock()
	}
}

// cancel frees the slot.
func (c claim) cancel() {
	if c.lock != nil {
		c.lock.Remove()
	}
}

// claims are those of sandboxes that start together.
type claims []claim

func (all claims) cancel() {
	for _, c := range all {
		c.cancel()
	}
}

func (s *slots) path(tenant, id string) string { return filepath.Join(s.dir, prefixOf(tenant)+id) }

// list returns the names of the slots.
func (s *slots) list() []string {
	entries, _ := os.ReadDir(s.dir) // The folder is made with the first slot.
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// lock keeps every other process from adding a slot.
func (s *slots) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, fault.DiskFull(err)
	}
	unlock, err = filelock.Exclusive(ctx, s.dir+".lock")
	return unlock, fault.DiskFull(err)
}

// claim takes a slot for a sandbox that is about to run, if the bounds leave one.
func (s *slots) claim(ctx context.Context, tenant, id string) (claim, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return claim{}, err
	}
	defer unlock()
	s.free(tenant, id) // It may be left from the sandbox's last run.
	if s.checkRoom(tenant) != nil {
		if err := s.recountLocked(ctx); err != nil {
			return claim{}, err
		}
		if err := s.checkRoom(tenant); err != nil {
			return claim{}, err
		}
	}
	lock, err := filelock.LockTransient(ctx, s.path(tenant, id))
	if errors.Is(fault.DiskFull(err), fault.Limit) {
		return claim{}, nil // A sandbox must be able to wake and delete something.
	}
	return claim{lock}, err
}

// transfer gives a claim's slot to a sandbox whose id was not known when it was made.
func (s *slots) transfer(ctx context.Context, c claim, tenant, id string) error {
	unlock, err := s.lock(context.WithoutCancel(ctx))
	if err != nil {
		c.keep() // The next recount puts this right.
		return err
	}
	defer unlock()
	c.cancel()
	return os.WriteFile(s.path(tenant, id), nil, 0o600)
}

// free frees the slot of a sandbox that has ended or is known not to run.
func (s *slots) free(tenant, id string) {
	_ = os.Remove(s.path(tenant, id)) // If one stays, the next recount removes it.
}

func (s *slots) checkRoom(tenant string) error {
	names, prefix := s.list(), prefixOf(tenant)
	theirs := 0
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			theirs++
		}
	}
	switch {
	case over(theirs+1, s.bounds.MaxSandboxesPerKey):
		return fault.Limit.Errorf("this key has its limit of %d sandboxes (limits.sandboxes_per_key): stop or kill one",
			s.bounds.MaxSandboxesPerKey)
	case over(len(names)+1, s.bounds.MaxSandboxes):
		return fault.Limit.Errorf("the server has its limit of %d sandboxes (limits.sandboxes): try again later",
			s.bounds.MaxSandboxes)
	}
	return nil
}

// recount leaves a slot for each sandbox that runs or is starting, and no other.
func (s *slots) recount(ctx context.Context) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return s.recountLocked(ctx)
}

func (s *slots) recountLocked(ctx context.Context) error {
	// The locks are tried before the list is made, so that a sandbox that finishes
	// starting in between is in one or both.
	stale := make(map[string]bool)
	for _, name := range s.list() {
		path := filepath.Join(s.dir, name)
		lock, err := filelock.TryLockTransient(path)
		if err == nil {
			lock.Unlock()
		}
		stale[path] = err == nil
	}
	infos, err := s.client.List(ctx, nil)
	if err != nil {
		return err
	}
	var errs []error
	for _, info := range infos {
		tenant := info.Labels[tenantLabel]
		path := s.path(tenant, info.ID)
		if _, hasSlot := stale[path]; !hasSlot && tenant != "" {
			errs = append(errs, os.WriteFile(path, nil, 0o600))
		}
		delete(stale, path)
	}
	for path, isStale := range stale {
		if isStale {
			_ = os.Remove(path) // A kill may just have removed it.
		}
	}
	return errors.Join(errs...)
}
