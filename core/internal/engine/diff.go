package engine

import (
	"context"
	"path"
	"slices"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// maxChangesSize bounds the memory that a list of changes takes.
	maxChangesSize = 256 << 20
	// messageOverhead is counted for each message, so that empty ones reach the bound too.
	messageOverhead = 1 << 10
)

func (h *handle) Diff(ctx context.Context) ([]control.Change, error) {
	record, changes, err := h.listChanges(ctx)
	if err != nil || record.Baseline.Repo == nil || record.Baseline.Repo.Commit == "" && !hasApplied(record) {
		return changes, err
	}
	return h.dropWhatIsHome(ctx, record, changes)
}

// listChanges returns all that the guest says has changed, and the sandbox's record.
func (h *handle) listChanges(ctx context.Context) (*state.Record, []control.Change, error) {
	record, err := h.record(ctx)
	if err != nil {
		return nil, nil, err
	}
	if record.BaselineLost {
		return nil, nil, errBaselineLost
	}
	var changes []control.Change
	err = link.Download(ctx, h.workload.Link, wire.Changes, wire.None{}, func(call *link.Call) (err error) {
		changes, err = receiveChanges(call)
		return err
	})
	return record, changes, err
}

func receiveChanges(call *link.Call) ([]control.Change, error) {
	var changes []control.Change
	for size := 0; size < maxChangesSize; {
		kind, payload, err := call.Next()
		if err != nil {
			return nil, err
		}
		if kind == wire.KindReply {
			return changes, nil
		}
		if kind != wire.KindMessage {
			return nil, wire.Unexpected(kind)
		}
		var batch []wire.Change
		if err := wire.Decode(payload, &batch); err != nil {
			return nil, err
		}
		for _, reported := range batch {
			change := control.Change{Path: string(reported.Path), Kind: reported.Kind, Mode: reported.Mode}
			if !isPossible(change) {
				return nil, fault.Protocol.Errorf("received the impossible change %.20q of %.200q",
					change.Kind, change.Path)
			}
			changes = append(changes, change)
		}
		size += len(payload) + messageOverhead
	}
	return nil, fault.Limit.Errorf("there are too many changes to list")
}

// isPossible reports whether an honest guest could have reported a change.
func isPossible(change control.Change) bool {
	return validate.AbsolutePath(change.Path) == nil &&
		path.Clean(change.Path) == change.Path &&
		slices.Contains([]string{wire.Added, wire.Modified, wire.Deleted}, change.Kind)
}
