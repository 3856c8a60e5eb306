package e2b

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const defaultTTL = 5 * time.Minute

// ttlOf converts a timeout in seconds, which may be absent.
func ttlOf(timeout *int32) (time.Duration, error) {
	switch {
	case timeout == nil:
		return defaultTTL, nil
	case *timeout < 0:
		return 0, fault.Invalid.Errorf("timeout: %d seconds is negative", *timeout)
	}
	return max(time.Duration(*timeout)*time.Second, time.Millisecond), nil // to core, zero is "as before"
}

// firstTTL is ttlOf for a new sandbox. Older SDKs spell the default out, so that is
// cut to the server's limit whether it is given or not.
func (h *Handler) firstTTL(timeout *int32) (time.Duration, error) {
	ttl, err := ttlOf(timeout)
	switch limit := h.opts.Lifetime; {
	case err != nil:
		return 0, err
	case ttl < time.Second:
		return 0, fault.Invalid.Errorf("timeout: a new sandbox needs at least one second")
	case limit == 0 || ttl <= limit:
		return ttl, nil
	case ttl == defaultTTL:
		return limit, nil
	default:
		return 0, fault.Invalid.Errorf("timeout: %s is over the server's maximum of %s (limits.lifetime)", ttl, limit)
	}
}

// isPaused reports whether E2B would call a sandbox paused. One that has stopped is, with
// its files and without its processes.
func isPaused(info core.Info) bool { return info.State != core.Running }

// resume lets a paused sandbox run for ttl.
func resume(ctx context.Context, sb *core.Sandbox, ttl time.Duration) error {
	ctx = context.WithoutCancel(ctx) // Half of this would be a sandbox that runs with no deadline.
	if err := sb.Resume(ctx); err != nil {
		return err
	}
	// The deadline comes last, so that one that cannot be woken does not expire.
	if _, err := sb.Renew(ctx, ttl); err != nil {
		return errors.Join(err, sb.Pause(ctx))
	}
	return nil
}

// resumeForTraffic resumes a paused sandbox that has autoResume. For any other that is
// paused, the error is of class ErrPaused. One that stopped while its timeout ran, as at
// a restart of the host, was never paused by its user, so it wakes either way.
func resumeForTraffic(ctx context.Context, sb *core.Sandbox, info core.Info) error {
	if !isPaused(info) {
		return nil
	}
	if info.State == core.Stopped && info.ExpiresAt.After(time.Now()) {
		return sb.Start(ctx)
	}
	ttl, err := time.ParseDuration(info.Labels[resumeLabel])
	if err != nil {
		return core.ErrPaused
	}
	return resume(ctx, sb, max(ttl, defaultTTL))
}

func (h *Handler) connect(c *call) error {
	var req struct {
		Timeout *int32 `json:"timeout"`
		Memory  *bool  `json:"memory"`
	}
	if err := c.decode(&req); err != nil {
		return err
	}
	ttl, err := ttlOf(req.Timeout)
	if err != nil {
		return err
	}
	sb, info, err := c.open()
	if err != nil {
		return err
	}
	status := http.StatusOK
	switch {
	case isPaused(info) && ttl < time.Second:
		return fault.Invalid.Errorf("timeout: a sandbox that resumes needs at least one second")
	case isPaused(info):
		status = http.StatusCreated
		if isFalse(req.Memory) {
			err = sb.Stop(c.ctx)
		}
		if err == nil {
			err = resume(c.ctx, sb, ttl)
		}
	case !info.ExpiresAt.IsZero() && ttl > time.Until(info.ExpiresAt): // It never shortens the timeout.
		_, err = sb.Renew(c.ctx, ttl)
	}
	if err != nil {
		return err
	}
	return c.reply(status, h.grant(c, c.id, info.Labels))
}

func setTimeout(c *call) error {
	var req struct {
		Timeout *int32 `json:"timeout"`
	}
	if err := c.decode(&req); err != nil {
		return err
	}
	ttl, err := ttlOf(req.Timeout)
	if err != nil {
		return err
	}
	sb, info, err := c.open()
	switch {
	case err != nil:
		return err
	case isPaused(info) && !info.ExpiresAt.After(time.Now()):
		return core.ErrPaused
	}
	if _, err := sb.Renew(c.ctx, ttl); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}

// pause also lifts the timeout.
func pause(c *call) error {
	var req struct {
		Memory *bool `json:"memory"`
		// A pause here always needs the guest.
		RequireHealthyGuest bool `json:"requireHealthyGuest"`
	}
	if err := c.decode(&req); err != nil {
		return err
	}
	sb, info, err := c.open()
	switch {
	case err != nil:
		return err
	case isPaused(info) && !info.ExpiresAt.After(time.Now()):
		return core.ErrPaused
	}
	ctx := context.WithoutCancel(c.ctx) // Half of this would be a paused sandbox that expires.
	if err := sb.Pause(ctx); err != nil {
		return err
	}
	if _, err := sb.Renew(ctx, core.NoExpiry); err != nil {
		return errors.Join(err, sb.Resume(ctx))
	}
	if isFalse(req.Memory) {
		if err := sb.Stop(ctx); err != nil {
			return err
		}
	}
	return c.reply(http.StatusNoContent, nil)
}

// kill goes by the list, so that it works on a sandbox that does not answer.
func kill(c *call) error {
	live, err := c.sandboxes(nil)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(live, func(info core.Info) bool { return info.ID == c.id }) {
		return fault.NotFound.Errorf("sandbox %.40q was not found", c.id)
	}
	if err := c.key.Tenant.Kill(c.ctx, c.id); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}
