package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// List returns the sandboxes that have all the given labels, oldest first.
func (e *Engine) List(ctx context.Context, labels map[string]string, withStopped bool) ([]control.Info, error) {
	dir, ids, err := e.listDir()
	if err != nil {
		return nil, fmt.Errorf("list sandboxes: %w", err)
	}
	byBackend := map[string][]*state.Record{e.primary.name: nil}
	for _, id := range ids {
		record, err := dir.Record(id)
		if errors.Is(err, state.ErrDamaged) {
			err = errDamaged(id)
		}
		if err != nil && !errors.Is(err, fault.NotFound) {
			e.opts.Logger.Warn("skipping a sandbox", "id", id, "error", err)
		}
		if err == nil && !record.IsNew() {
			byBackend[record.Backend] = append(byBackend[record.Backend], record)
		}
	}

	var infos []control.Info
	for name, inDir := range byBackend {
		records, err := e.currentRecords(ctx, name, inDir, withStopped)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			// A backend that does not answer now has its sandboxes listed as recorded.
			e.opts.Logger.Warn("cannot check which sandboxes still run", "error", err)
			records = inDir
		}
		for _, record := range records {
			_, ended := record.HasEnded(time.Now())
			isWanted := withStopped || record.Phase != state.Stopped
			if !ended && isWanted && hasLabels(record.Labels, labels) {
				infos = append(infos, infoOf(record))
			}
		}
	}
	slices.SortFunc(infos, func(a, b control.Info) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return infos, nil
}

// listDir returns the ids that the state directory has, and a form of it in which they are
// quick to look up; see [state.Dir.Prefetch].
func (e *Engine) listDir() (*state.Dir, []string, error) {
	dir, err := e.dir.Prefetch()
	if err != nil {
		return nil, nil, err
	}
	ids, err := dir.IDs()
	return dir, ids, err
}

// currentRecords returns the records of a backend's sandboxes, given those that the state
// directory has. One whose guest has gone unnoticed is left out, or with settle looked into.
func (e *Engine) currentRecords(
	ctx context.Context, name string, inDir []*state.Record, settle bool,
) ([]*state.Record, error) {
	b, statuses, err := e.queryBackend(ctx, name)
	if err != nil {
		return nil, err
	}
	var records []*state.Record
	for _, record := range b.records.List(statuses, inDir) {
		// A rollback may have begun since the record was read.
		isCurrent := record.Phase == state.Stopped && !record.Ephemeral ||
			statuses[record.ID].Running || e.dir.HasRollback(record.ID) || record.IsRollingBack()
		switch {
		case isCurrent:
			records = append(records, record)
		case settle:
			if settled, ok := e.settleListed(ctx, b, record); ok {
				records = append(records, settled)
			}
		}
	}
	return records, nil
}

// settleListed returns the record of a sandbox with no guest, unless it has ended. If
// that cannot be found out now, it returns the record as it is.
func (e *Engine) settleListed(ctx context.Context, b *backend, record *state.Record) (*state.Record, bool) {
	unlock, err := e.lockWithinGrace(ctx, record.ID)
	if err != nil {
		return record, true
	}
	defer unlock()
	if e.dir.HasRollback(record.ID) {
		return record, true // Its next user finishes that.
	}
	h := e.newHandle(b, record, nil, notOwned)
	defer h.release(control.ErrHandleClosed)
	settled, err := h.settle(ctx)
	return cmp.Or(settled, record), !errors.Is(err, fault.Lost)
}

// queryBackend returns a backend and, by id, what its runtime holds.
func (e *Engine) queryBackend(ctx context.Context, name string) (*backend, map[string]driver.Status, error) {
	b, err := e.backendNamed(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	statuses, err := b.statuses(ctx)
	return b, statuses, err
}

func hasLabels(have, want map[string]string) bool {
	for key, value := range want {
		if got, ok := have[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// ListEnded returns the sandboxes that had all the given labels and have ended, in that
// order. That includes those that no sweep has got to yet.
func (e *Engine) ListEnded(ctx context.Context, labels map[string]string) ([]control.End, error) {
	// The records come first, so that one that is created meanwhile is not taken for lost.
	records, err := e.storedRecords()
	if err != nil {
		return nil, err
	}
	living, err := e.List(ctx, labels, true)
	if err != nil {
		return nil, err
	}
	ends, err := e.dir.Ends()
	accounted := make(map[string]bool)
	for _, info := range living {
		accounted[info.ID] = true
	}
	for _, end := range ends {
		accounted[end.ID] = true
	}
	for _, record := range records {
		if !accounted[record.ID] {
			reason, _ := record.HasEnded(time.Now())
			message := cmp.Or(reason.Message, "its machine was lost")
			ends = append(ends, control.End{ID: record.ID, Labels: record.Labels, At: time.Now(), Reason: message})
		}
	}
	ends = slices.DeleteFunc(ends, func(end control.End) bool { return !hasLabels(end.Labels, labels) })
	slices.SortFunc(ends, func(a, b control.End) int { return a.At.Compare(b.At) })
	return ends, err
}
