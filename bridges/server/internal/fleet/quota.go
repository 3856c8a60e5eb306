package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/docker/go-units"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/diskspace"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	// storagePollInterval is how often the free space is read, which costs next to nothing.
	storagePollInterval = 100 * time.Millisecond
	// measureInterval is the least time between measurements while the free space holds.
	// A backend may keep its files on another disk.
	measureInterval = 5 * time.Second
	// growthAllowance is how much a sandbox that is out of room may grow from one
	// measurement to the next, as by its logs, and still run.
	growthAllowance = 1 << 20
)

func (b *Bounds) boundsStorage() bool { return b.MaxStorage > 0 || b.Reserve > 0 }

// checkStorage says why a tenant that stores some bytes may store no more, if it may not.
// As the disk fills, those who store much are refused first, and the others work on.
func (b *Bounds) checkStorage(used, free int64) error {
	size := func(bytes int64) string { return units.BytesSize(float64(bytes)) }
	const fix = "delete files, sandboxes, snapshots or volumes"
	switch {
	case b.MaxStorage > 0 && used >= b.MaxStorage:
		return fault.Limit.Errorf("this key stores %s, and its quota is %s (limits.storage_per_key): %s",
			size(used), size(b.MaxStorage), fix)
	case free < b.Reserve, free < 2*b.Reserve && used > b.Reserve:
		return fault.Limit.Errorf("the server's disk is nearly full (limits.reserve), and this key stores %s: %s",
			size(used), fix)
	}
	return nil
}

// admitWrite is core's Options.AdmitWrite.
func (f *Fleet) admitWrite(ctx context.Context, id string) error {
	m := f.known(id)
	if m == nil { // It is a pool's, or runs a set-up script for a create that was admitted.
		return nil
	}
	return f.admitStorage(ctx, m.tenant)
}

// admitStorage fails if a tenant is out of room. It measures anew before it refuses, so
// that what has just been deleted makes room at once.
func (f *Fleet) admitStorage(ctx context.Context, tenant string) error {
	if !f.bounds.boundsStorage() {
		return nil
	}
	var refusal error
	for _, since := range []time.Time{{}, time.Now()} {
		m, err := f.measure(ctx, since)
		if err != nil {
			return err
		}
		refusal = f.bounds.checkStorage(m.estimate(prefixOf(tenant)), m.free)
		if refusal == nil {
			break
		}
	}
	return refusal
}

// watchStorage measures if that is due, and stops the sandboxes that go on growing while
// their tenant is out of room. Refusing calls does nothing about a process that runs.
func (f *Fleet) watchStorage(ctx context.Context) error {
	previous := f.meter.watched
	var since time.Time
	if latest := f.meter.latest.Load(); latest != nil && f.isOutdated(latest) {
		since = time.Now()
	}
	current, err := f.measure(ctx, since)
	if err != nil || current == previous {
		return err
	}
	f.meter.watched = current
	if previous == nil {
		return nil
	}
	var errs []error
	for prefix, usage := range current.byPrefix {
		before := previous.byPrefix[prefix]
		refusal := f.bounds.checkStorage(usage.Bytes, current.free)
		if refusal != nil && f.bounds.checkStorage(before.Bytes, previous.free) != nil {
			errs = append(errs, f.stopGrowing(ctx, grown(before, usage), refusal))
		}
	}
	return errors.Join(errs...)
}

// isOutdated reports whether a measurement is old, or so much has been written since
// that some tenant may have run out of room.
func (f *Fleet) isOutdated(m *measurement) bool {
	const leastNoticed, restFactor = 4 << 20, 20
	if time.Since(m.ended) > max(measureInterval, restFactor*m.ended.Sub(m.began)) {
		return true
	}
	room := m.free - 2*f.bounds.Reserve
	if f.bounds.MaxStorage > 0 {
		room = min(room, f.bounds.MaxStorage)
		for _, usage := range m.byPrefix {
			room = min(room, f.bounds.MaxStorage-usage.Bytes)
		}
	}
	free, err := diskspace.Free(f.client.Home())
	return err != nil || m.free-free > max(room, leastNoticed)
}

// grown returns the things that have grown by more than the allowance.
func grown(before, after Usage) []core.Usage {
	type key struct {
		kind     core.UsageKind
		id, name string
	}
	sizes := make(map[key]int64)
	for _, item := range before.Items {
		sizes[key{item.Kind, item.ID, item.Name}] = item.Bytes
	}
	return slices.DeleteFunc(slices.Clone(after.Items), func(item core.Usage) bool {
		return item.Bytes-sizes[key{item.Kind, item.ID, item.Name}] <= growthAllowance
	})
}

// stopGrowing stops the running sandboxes that write to any of the things that have grown.
func (f *Fleet) stopGrowing(ctx context.Context, grown []core.Usage, cause error) error {
	if len(grown) == 0 {
		return nil
	}
	running, err := f.client.List(ctx, nil)
	errs := []error{err}
	for _, info := range running {
		if !slices.ContainsFunc(grown, func(item core.Usage) bool { return writesTo(info, item) }) {
			continue
		}
		f.logger.Warn("stopping a sandbox that is out of room", "id", info.ID, "key", info.Labels[tenantLabel])
		if err := f.client.Stop(ctx, info.ID, "it went on writing, but "+cause.Error()); !isGone(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func writesTo(info core.Info, item core.Usage) bool {
	if item.Kind != core.UsageVolume {
		return item.ID == info.ID
	}
	return slices.ContainsFunc(info.Mounts, func(m core.Mount) bool { return m.Writable && m.Volume == item.Name })
}
