package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// Connect returns a handle on a sandbox that this or another process created. It waits
// for a rollback, and finishes one whose process has died. It wakes nothing.
func (e *Engine) Connect(ctx context.Context, ref string) (control.Sandbox, error) {
	h, err := e.connect(ctx, ref)
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (e *Engine) connect(ctx context.Context, ref string) (*handle, error) {
	h, record, err := e.openHandle(ctx, ref)
	if err != nil {
		return nil, err
	}
	if _, ended := record.HasEnded(time.Now()); ended || record.Phase != state.Stopped || record.Ephemeral {
		record, err = h.currentRecord(ctx)
	}
	if err == nil && record.HasFirstGuest {
		err = h.saveFirstSettings(ctx)
	}
	if err == nil {
		err = h.network.Connect()
	}
	if err != nil {
		h.release(control.ErrHandleClosed)
		return nil, fmt.Errorf("connect: %w", err)
	}

	if record.Phase != state.Stopped {
		h.joinRun(ctx, record)
	}
	if !e.opts.ManualKeepAlive {
		h.renewWhileOpen(record)
	}
	return h, nil
}

// openHandle returns a handle that has not yet reached its guest, and the record.
func (e *Engine) openHandle(ctx context.Context, ref string) (*handle, *state.Record, error) {
	id, err := e.resolve(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	b, record, err := e.find(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	h := e.newHandle(b, record, nil, notOwned)
	if err := e.track(h); err != nil {
		h.release(err)
		return nil, nil, err
	}
	return h, record, nil
}

// find returns the backend and the record of a sandbox of any backend. If only the
// record is damaged, it returns the backend with the error.
func (e *Engine) find(ctx context.Context, id string) (*backend, *state.Record, error) {
	b, err := e.backendOf(ctx, id)
	if err != nil {
		return nil, nil, fmt.Errorf("sandbox %s: %w", id, err)
	}
	record, err := b.records.Get(ctx, id)
	if errors.Is(err, fault.NotFound) {
		return nil, nil, e.explainMissing(id)
	}
	if errors.Is(err, state.ErrDamaged) {
		return b, nil, errDamaged(id)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("sandbox %s: %w", id, err)
	}
	return b, record, nil
}

// backendOf returns the backend to ask about a sandbox. That is the primary one if the
// state directory names none, since another machine may have created the sandbox there.
func (e *Engine) backendOf(ctx context.Context, id string) (*backend, error) {
	record, err := e.dir.Record(id)
	if err != nil {
		return e.backendNamed(ctx, cmp.Or(e.dir.BackendOf(id), e.primary.name))
	}
	return e.backendNamed(ctx, record.Backend)
}

// explainMissing returns the error for a sandbox whose backend has no record of it.
func (e *Engine) explainMissing(id string) error {
	reason, ended := e.dir.EndReason(id)
	if !ended && e.dir.HasRecord(id) { // Only the copy of a runtime's record is left.
		reason, ended = reasonRemoved, true
	}
	if !ended {
		reason.Message, ended = e.endInTrail(id)
	}
	if !ended {
		return errNoSandbox(id)
	}
	return fault.NotFound.Errorf("sandbox %s has ended: %s", id, reason.Message)
}

// endInTrail returns what a sandbox's audit trail says of its end. A state directory
// from the first release has the reason nowhere else. It only words an error.
func (e *Engine) endInTrail(id string) (message string, found bool) {
	for event, err := range e.auditLog.Events(id, 0) {
		if err == nil && event.Kind == control.EventEnd {
			return event.Detail, true
		}
	}
	return "", false
}

func errNoSandbox(id string) error {
	return fault.NotFound.Errorf("there is no sandbox %q (`tiffin ls --all` lists them)", id)
}
