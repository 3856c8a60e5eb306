package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// repeatWindow is how much of a trail before a cursor is read, to find the events that
// later ones repeat. A repeat that is further from its first is shown.
const repeatWindow = 1 << 20

// Audit returns the trail of a sandbox after a cursor, oldest event first.
func (e *Engine) Audit(ctx context.Context, ref string, cursor int64) iter.Seq2[control.Event, error] {
	return func(yield func(control.Event, error) bool) {
		id, err := e.resolve(ctx, ref)
		if err != nil {
			yield(control.Event{}, err)
			return
		}
		seen := make(repeatFilter)
		for event, err := range e.auditLog.Events(id, state.RewindCursor(cursor, repeatWindow)) {
			if err := cmp.Or(ctx.Err(), explainTrail(id, err)); err != nil {
				yield(control.Event{}, err)
				return
			}
			if !seen.isRepeat(event) && event.Cursor > cursor && !yield(event, nil) {
				return
			}
		}
	}
}

// explainTrail words the error of reading a trail. It returns nil for nil.
func explainTrail(id string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fault.NotFound):
		return errNoSandbox(id)
	}
	return fmt.Errorf("read the audit trail of %s: %w", id, err)
}

// A repeatFilter finds the events that get recorded more than once. Every client that
// sees a process or the sandbox end records that, and so does each attempt to start a
// command that has an id. After a failed attempt, a rollback or a wake, the same id may
// start another command, which is no repeat.
type repeatFilter map[repeatKey]bool

type repeatKey struct{ kind, process string }

// isRepeat takes each event of a trail in turn.
func (seen repeatFilter) isRepeat(event control.Event) bool {
	switch {
	case event.Kind == control.EventRollback, event.Kind == control.EventStart:
		maps.DeleteFunc(seen, func(k repeatKey, _ bool) bool { return k.kind != control.EventEnd })
		return false
	case event.Kind == control.EventExit && event.Exit == nil:
		delete(seen, repeatKey{control.EventCommand, event.Process})
		return false
	case event.Exit == nil && event.Kind != control.EventEnd && event.Kind != control.EventCommand:
		return false
	}
	k := repeatKey{event.Kind, event.Process}
	repeated := seen[k]
	seen[k] = true
	return repeated
}

// RemoveAudit deletes the trail of a sandbox that has ended.
func (e *Engine) RemoveAudit(_ context.Context, id string) error {
	switch {
	case !state.IsSandboxID(id):
		return errNoSandbox(id)
	case e.dir.IsKnown(id):
		return fault.Invalid.Errorf("sandbox %s still needs its trail: kill it first", id)
	}
	return e.auditLog.Delete(id)
}
