package console

import (
	"context"
	"iter"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
)

// A View is what one login may see and do. None of its calls keeps a sandbox running.
type View interface {
	List(ctx context.Context) ([]Sandbox, error)
	DiskUsage(ctx context.Context) ([]Usage, error)
	// Find returns a sandbox and its handle, which stays open until ctx ends.
	Find(ctx context.Context, id string) (Sandbox, *core.Sandbox, error)
	Audit(ctx context.Context, id string, cursor int64) (iter.Seq2[core.Event, error], error)

	Start(ctx context.Context, id string) error
	Stop(ctx context.Context, id string) error
	Kill(ctx context.Context, id string) error
	Fork(ctx context.Context, id string) (forkID string, err error)
}

// A Sandbox is described with the name of the key that made it, if one did.
type Sandbox struct {
	core.Info
	Owner string `json:"owner"`
}

// A Usage is a stored thing, likewise.
type Usage struct {
	core.Usage
	Owner string `json:"owner"`
}

const stopReason = "it was stopped in the console"

// A ClientView shows all that a client can reach.
type ClientView struct {
	// Client must have ManualKeepAlive.
	Client *core.Client
	// AfterStart is called with each sandbox that has been woken or forked, to give it a gateway.
	AfterStart func(context.Context, *core.Sandbox) error
}

func withOwner(info core.Info) Sandbox {
	owner := fleet.TakeOwner(info.Labels)
	return Sandbox{Info: info, Owner: owner}
}

// List implements View, as do the other methods.
func (v ClientView) List(ctx context.Context) ([]Sandbox, error) {
	infos, err := v.Client.ListAll(ctx, nil)
	return lists.Map(infos, withOwner), err
}

// DiskUsage names the owners of sandboxes and trails.
func (v ClientView) DiskUsage(ctx context.Context) ([]Usage, error) {
	items, err := v.Client.DiskUsage(ctx)
	return lists.Map(items, func(item core.Usage) Usage {
		owner := fleet.TakeOwner(item.Labels)
		return Usage{Usage: item, Owner: owner}
	}), err
}

// Find connects to a sandbox.
func (v ClientView) Find(ctx context.Context, id string) (Sandbox, *core.Sandbox, error) {
	sb, err := v.Client.Connect(ctx, id)
	if err != nil {
		return Sandbox{}, nil, err
	}
	context.AfterFunc(ctx, func() { _ = sb.Close() }) // It does not own its sandbox, so this cannot fail.
	info, err := sb.Info(ctx)
	return withOwner(info), sb, err
}

// Audit reads a sandbox's trail.
func (v ClientView) Audit(ctx context.Context, id string, cursor int64) (iter.Seq2[core.Event, error], error) {
	return v.Client.AuditAfter(ctx, id, cursor), nil
}

// Start wakes or resumes a sandbox.
func (v ClientView) Start(ctx context.Context, id string) error {
	_, sb, err := v.Find(ctx, id)
	if err != nil {
		return err
	}
	if err := sb.Resume(ctx); err != nil {
		return err
	}
	return v.AfterStart(ctx, sb)
}

// Stop stops a sandbox.
func (v ClientView) Stop(ctx context.Context, id string) error {
	return v.Client.Stop(ctx, id, stopReason)
}

// Kill ends a sandbox.
func (v ClientView) Kill(ctx context.Context, id string) error { return v.Client.Kill(ctx, id) }

// Fork copies a sandbox.
func (v ClientView) Fork(ctx context.Context, id string) (string, error) {
	_, sb, err := v.Find(ctx, id)
	if err != nil {
		return "", err
	}
	fork, err := sb.Fork(ctx, core.ForkOptions{})
	if err != nil {
		return "", err
	}
	defer fork.Close()
	return fork.ID(), v.AfterStart(ctx, fork)
}
