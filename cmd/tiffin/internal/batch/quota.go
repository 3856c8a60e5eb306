package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/flagnames"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// whenThereIsRoom calls create, which makes a sandbox or several, and again for as long as
// a quota is full.
func (r *runner) whenThereIsRoom(ctx context.Context, create func() error) error {
	for waits := 1; ; waits++ {
		err := create()
		switch {
		case !isFullQuota(err) || ctx.Err() != nil:
			return err
		case r.quota.idle() >= r.QuotaWait:
			return fmt.Errorf("no room after %s (--quota-wait): %w", r.QuotaWait, err)
		}
		r.noticeOnce("waiting for room: %s", flagnames.Message(err))
		r.pause(ctx, waits)
	}
}

// isFullQuota tells a limit that may pass from files that are too large for their sandbox.
func isFullQuota(err error) bool {
	if _, isTooLarge := errors.AsType[*copyError](err); isTooLarge {
		return false
	}
	isAboutRepo := func(e *core.Error) bool { return e.Field == "Spec.Repo" }
	return errors.Is(err, core.ErrLimit) && !slices.ContainsFunc(fault.Errors(err), isAboutRepo)
}

// A quota knows whether the run itself holds room, which it is sure to give back.
type quota struct {
	mu        sync.Mutex
	held      int
	idleSince time.Time
}

// acquire counts a sandbox until release is called.
func (q *quota) acquire() (release func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held++
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.held--
		q.idleSince = time.Now()
	}
}

// idle returns how long the run has had no sandbox.
func (q *quota) idle() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held > 0 {
		return 0
	}
	return time.Since(q.idleSince)
}
