package fleet

import (
	"context"
	"sync"
	"time"
)

// lookupRest is the least time between two looks for the sandboxes of other replicas.
const lookupRest = 250 * time.Millisecond

// Knows reports whether a sandbox is the tenant's, or was until lately. It is cheap enough
// for a request that has shown no key: it answers from memory, or on a replica after a look
// that many requests share. Other servers' sandboxes are otherwise known within reconcileInterval.
func (t *Tenant) Knows(ctx context.Context, id string) bool {
	owner := t.fleet.OwnerOf(ctx, id)
	return owner != nil && owner.name == t.name
}

// IDs returns the ids of the tenant's sandboxes, as cheaply as Knows answers.
func (t *Tenant) IDs(ctx context.Context) (ids []string) {
	f := t.fleet
	f.takeUp(ctx)
	f.lookAtReplicas(ctx)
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
	if f.known(id) == nil {
		f.lookAtReplicas(ctx)
	}
	if m := f.known(id); m != nil {
		return f.Tenant(m.tenant)
	}
	return nil
}

// lookups spaces out a replica's looks for the sandboxes that the others have just made.
type lookups struct {
	mu           sync.Mutex // held for a whole look
	began, ended time.Time
}

// lookAtReplicas makes members of all the sandboxes that there were when it was called.
func (f *Fleet) lookAtReplicas(ctx context.Context) {
	if !f.isReplica {
		return
	}
	asked, last := time.Now(), &f.lookups
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.began.After(asked) {
		return // The look that this call waited for was late enough.
	}
	select {
	case <-time.After(lookupRest - time.Since(last.ended)):
	case <-ctx.Done():
		return
	}
	last.began = time.Now()
	infos, _ := f.client.List(context.WithoutCancel(ctx), nil) // Run logs the same failure.
	last.ended = time.Now()
	for _, info := range infos {
		if tenant := info.Labels[tenantLabel]; tenant != "" {
			f.add(info.ID, tenant, nil)
		}
	}
}
