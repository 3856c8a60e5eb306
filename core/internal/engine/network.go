package engine

import (
	"context"
	"fmt"
	"sync"

	"github.com/tiffin-sandbox/tiffin/core/internal/network"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// ServeNetwork holds the gateway of a sandbox until that stops or ctx ends. Unlike a
// handle from Connect, it does not keep the sandbox alive.
func (e *Engine) ServeNetwork(ctx context.Context, id string, ready func()) error {
	h, _, err := e.openHandle(ctx, id)
	if err != nil {
		return err
	}
	defer h.release(control.ErrHandleClosed)
	record, err := h.currentRecord(ctx)
	if err != nil {
		return err
	}
	if record.Phase == state.Stopped {
		return errStopped(h.id, record.LastStop)
	}
	if err := h.network.Serve(ctx, record, ready); err != nil {
		return fmt.Errorf("serve the network of sandbox %s: %w", id, err)
	}
	return nil
}

func (h *handle) UpdateNetwork(ctx context.Context, change func(*control.Network)) error {
	changeAndCheck := func(rules *control.Network) error {
		change(rules)
		return network.CheckRules("Network", *rules)
	}
	// The record may need several attempts, and the grant must be changed only once.
	updateGrant := sync.OnceValue(func() error { return h.backend.records.UpdateGrant(h.id, changeAndCheck) })

	record, err := h.update(ctx, func(r *state.Record) error {
		if r.Phase != state.Stopped {
			h.joinRun(ctx, r)
		}
		rules := r.Network.Rules()
		if err := changeAndCheck(&rules); err != nil {
			return err
		}
		if err := updateGrant(); err != nil {
			return err
		}
		r.Network.Network = rules
		r.Network.Revision++
		if !rules.IsOpen() {
			return nil
		}
		return h.network.Adopt(ctx, r)
	})
	if err != nil {
		return err
	}
	return h.trail.Record(control.Event{Kind: control.EventNetwork, Network: new(record.Network.Rules())})
}

func (h *handle) Refusals() ([]control.Refusal, error) { return h.network.Refusals() }
