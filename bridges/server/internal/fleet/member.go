package fleet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A member is a sandbox of some tenant.
type member struct {
	id, tenant string
	added      time.Time
	ended      time.Time // zero while it exists
	// stopsWithServer says that a private server has made it to be kept, or has woken it.
	stopsWithServer atomic.Bool

	mu       sync.Mutex    // guards the fields below
	sb       *core.Sandbox // nil until it is used
	due      time.Time     // when to keep it alive; zero is at once
	users    int           // the requests that have sb
	lastUsed time.Time     // when the last of those ended
}

// borrow is handle for a request. The handle stays open at least until ctx ends.
func (m *member) borrow(ctx context.Context, client *core.Client) (*core.Sandbox, error) {
	m.mu.Lock()
	m.users++
	m.mu.Unlock()
	context.AfterFunc(ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.users--
		m.lastUsed = time.Now()
	})
	return m.handle(ctx, client)
}

// closeIfUnused closes the handle on a sandbox that was seen stopped, unless a request
// has had it since. A server may have many thousands of those.
func (m *member) closeIfUnused(since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sb != nil && m.users == 0 && m.lastUsed.Before(since) {
		_ = m.sb.Close()
		m.sb = nil
	}
}

func (m *member) replace(sb *core.Sandbox) {
	m.mu.Lock()
	old := m.sb
	m.sb = sb
	m.mu.Unlock()
	if old != nil {
		_ = old.Close()
	}
}

// handle returns the member's handle, and connects if it has none.
func (m *member) handle(ctx context.Context, client *core.Client) (*core.Sandbox, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sb != nil {
		return m.sb, nil
	}
	sb, err := client.Connect(ctx, m.id)
	if errors.Is(err, core.ErrNotFound) { // The fleet knew it, so it has ended.
		return nil, fault.Lost.Errorf("%s", err.Error())
	}
	m.sb = sb
	return sb, err
}

// offerGateway has this server serve the sandbox's network, or stand by for the one that does.
// If it fails, the next reconcile tries again.
func (m *member) offerGateway(ctx context.Context, client *core.Client) {
	const patience = 5 * time.Second // A sandbox that is being saved must not hold up the others.
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	sb, err := m.handle(ctx, client)
	if err != nil {
		return
	}
	// The handle may be older than the sandbox's present run, or than its network.
	if standby, ok := control.HandleOf(sb).(control.StandbyGateway); ok {
		_ = standby.OfferGateway(ctx)
	}
}

// keepAlive renews the sandbox if that is due, and returns when it next is, or zero.
func (m *member) keepAlive(ctx context.Context, sb *core.Sandbox) (time.Duration, error) {
	const never = 100 * 365 * 24 * time.Hour
	m.mu.Lock()
	defer m.mu.Unlock()
	if next := time.Until(m.due); next > never/2 {
		return 0, nil
	} else if next > 0 {
		return next, nil
	}
	next, err := sb.KeepAlive(ctx)
	if err != nil {
		return 0, err
	}
	m.due = time.Now().Add(next)
	if next == 0 {
		m.due = time.Now().Add(never)
	}
	return next, nil
}

// holdUntil keeps the sandbox alive, from after next, until ctx ends.
func (m *member) holdUntil(ctx context.Context, sb *core.Sandbox, next time.Duration) {
	for next > 0 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(next):
		}
		var err error
		next, err = m.keepAlive(ctx, sb)
		if err != nil && !isGone(err) {
			next = time.Second
		}
	}
}
