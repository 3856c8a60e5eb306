package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/cachename"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// DiskUsage returns what each stored thing takes of the disk. It wakes nothing.
func (e *Engine) DiskUsage(ctx context.Context) ([]control.Usage, error) {
	records, err := e.storedRecords()
	if err != nil {
		return nil, err
	}
	layerSizes, err := e.layers.Sizes()
	if err != nil {
		return nil, err
	}
	sandboxes, err := e.sandboxUsage(ctx, records, layerSizes)
	if err != nil {
		return nil, err
	}
	volumes, err := e.volumeUsage(ctx)
	if err != nil {
		return nil, err
	}
	trails, err := e.trailUsage(records)
	if err != nil {
		return nil, err
	}
	snapshots, err := e.snapshotUsage(records, layerSizes)
	if err != nil {
		return nil, err
	}
	usage := slices.Concat(sandboxes, snapshots, volumes, trails)
	for location, size := range layerSizes {
		if name, isCheckout := strings.CutPrefix(string(location), string(state.Checkouts)+"/"); isCheckout {
			usage = append(usage, control.Usage{
				Kind: control.UsageCache, Name: "checkout-" + name[strings.IndexByte(name, '-')+1:],
				Tenant: tenantOfCheckout(name), Bytes: size, Unused: true,
			})
		}
	}
	if measurer, ok := e.primary.Driver.(driver.CacheMeasurer); ok {
		size, err := measurer.CacheSize(ctx)
		return append(usage, control.Usage{Kind: control.UsageCache, Name: e.primary.name, Bytes: size}), err
	}
	return usage, nil
}

// storedRecords returns the state directory's readable records, by id.
func (e *Engine) storedRecords() ([]*state.Record, error) {
	dir, ids, err := e.listDir()
	var records []*state.Record
	for _, id := range ids {
		if record, err := dir.Record(id); err == nil && !record.IsNew() {
			records = append(records, record)
		}
	}
	return records, err
}

// A stoppedRun is a sandbox as one of its runs has left it, which no longer changes.
type stoppedRun struct {
	id  string
	run int
}

// stoppedSizes remembers what stopped machines take, since a count reads every file.
type stoppedSizes struct {
	mu    sync.Mutex // held for a whole measurement
	sizes map[stoppedRun]int64
}

func (e *Engine) sandboxUsage(
	ctx context.Context, records []*state.Record, layerSizes map[state.Location]int64,
) ([]control.Usage, error) {
	machineSizes, err := e.measureMachines(ctx, records)
	if err != nil {
		return nil, err
	}
	var usage []control.Usage
	for _, record := range records {
		size, measured := machineSizes[record.ID]
		_, ended := record.HasEnded(time.Now())
		usage = append(usage, control.Usage{
			Kind:       control.UsageSandbox,
			ID:         record.ID,
			Name:       record.Name,
			Labels:     record.Labels,
			Bytes:      size + layerSizes[state.SandboxLocation(record.ID)],
			Incomplete: !measured && record.Saved == "",
			Unused:     ended,
		})
	}
	return usage, nil
}

// measureMachines returns, by id, the size of each machine that its driver can measure.
func (e *Engine) measureMachines(ctx context.Context, records []*state.Record) (map[string]int64, error) {
	e.stopped.mu.Lock()
	defer e.stopped.mu.Unlock()
	sizes := make(map[string]int64)
	unmeasured := make(map[string][]string) // by backend
	for _, record := range records {
		size, known := e.stopped.sizes[stoppedRun{record.ID, record.Run}]
		if known && record.Phase == state.Stopped && record.KeepsDisk {
			sizes[record.ID] = size
		} else if record.Saved == "" {
			unmeasured[record.Backend] = append(unmeasured[record.Backend], record.ID)
		}
	}
	for name, ids := range unmeasured {
		measured, err := e.measureOn(ctx, name, ids)
		if err != nil && (name == e.primary.name || ctx.Err() != nil) {
			return nil, fmt.Errorf("backend %s: %w", name, err)
		}
		maps.Copy(sizes, measured) // Those of another backend that is down stay unmeasured.
	}

	e.stopped.sizes = make(map[stoppedRun]int64)
	for _, record := range records {
		if size, measured := sizes[record.ID]; measured && record.Phase == state.Stopped {
			e.stopped.sizes[stoppedRun{record.ID, record.Run}] = size
		}
	}
	return sizes, nil
}

