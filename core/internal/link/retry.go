package link

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/mux"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// backoff holds the pauses between attempts at a call that makes no progress.
var backoff = []time.Duration{
	0, 5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond,
	500 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second,
}

// A Waker is the sandbox behind a link whose calls wake it. Its methods may take the
// sandbox's lock, so the holder of that lock must not use such a link.
type Waker interface {
	// IsReady reports whether Wake has nothing to do for a run that the link has reached.
	IsReady(run int) bool
	// Wake has the sandbox run, and readies it for this link's calls.
	Wake(ctx context.Context) error
	// Interruption returns the error for a call that began in a run, or nil if that
	// run is not over after all. It wakes nothing.
	Interruption(ctx context.Context, run int) error
}

// Waking returns a link on which a call wakes a stopped sandbox. A call that a guest
// may have begun is never repeated in a later run: it fails with the cause of the stop.
func (l *Link) Waking(waker Waker) *Link { return &Link{connection: l.connection, waker: waker} }

// Pinned returns a link whose calls count as one, for a stream that is resumed or a
// process that is followed. Only the first of them can wake the sandbox.
func (l *Link) Pinned() *Link {
	if l.pin != nil || l.waker == nil {
		return l
	}
	return &Link{connection: l.connection, waker: l.waker, pin: new(pin)}
}

// Commit ties a pinned link to the run that it has reached, even once that run is idle.
func (l *Link) Commit() {
	if l.pin != nil {
		l.pin.mu.Lock()
		defer l.pin.mu.Unlock()
		l.pin.committed = true
	}
}

// A pin is the run in which a call began.
type pin struct {
	mu sync.Mutex // guards the fields below
	// sent is just before the call's first stream in the last session that it was sent on.
	sent mux.Mark
	run  int
	// committed says that the call may have taken effect, whatever became of that session.
	committed bool
}

// begun returns the run in which the call may have taken effect, if there is one.
func (p *pin) begun() (run int, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run, p.committed || p.sent.MayHaveActed()
}

// use notes that the call is about to be sent on a session.
func (p *pin) use(session *mux.Session, run int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sent.IsIn(session) {
		return
	}
	p.committed = p.committed || p.sent.MayHaveActed()
	p.sent, p.run = session.Mark(), run
}

// connect returns the session on which to send a call.
func (l *Link) connect(ctx context.Context) (*mux.Session, error) {
	session, run, err := l.liveSession(ctx)
	if l.pin == nil {
		return session, err
	}
	if err != nil && !errors.Is(err, fault.Stopped) {
		return nil, err
	}

	begunIn, hasBegun := l.pin.begun()
	switch {
	case err == nil && hasBegun && run == begunIn, err == nil && !hasBegun && l.waker.IsReady(run):
		l.pin.use(session, run)
		return session, nil
	case hasBegun:
		err = l.whileOpen(ctx, func(ctx context.Context) error { return l.waker.Interruption(ctx, begunIn) })
	default:
		err = l.whileOpen(ctx, l.waker.Wake)
	}
	if err != nil {
		return nil, err
	}
	return nil, wire.ErrDropped // Retry makes the next attempt.
}

// whileOpen calls fn with a context that also ends with the link.
func (l *Link) whileOpen(ctx context.Context, fn func(context.Context) error) error {
	ctx, cancel := l.bind(ctx)
	defer cancel(nil)
	return fn(ctx)
}

// Retry repeats attempt while it fails for want of a connection. The attempt must use
// the link that it is given. One that reports progress earns a fresh set of tries.
func (l *Link) Retry(ctx context.Context, attempt func(*Link) (progress bool, err error)) error {
	pinned := l.Pinned()
	for try := 0; ; try++ {
		progress, err := attempt(pinned)
		if !errors.Is(err, wire.ErrDropped) {
			return err
		}
		if progress {
			try = 0
		}
		if try == len(backoff) {
			return fault.Unavailable.Errorf("%s, and dialling again did not help", err.Error())
		}
		select {
		case <-time.After(backoff[try]):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
