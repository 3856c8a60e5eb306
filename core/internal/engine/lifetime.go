package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// never is a wait with no end.
const never time.Duration = math.MaxInt64

func (h *handle) Renew(ctx context.Context, ttl time.Duration) (time.Time, error) {
	record, err := h.update(ctx, func(r *state.Record) error {
		if ttl != 0 {
			r.TTL = max(ttl, 0) // NoExpiry is stored as zero.
			r.AutoRenew = false
		}
		return h.restartTTL(ctx, r)
	})
	if err != nil {
		return time.Time{}, err
	}
	detail := "no expiry"
	if record.AutoRenew {
		detail = "for as long as it is used"
	}
	if !record.ExpiresAt.IsZero() {
		detail = "until " + record.ExpiresAt.Format(time.RFC3339)
	}
	return record.ExpiresAt, h.trail.Record(control.Event{Kind: control.EventRenew, Detail: detail})
}

func (h *handle) KeepAlive(ctx context.Context) (time.Duration, error) {
	// The lock keeps this from undoing, in the guest, a TTL that is being given.
	unlock, err := h.lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	record, err := h.settle(ctx)
	if err != nil || !record.AutoRenew {
		return 0, err
	}
	// A paused sandbox is idle, whoever has a handle on it.
	if record.Phase == state.Running {
		err = h.sendDeadline(ctx, record)
	}
	if err != nil && !errors.Is(err, fault.Stopped) {
		return 0, err
	}
	return renewalInterval(record), nil
}

func (h *handle) Pause(ctx context.Context) error {
	_, err := h.update(ctx, func(r *state.Record) error {
		if r.Phase == state.Stopped {
			return nil // It has no processes to freeze.
		}
		r.Enter(state.Paused)
		_, err := link.Do(ctx, h.link, wire.Pause, wire.None{})
		return err
	})
	if err != nil {
		return err
	}
	return h.trail.Record(control.Event{Kind: control.EventPause})
}

func (h *handle) Resume(ctx context.Context) error {
	if err := h.Wake(ctx); err != nil {
		return err
	}
	_, err := h.update(ctx, func(r *state.Record) error {
		if r.Phase == state.Stopped {
			return errStopped(h.id, r.LastStop)
		}
		if r.OnExpiry == wire.ExpiryPauses && !r.ExpiresAt.After(time.Now()) {
			if err := h.restartTTL(ctx, r); err != nil {
				return err
			}
		}
		r.Enter(state.Running)
		r.ResumedAt = time.Now()
		_, err := link.Do(ctx, h.link, wire.Resume, wire.None{})
		return err
	})
	if err != nil {
		return err
	}
	return h.trail.Record(control.Event{Kind: control.EventResume})
}

// recordExpiryPause records the pause that a sandbox's deadline has caused. The guest's
// clock may be a moment behind. The caller holds the sandbox's lock.
func (h *handle) recordExpiryPause(ctx context.Context, record *state.Record) error {
	if _, err := link.Do(ctx, h.link, wire.Pause, wire.None{}); err != nil {
		return err
	}
	record.Enter(state.Paused)
	h.trail.RecordOutcome(nil, control.Event{Kind: control.EventPause, Detail: "it expired"})
	return h.backend.records.Put(ctx, record)
}

// renewWhileOpen keeps a sandbox that was given no TTL from stopping for want of use,
// for as long as the handle is open. It wakes nothing.
func (h *handle) renewWhileOpen(record *state.Record) {
	if !record.AutoRenew {
		return
	}
	wait, retryDelay := renewalInterval(record), record.TTL/10
	h.goTask(func(ctx context.Context) {
		for wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return
			}
			next, err := h.KeepAlive(ctx)
			switch {
			case err == nil:
				wait = next
			case errors.Is(err, fault.Lost), errors.Is(err, control.ErrHandleClosed), ctx.Err() != nil:
				return
			default:
				h.engine.opts.Logger.Warn("cannot renew a sandbox", "id", h.id, "error", err)
				wait = retryDelay
			}
		}
	})
}

// renewalInterval leaves room for a renewal to fail.
func renewalInterval(r *state.Record) time.Duration { return max(r.TTL/3, time.Millisecond) }

// restartTTL moves the deadline to a TTL from now, in the record and in the guest.
func (h *handle) restartTTL(ctx context.Context, r *state.Record) error {
	r.ExpiresAt = deadline(r, time.Now())
	err := h.sendDeadline(ctx, r)
	_, expired := r.HasEnded(time.Now())
	if (errors.Is(err, fault.Lost) || errors.Is(err, fault.Stopped)) && expired && h.link.Err() == nil {
		return nil // The renewal took effect, and its deadline came before the guest's answer.
	}
	return err
}

// sendDeadline tells a guest that runs when to stop or exit, which it does even if every
// client is gone.
func (h *handle) sendDeadline(ctx context.Context, r *state.Record) error {
	if r.Phase == state.Stopped {
		return nil
	}
	_, err := link.Do(ctx, h.link, wire.Renew, renewRequest(r))
	return err
}

// renewRequest returns a record's deadline or lease as the guest takes it.
func renewRequest(r *state.Record) wire.RenewRequest {
	req := wire.RenewRequest{TTL: timeUntil(r.ExpiresAt)}
	if r.AutoRenew {
		req = wire.RenewRequest{TTL: r.TTL, Lease: true}
	}
	// The first release's guest has only the one deadline.
	if left := timeUntil(r.NotAfter); r.HasFirstGuest && left > 0 {
		req.TTL = min(cmp.Or(req.TTL, left), left)
	}
	return req
}

// startClocks sets the deadlines of a run that begins at now. A TTL that is still
// running goes on.
func startClocks(r *state.Record, now time.Time) {
	if !r.ExpiresAt.After(now) {
		r.ExpiresAt = deadline(r, now)
	}
	r.NotAfter = time.Time{}
	if r.MaxRun > 0 {
		r.NotAfter = now.Add(r.MaxRun)
	}
}

// deadline returns when a sandbox that is renewed at now expires, or zero for never.
func deadline(r *state.Record, now time.Time) time.Time {
	if r.TTL == 0 || r.AutoRenew {
		return time.Time{}
	}
	return now.Add(r.TTL)
}

// timeUntil returns a deadline as the guest takes it. That is a duration, since their
// clocks may differ, and is zero only for never.
func timeUntil(deadline time.Time) time.Duration {
	if deadline.IsZero() {
		return 0
	}
	return max(time.Until(deadline), time.Nanosecond)
}
