package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/diskspace"
)

// minSandboxSize is the least that a sandbox counts for, so that a quota also bounds how
// many empty ones a tenant can leave stopped.
const minSandboxSize = 1 << 20

// A Usage is what one tenant stores.
type Usage struct {
	Items []core.Usage
	// Bytes is what counts against the Quota, which is zero for none.
	Bytes, Quota int64
}

// A measurement is what every tenant stored at one time.
type measurement struct {
	began, ended time.Time
	// free is the room that the state folder's disk had when it began.
	free int64
	// byPrefix has what each tenant stores, in core's names, under the tenant's prefix.
	byPrefix map[string]Usage

	mu sync.Mutex // guards created
	// created counts the sandboxes made since, by prefix. The free space does not show
	// what an empty one counts for.
	created map[string]int64
}

// noteCreated adds a sandbox to what a tenant is taken to store.
func (m *measurement) noteCreated(prefix string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.created[prefix]++
}

// estimate returns the bytes that count against a tenant's quota.
func (m *measurement) estimate(prefix string) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byPrefix[prefix].Bytes + m.created[prefix]*minSandboxSize
}

// A meter holds the latest measurement. Each one reads the size of every file that may
// have changed, so they are made one at a time, with a rest between them.
type meter struct {
	measuring sync.Mutex
	latest    atomic.Pointer[measurement] // nil until the first
	// watched is the last one that watchStorage has acted on. Only that uses it.
	watched *measurement
}

// measure returns a measurement that began after since.
func (f *Fleet) measure(ctx context.Context, since time.Time) (*measurement, error) {
	if latest := f.meter.latest.Load(); latest != nil && latest.began.After(since) {
		return latest, nil
	}
	f.meter.measuring.Lock()
	defer f.meter.measuring.Unlock()
	if latest := f.meter.latest.Load(); latest != nil {
		if latest.began.After(since) {
			return latest, nil
		}
		select {
		case <-time.After(latest.ended.Sub(latest.began) - time.Since(latest.ended)):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}

	m := &measurement{began: time.Now(), byPrefix: make(map[string]Usage), created: make(map[string]int64)}
	free, err := diskspace.Free(f.client.Home())
	if err != nil {
		return nil, err
	}
	items, err := f.client.DiskUsage(ctx)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		prefix := ownerOf(item)
		usage := m.byPrefix[prefix]
		usage.Items = append(usage.Items, item)
		usage.Bytes += chargeFor(item)
		m.byPrefix[prefix] = usage
	}
	delete(m.byPrefix, "")
	m.free, m.ended = free, time.Now()
	f.meter.latest.Store(m)
	return m, nil
}

// ownerOf returns the prefix of the tenant that a stored thing belongs to, or "".
func ownerOf(item core.Usage) string {
	switch item.Kind {
	case core.UsageSandbox, core.UsageTrail:
		if tenant := item.Labels[tenantLabel]; tenant != "" {
			return prefixOf(tenant)
		}
	case core.UsageSnapshot, core.UsageVolume:
		return tenantPrefix.FindString(item.Name)
	case core.UsageSetup, core.UsageCache:
		return string(item.Tenant)
	}
	return ""
}

func chargeFor(item core.Usage) int64 {
	if item.Kind == core.UsageSandbox {
		return max(item.Bytes, minSandboxSize)
	}
	return item.Bytes
}

// DiskUsage returns what the tenant stores now, largest first and in its own names.
func (t *Tenant) DiskUsage(ctx context.Context) (Usage, error) {
	m, err := t.fleet.measure(ctx, time.Now())
	if err != nil {
		return Usage{}, err
	}
	usage := m.byPrefix[t.prefix]
	usage.Quota = t.fleet.bounds.MaxStorage
	usage.Items = slices.Clone(usage.Items)
	for i, item := range usage.Items {
		switch item.Kind {
		case core.UsageSnapshot:
			snapshot, _ := t.ownSnapshot(core.Snapshot{Name: item.Name})
			usage.Items[i].Name = snapshot.Name
		case core.UsageVolume:
			usage.Items[i].Name = strings.TrimPrefix(item.Name, t.prefix)
		case core.UsageSetup:
			usage.Items[i].Name = ""
		}
	}
	slices.SortStableFunc(usage.Items, func(a, b core.Usage) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return usage, nil
}

// Prune deletes the trails of the tenant's ended sandboxes, its cached checkouts and its unused
// set-up results.
func (t *Tenant) Prune(ctx context.Context) error {
	client := t.fleet.client
	_, _ = client.Sweep(ctx) // Its failures may be about other tenants, and Run logs them.
	m, err := t.fleet.measure(ctx, time.Now())
	if err != nil {
		return err
	}
	errs := []error{client.RemoveCheckouts(ctx, core.Tenant(t.prefix))}
	for _, item := range m.byPrefix[t.prefix].Items {
		switch {
		case item.Unused && item.Kind == core.UsageTrail:
			errs = append(errs, client.RemoveAudit(ctx, item.ID))
		case item.Unused && item.Kind == core.UsageSetup:
			errs = append(errs, client.RemoveSnapshot(ctx, item.Name))
		}
	}
	return errors.Join(errs...)
}