func (e *Engine) measureOn(ctx context.Context, backend string, ids []string) (map[string]int64, error) {
	b, err := e.backendNamed(ctx, backend)
	if err != nil {
		return nil, err
	}
	measurer, ok := b.Driver.(driver.Measurer)
	if !ok {
		return nil, nil
	}
	sizes, _, err := measurer.DiskUsage(ctx, ids, nil)
	return sizes, err
}

// snapshotUsage describes the saved snapshots. The result of a set-up script is unused if
// no sandbox has started from it, and is still there.
func (e *Engine) snapshotUsage(records []*state.Record, layerSizes map[state.Location]int64) ([]control.Usage, error) {
	inUse := make(map[control.Layer]bool)
	for _, record := range records {
		_, ended := record.HasEnded(time.Now())
		for _, layer := range record.Baseline.Layers {
			inUse[layer] = inUse[layer] || !ended
		}
	}
	snapshots, err := e.layers.List(state.Saved)
	if errors.Is(err, fault.Unavailable) { // Listing the snapshots names any that are damaged.
		return nil, err
	}
	var usage []control.Usage
	for _, m := range snapshots {
		item := control.Usage{Kind: control.UsageSnapshot, ID: m.ID, Name: m.Name, Bytes: layerSizes[m.Location]}
		if cachename.Matches(m.Name) {
			item.Kind, item.Tenant, item.Unused = control.UsageSetup, m.Tenant, !inUse[m.Changes[len(m.Changes)-1]]
		}
		usage = append(usage, item)
	}
	return usage, nil
}

// volumeUsage describes the volumes of the primary backend.
func (e *Engine) volumeUsage(ctx context.Context) ([]control.Usage, error) {
	volumes, err := e.Volumes(ctx)
	if errors.Is(err, driver.ErrUnsupported) || err == nil && len(volumes) == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var names []string
	for _, volume := range volumes {
		names = append(names, volume.Name)
	}
	var sizes map[string]int64
	if measurer, ok := e.primary.Driver.(driver.Measurer); ok {
		if _, sizes, err = measurer.DiskUsage(ctx, nil, names); err != nil {
			return nil, err
		}
	}
	var usage []control.Usage
	for _, name := range names {
		size, measured := sizes[name]
		usage = append(usage, control.Usage{Kind: control.UsageVolume, Name: name, Bytes: size, Incomplete: !measured})
	}
	return usage, nil
}

// trailUsage describes the audit trails. That of a sandbox that has ended is unused.
func (e *Engine) trailUsage(records []*state.Record) ([]control.Usage, error) {
	sizes, err := e.auditLog.Sizes()
	if err != nil {
		return nil, err
	}
	dir, err := e.dir.Prefetch()
	if err != nil {
		return nil, err
	}
	byID := make(map[string]*state.Record)
	for _, record := range records {
		byID[record.ID] = record
	}
	var usage []control.Usage
	for _, id := range slices.Sorted(maps.Keys(sizes)) {
		item := control.Usage{Kind: control.UsageTrail, ID: id, Bytes: sizes[id]}
		if record := byID[id]; record != nil {
			item.Labels = record.Labels
			_, item.Unused = record.HasEnded(time.Now())
		} else {
			item.Labels, item.Unused = dir.EndedLabels(id), !dir.IsKnown(id)
		}
		usage = append(usage, item)
	}
	return usage, nil
}

// removeUnusedSetups removes the results of set-up scripts that no sandbox has started from.
func (e *Engine) removeUnusedSetups(ctx context.Context) error {
	records, err := e.storedRecords()
	if err != nil {
		return err
	}
	snapshots, err := e.snapshotUsage(records, nil)
	errs := []error{err}
	for _, item := range snapshots {
		if item.Unused {
			errs = append(errs, e.RemoveSnapshot(ctx, item.Name))
		}
	}
	return errors.Join(errs...)
}
