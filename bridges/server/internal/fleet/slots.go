package fleet

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
)

const slotsDir = "server/running"

// slots count the sandboxes that run, for all the servers that share their state.
// A slot is an empty file, named with the tenant's prefix and the sandbox's id. It is
// locked while its sandbox starts. Sandboxes stop and end without a word, so there may be
// too many slots, and they are checked against the sandboxes before anything is refused.
// Nothing is lost if the folder is.
type slots struct {
	files  folder.Folder
	client *core.Client
	bounds *Bounds
}

// A claim is the slot of a sandbox that is starting.
type claim struct {
	files folder.Folder
	path  string
	lock  folder.Lock // nil if the disk had no room for the slot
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
		_ = c.files.Remove(c.path) // If it stays, the next recount removes it.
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

func slotName(tenant, id string) string { return prefixOf(tenant) + id }

// list returns the names of the slots.
func (s *slots) list() ([]string, error) {
	entries, err := s.files.List(slotsDir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name
	}
	return names, err
}

// lock keeps every other server from adding a slot.
func (s *slots) lock(ctx context.Context) (unlock func(), err error) {
	lock, err := s.files.Lock(ctx, slotsDir+".lock")
	if err != nil {
		return nil, fault.DiskFull(err)
	}
	return lock.Unlock, nil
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
	c := claim{files: s.files, path: path.Join(slotsDir, slotName(tenant, id))}
	err = s.files.Write(c.path, nil, folder.Plain)
	if err == nil {
		c.lock, err = s.files.Lock(ctx, c.path)
	}
	if errors.Is(fault.DiskFull(err), fault.Limit) {
		return claim{}, nil // A sandbox must be able to wake and delete something.
	}
	return c, err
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
	return s.add(slotName(tenant, id))
}

func (s *slots) add(name string) error {
	return s.files.Write(path.Join(slotsDir, name), nil, folder.Plain)
}

// free frees the slot of a sandbox that has ended or is known not to run.
func (s *slots) free(tenant, id string) {
	_ = s.files.Remove(path.Join(slotsDir, slotName(tenant, id))) // If one stays, the next recount removes it.
}

func (s *slots) checkRoom(tenant string) error {
	names, err := s.list()
	if err != nil {
		return err
	}
	prefix, theirs := prefixOf(tenant), 0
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
	names, err := s.list()
	if err != nil {
		return err
	}
	uncounted, err := s.running(ctx)
	if err != nil {
		return err
	}
	var unused []string
	for _, name := range names {
		if !uncounted[name] && !s.isClaimed(name) {
			unused = append(unused, name)
		}
		delete(uncounted, name)
	}
	var errs []error
	for name := range uncounted {
		errs = append(errs, s.add(name))
	}
	return errors.Join(append(errs, s.freeUnused(ctx, unused))...)
}

// running returns the names of the slots that the tenants' running sandboxes should have.
func (s *slots) running(ctx context.Context) (map[string]bool, error) {
	infos, err := s.client.List(ctx, nil)
	names := make(map[string]bool)
	for _, info := range infos {
		if tenant := info.Labels[tenantLabel]; tenant != "" {
			names[slotName(tenant, info.ID)] = true
		}
	}
	return names, err
}

// isClaimed reports whether a slot's sandbox is starting, or may be.
func (s *slots) isClaimed(name string) bool {
	lock, err := s.files.TryLock(path.Join(slotsDir, name))
	if err == nil {
		lock.Unlock()
	}
	return err != nil
}

// freeUnused removes slots whose sandboxes were neither listed nor starting. It lists them
// again first, since one may have finished starting between those two looks.
func (s *slots) freeUnused(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	running, err := s.running(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, name := range names {
		if !running[name] {
			errs = append(errs, s.files.Remove(path.Join(slotsDir, name)))
		}
	}
	return errors.Join(errs...)
}
