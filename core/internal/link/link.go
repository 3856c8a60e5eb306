// Package link is the host's connection to one guest. It dials again when the
// connection drops, and bounds every wait on a guest that cannot be trusted.
package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/mux"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	greetingTimeout = 30 * time.Second
	// pingInterval is how often a guest must prove to be alive while a call waits.
	pingInterval = 15 * time.Second
	pingTimeout  = 30 * time.Second
)

var errNoGreeting = fault.Unavailable.Errorf("the guest did not answer within %s", greetingTimeout)

// A Peer is the sandbox at the other end of a link.
type Peer interface {
	// Dial opens a stream to the guest. If the sandbox has stopped, the error is of
	// class Stopped.
	Dial(ctx context.Context) (io.ReadWriteCloser, error)
	// Identify returns which of the sandbox's runs has just greeted with a role, or an
	// error of class Stopped if that guest must not be used.
	Identify(ctx context.Context, role wire.Role) (run int, err error)
}

// A Link is safe for concurrent use. The links that [Link.Waking] and [Link.Pinned]
// return share its connection.
type Link struct {
	*connection
	waker Waker // nil unless calls wake the sandbox
	pin   *pin  // nil unless the link is for one call or one process
}

// A connection is what a link and its views have in common.
type connection struct {
	peer Peer
	role wire.Role

	life   context.Context // done once the link is closed; its cause says why
	end    context.CancelCauseFunc
	active atomic.Int64 // calls in flight
	tasks  sync.WaitGroup

	turn    chan struct{}      // a lock that can be abandoned; guards the fields below
	first   io.ReadWriteCloser // nil once it has been used
	session *mux.Session
	run     int // the one that session reaches
}

// New returns a link that connects on first use: through first, which it then
// owns, or if that is nil by dialling. An owner's link also dials as soon as its
// connection drops, because its guest will not wait long.
func New(first io.ReadWriteCloser, peer Peer, role wire.Role) *Link {
	c := &connection{first: first, peer: peer, role: role, turn: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancelCause(context.Background())
	return &Link{connection: c}
}

// Close ends the calls in flight and all later ones with cause.
func (l *Link) Close(cause error) {
	l.end(cause)
	l.turn <- struct{}{}
	if l.first != nil {
		_ = l.first.Close()
		l.first = nil
	}
	if l.session != nil {
		l.session.Close()
	}
	<-l.turn
	l.tasks.Wait()
}

// Err returns the cause given to Close, or nil before that.
func (l *Link) Err() error { return context.Cause(l.life) }

// Ping checks that the guest answers.
func (l *Link) Ping(ctx context.Context) error {
	return l.Retry(ctx, func(l *Link) (bool, error) {
		session, err := l.connect(ctx)
		if err != nil {
			return false, err
		}
		answered := make(chan error, 1)
		go func() { answered <- ping(session) }()
		select {
		case err := <-answered:
			return false, err
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	})
}

// Final returns err in a form that Retry does not repeat, for an attempt that has
// done something that cannot be taken back.
func Final(err error) error {
	if errors.Is(err, wire.ErrDropped) {
		return fault.Unavailable.Errorf("%s", err.Error())
	}
	return err
}

// liveSession returns the live session and its run, and dials if there is none.
func (l *Link) liveSession(ctx context.Context) (*mux.Session, int, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, 0, context.Cause(ctx)
	}
	if l.life.Err() != nil {
		return nil, 0, context.Cause(l.life)
	}
	if l.session != nil {
		select {
		case <-l.session.Done():
		default:
			return l.session, l.run, nil
		}
	}

	ctx, cancel := l.bind(ctx)
	defer cancel(nil)
	err := l.startSession(ctx)
	if ctx.Err() != nil && err != nil {
		return nil, 0, context.Cause(ctx)
	}
	if errors.Is(err, fault.Unavailable) && !errors.Is(err, errNoGreeting) {
		err = fmt.Errorf("%w: %w", wire.ErrDropped, err)
	}
	return l.session, l.run, err
}

// startSession reaches the guest anew. The caller holds turn.
func (l *Link) startSession(ctx context.Context) error {
	conn, role, err := l.greet(ctx)
	if err != nil {
		return err
	}
	run, err := l.peer.Identify(ctx, role)
	if err != nil {
		_ = conn.Close()
		return err
	}
	session := mux.Host(conn)
	l.session, l.run = session, run
	l.tasks.Go(func() { l.watch(session) })
	return nil
}

// greet dials, exchanges greetings and returns the guest's role.
func (l *Link) greet(ctx context.Context) (io.ReadWriteCloser, wire.Role, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	conn, err := l.open(ctx)
	if err != nil {
		return nil, 0, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var role wire.Role
	if err = wire.Greet(conn, l.role); err == nil {
		role, err = wire.ReadGreeting(conn)
	}
	if !stop() {
		return nil, 0, errNoGreeting
	}
	if err != nil {
		_ = conn.Close()
		if !errors.Is(err, fault.Protocol) {
			err = fmt.Errorf("%w: %s", wire.ErrDropped, err.Error())
		}
		return nil, 0, err
	}
	return conn, role, nil
}

// open returns a stream that has not been used. The caller holds turn.
func (l *Link) open(ctx context.Context) (io.ReadWriteCloser, error) {
	if conn := l.first; conn != nil {
		l.first = nil
		return conn, nil
	}
	return l.peer.Dial(ctx)
}

// watch looks after a session until it ends.
func (l *Link) watch(session *mux.Session) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if l.active.Load() > 0 {
				_ = ping(session) // a failure closes the session
			}
		case <-session.Done():
			session.Close() // This waits for the session's goroutine.
			if l.role == wire.RoleOwner {
				l.redial()
			}
			return
		}
	}
}

// redial connects again, slowly enough that a guest that hangs up at once cannot
// make the host spin.
func (l *Link) redial() {
	select {
	case <-time.After(100 * time.Millisecond):
		// The next call meets the same failure and reports it.
		_ = (&Link{connection: l.connection}).Ping(l.life)
	case <-l.life.Done():
	}
}

// bind returns a context that also ends with the link.
func (l *Link) bind(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.life, func() { cancel(context.Cause(l.life)) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

// ping closes a session that does not answer.
func ping(session *mux.Session) error {
	defer time.AfterFunc(pingTimeout, session.Close).Stop()
	if err := session.Ping(); err != nil {
		return fmt.Errorf("%w: %s", wire.ErrDropped, err.Error())
	}
	return nil
}
