package fleet

import (
	"context"
)

// Knows reports whether a sandbox is the tenant's, or was until lately. It answers from
// memory, and so is cheap enough for a request that has shown no key. It learns of
// another server's sandboxes within reconcileInterval.
func (t *Tenant) Knows(ctx context.Context, id string) bool {
	f := t.fleet
	f.takeUp(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[id] != nil && f.members[id].tenant == t.name
}

// IDs returns the ids of the tenant's sandboxes, from memory as Knows does.
func (t *Tenant) IDs(ctx context.Context) (ids []string) {
	f := t.fleet
	f.takeUp(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, m := range f.members {
		if m.tenant == t.name && m.ended.IsZero() {
			ids = append(ids, id)
		}
	}
	return ids
}

// takeUp finds an earlier server's sandboxes, if Run has yet to.
func (f *Fleet) takeUp(ctx context.Context) {
	if !f.counted.Load() {
		_ = f.reconcile(ctx) // Run logs the same failure
	}
}

// OwnerOf returns the tenant that has or lately had the sandbox with an id, or nil.
func (f *Fleet) OwnerOf(ctx context.Context, id string) *Tenant {
	f.takeUp(ctx)
	if m := f.known(id); m != nil {
		return f.Tenant(m.tenant)
	}
	return nil
}
