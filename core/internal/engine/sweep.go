package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	sweepInterval = time.Minute
	// A sweep keeps this many trails of ended sandboxes, for this long.
	trailsKept     = 1000
	trailRetention = 7 * 24 * time.Hour
)

// Sweep removes what is left of sandboxes that have ended or were abandoned half made,
// and returns their ids. It also records those that have stopped by themselves.
func (e *Engine) Sweep(ctx context.Context) ([]string, error) { return e.sweep(ctx, trailsKept) }

// Prune is Sweep, and also deletes the audit trail of every sandbox that has ended, and
// the cached checkouts and results of set-up scripts that no sandbox uses.
func (e *Engine) Prune(ctx context.Context) ([]string, error) {
	trimErr := e.layers.TrimCheckouts("", 0)
	removed, err := e.sweep(ctx, 0)
	return removed, errors.Join(trimErr, err, e.removeUnusedSetups(ctx))
}

// sweepIfDue starts a sweep in the background, unless some process has lately.
func (e *Engine) sweepIfDue() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed || !e.dir.SweepDue(sweepInterval) {
		return
	}
	e.sweeps.Go(func() {
		if _, err := e.Sweep(e.sweepCtx); err != nil {
			e.opts.Logger.Debug("sweep failed", "error", err)
		}
	})
}

// An inventory is what the state directory has of one backend's sandboxes.
type inventory struct {
	records []*state.Record
	// others are the ids whose records are new, damaged or from a later release.
	others []string
}

// A sweeper is one sweep in progress.
type sweeper struct {
	*Engine
	live    map[string]bool // the sandboxes that were found to be running, or stopped
	settled *state.Dir      // the state directory as it was once they had all been looked into
	removed []string
	errs    []error
}

func (e *Engine) sweep(ctx context.Context, keepTrails int) ([]string, error) {
	// The records are read before the runtimes are asked. So a sandbox that is recorded
	// now, and is not running later, has really lost its guest.
	byBackend, err := e.takeInventory(ctx)
	if err != nil {
		return nil, fmt.Errorf("sweep: %w", err)
	}
	unplaced := byBackend[""].others
	delete(byBackend, "")

	s := &sweeper{Engine: e, live: make(map[string]bool), removed: []string{}}
	for name, known := range byBackend {
		s.errs = append(s.errs, s.sweepBackend(ctx, name, known))
	}
	for _, id := range unplaced {
		_, err := e.reap(ctx, e.primary, id, false)
		s.errs = append(s.errs, err)
	}
	if s.settled, err = e.dir.Prefetch(); err != nil {
		return s.removed, errors.Join(append(s.errs, err)...)
	}
	s.errs = append(s.errs, s.sweepLayers())
	if pruner, ok := e.primary.Driver.(driver.Pruner); ok {
		s.errs = append(s.errs, pruner.Prune(ctx))
	}

	e.dir.RemoveTempFiles(sweepInterval)
	s.errs = append(s.errs,
		e.auditLog.Trim(s.inUse, keepTrails, trailRetention),
		e.dir.TrimNames(),
		e.dir.TrimEnded(s.inUse, keepTrails, trailRetention),
	)
	e.reserve.Refill()
	slices.Sort(s.removed)
	return s.removed, errors.Join(s.errs...)
}

// takeInventory reads the state directory, by backend. The sandboxes whose backend is
// not known are under the empty name.
func (e *Engine) takeInventory(ctx context.Context) (map[string]inventory, error) {
	dir, ids, err := e.listDir()
	if err != nil {
		return nil, err
	}
	byBackend := map[string]inventory{e.primary.name: {}}
	for _, id := range ids {
		if dir.HasRollback(id) {
			e.sweepRollback(ctx, id)
		}
		record, err := dir.Record(id)
		if err == nil && !record.IsNew() {
			known := byBackend[record.Backend]
			known.records = append(known.records, record)
			byBackend[record.Backend] = known
			continue
		}
		name := dir.BackendOf(id)
		known := byBackend[name]
		known.others = append(known.others, id)
		byBackend[name] = known
	}
	return byBackend, nil
}

// sweepBackend compares what is recorded for a backend with what its runtime holds.
func (s *sweeper) sweepBackend(ctx context.Context, name string, known inventory) error {
	b, statuses, err := s.queryBackend(ctx, name)
	if err != nil {
		return err
	}

	// This has every id that may need removing, and whether it had a record.
	hadRecord := make(map[string]bool)
	for id := range statuses {
		hadRecord[id] = false
	}
	for _, id := range known.others {
		hadRecord[id] = false
	}
	for _, record := range known.records {
		hadRecord[record.ID] = true
	}
	for _, record := range b.records.List(statuses, known.records) {
		hadRecord[record.ID] = true
		s.live[record.ID] = s.isInOrder(b, record, statuses)
	}

	for id, recorded := range hadRecord {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if s.live[id] || statuses[id].Claimed {
			continue
		}
		removed, err := s.reap(ctx, b, id, recorded && !statuses[id].Running)
		if err != nil {
			s.errs = append(s.errs, fmt.Errorf("remove sandbox %s: %w", id, err))
		} else if removed {
			s.removed = append(s.removed, id)
		}
		s.live[id] = recorded && !removed
	}
	return nil
}

// isInOrder reports whether a sandbox is sure to need nothing of the sweep.
func (s *sweeper) isInOrder(b *backend, record *state.Record, statuses map[string]driver.Status) bool {
	status, listed := statuses[record.ID]
	_, ended := record.HasEnded(time.Now())
	_, overdue := record.IsOverdue(time.Now())
	// Only the guest of a machine that keeps no disk can have stopped without exiting.
	mayAwaitSave := !record.KeepsDisk && !record.HasFirstGuest && s.canSave(b, record.ID)
	switch {
	case ended || overdue:
		return false
	case record.Phase != state.Stopped:
		return status.Running && !mayAwaitSave
	case record.Ephemeral:
		return false
	case record.Saved != "":
		return !listed
	}
	return record.KeepsDisk && listed && !status.Running
}

// inUse reports whether a sandbox still needs its layers and its trail.
func (s *sweeper) inUse(id string) bool {
	if s.live[id] {
		return true
	}
	if _, ended := s.settled.EndReason(id); ended && !s.settled.IsKnown(id) {
		return false // An id is never used again, so this needs no second look.
	}
	_, err := s.dir.Record(id)
	return !errors.Is(err, fault.NotFound)
}

// sweepLayers removes what interrupted snapshots and ended sandboxes have left.
func (s *sweeper) sweepLayers() error {
	errs := []error{s.layers.RemoveAbandonedDrafts(), s.layers.TrimCheckouts("", checkoutRetention)}
	for _, id := range slices.DeleteFunc(s.layers.Sandboxes(), s.inUse) {
		unlock, err := s.dir.TryLock(id)
		if err != nil {
			continue // Somebody is at work on it.
		}
		if !s.inUse(id) {
			errs = append(errs, s.layers.Clear(state.SandboxLocation(id)))
		}
		unlock()
	}
	return errors.Join(errs...)
}
