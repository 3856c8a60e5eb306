package console

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// The calls in this file only look, unless they are an action. They wake no sandbox.

const (
	// maxMeasured is how many sandboxes one call measures, and measureTimeout how long each has.
	maxMeasured    = 100
	measureTimeout = 2 * time.Second
	// maxEvents is how many of a trail's latest events one call returns.
	maxEvents = 500
	// maxStored is how many of the largest stored things one call lists.
	maxStored = 2000
)

func listSandboxes(r request) (any, error) { return r.view.List(r.Context()) }

// listDiskUsage returns the total of each kind, and the largest things.
func listDiskUsage(r request) (any, error) {
	items, err := r.view.DiskUsage(r.Context())
	totals := make(map[core.UsageKind]int64)
	for _, item := range items {
		totals[item.Kind] += item.Bytes
	}
	slices.SortStableFunc(items, func(a, b Usage) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return map[string]any{"totals": totals, "items": items[:min(len(items), maxStored)]}, err
}

// measure returns the metrics of the sandboxes that the query names, by id. It leaves out any
// that does not answer.
func measure(r request) (any, error) {
	ctx, cancel := context.WithTimeout(r.Context(), measureTimeout)
	defer cancel()
	var (
		measuring sync.WaitGroup
		mu        sync.Mutex
	)
	byID, ids := make(map[string]core.Metrics), r.URL.Query()["id"]
	for _, id := range ids[:min(len(ids), maxMeasured)] {
		measuring.Go(func() {
			sandbox, sb, err := r.view.Find(ctx, id)
			if err != nil || sandbox.State == core.Stopped {
				return
			}
			if metrics, err := sb.Metrics(ctx); err == nil {
				mu.Lock()
				defer mu.Unlock()
				byID[id] = metrics
			}
		})
	}
	measuring.Wait()
	return byID, nil
}

func describe(r request) (any, error) {
	sandbox, sb, err := r.view.Find(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	checkpoints, err := sb.Checkpoints(r.Context())
	return map[string]any{"sandbox": sandbox, "checkpoints": checkpoints}, err
}

// listEvents returns the latest events after a cursor, and the cursor after them. A cursor is
// text, since JavaScript's numbers could not hold it.
func listEvents(r request) (any, error) {
	cursor, _ := strconv.ParseInt(r.FormValue("cursor"), 10, 64) // With none, the trail is read from its start.
	trail, err := r.view.Audit(r.Context(), r.PathValue("id"), cursor)
	if err != nil {
		return nil, err
	}
	events := []core.Event{}
	for event, err := range trail {
		if err != nil {
			return nil, err
		}
		events = append(events[max(0, len(events)+1-maxEvents):], event)
		cursor = event.Cursor
	}
	return map[string]any{"events": events, "cursor": strconv.FormatInt(cursor, 10)}, nil
}

// act does what a button says, and returns the id of the sandbox to show next.
func act(r request) (any, error) {
	ctx, id := r.Context(), r.PathValue("id")
	switch action := r.PathValue("action"); action {
	case "start":
		return id, r.view.Start(ctx, id)
	case "stop":
		return id, r.view.Stop(ctx, id)
	case "kill":
		return id, r.view.Kill(ctx, id)
	case "fork":
		return r.view.Fork(ctx, id)
	default:
		return nil, fault.NotFound.Errorf("there is no action %.40q", action)
	}
}
