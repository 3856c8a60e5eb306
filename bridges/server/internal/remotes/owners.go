package remotes

import (
	"context"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
)

// ownerGrace is how long a sandbox waits for an owner whose connection has dropped.
const ownerGrace = 10 * time.Second

// owners follows the clients whose sandboxes end or stop with them. The server's own handle
// owns each such sandbox in turn, so that none outlives a server that is killed.
type owners struct {
	mu    sync.Mutex
	owned map[key]*ownership
}

// An ownership is a client's claim on one sandbox.
type ownership struct {
	isEphemeral bool
	// holds counts the owner's open calls. With none, timer is running.
	holds int
	timer *time.Timer
	// unpin lets the fleet close the server's handle.
	unpin context.CancelFunc
}

// add notes a new sandbox's owner, who must now begin to hold it.
func (o *owners) add(ctx context.Context, tenant *fleet.Tenant, id string, isEphemeral bool) {
	pinned, unpin := context.WithCancel(context.WithoutCancel(ctx))
	_, _ = tenant.Peek(pinned, id) // The fleet has only just been given that handle.
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.owned == nil {
		o.owned = make(map[key]*ownership)
	}
	o.owned[key{tenant: tenant.Name(), sandbox: id}] = &ownership{
		isEphemeral: isEphemeral, unpin: unpin,
		// Nobody is left to tell of a failure, and an idle sandbox stops by itself.
		timer: time.AfterFunc(ownerGrace, func() { _ = o.release(pinned, tenant, id) }),
	}
}

// hold keeps a sandbox from being released until ctx ends, and for ownerGrace afterwards.
func (o *owners) hold(ctx context.Context, tenant *fleet.Tenant, id string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	owned := o.owned[key{tenant: tenant.Name(), sandbox: id}]
	if owned == nil {
		return
	}
	owned.holds++
	owned.timer.Stop()
	context.AfterFunc(ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if owned.holds--; owned.holds == 0 {
			owned.timer.Reset(ownerGrace)
		}
	})
}

// release ends or stops a sandbox whose owner has gone. One that has none is left alone.
func (o *owners) release(ctx context.Context, tenant *fleet.Tenant, id string) error {
	owned := o.take(tenant, id)
	if owned == nil {
		return nil
	}
	defer owned.unpin()
	if owned.isEphemeral {
		return tenant.Kill(ctx, id)
	}
	return tenant.Disown(ctx, id)
}

// forget drops the claim on a sandbox that has been killed.
func (o *owners) forget(tenant *fleet.Tenant, id string) {
	if owned := o.take(tenant, id); owned != nil {
		owned.unpin()
	}
}

func (o *owners) take(tenant *fleet.Tenant, id string) *ownership {
	o.mu.Lock()
	defer o.mu.Unlock()
	name := key{tenant: tenant.Name(), sandbox: id}
	owned := o.owned[name]
	delete(o.owned, name)
	return owned
}
