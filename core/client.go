package core

import (
	"cmp"
	"context"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/engine"
	"github.com/tiffin-sandbox/tiffin/core/internal/network/gateway"
	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// A Client creates sandboxes on one backend, and reaches those that any backend
// recorded in its Home.
type Client struct {
	opts    Options
	control control.Control

	ctx    context.Context // ends with Close, and stops the client's pools
	cancel context.CancelFunc
}

// Open returns a client, which the caller must close. If no backend works, the
// error is of class ErrUnavailable and gives each one's reason and fix.
func Open(ctx context.Context, opts Options) (*Client, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	remote, err := opts.remote()
	if remote != nil {
		err = opts.checkRemote()
	}
	if err := cmp.Or(err, opts.fillDefaults()); err != nil {
		return nil, err
	}
	var ctl control.Control
	if remote != nil {
		ctl, err = openRemote(ctx, remote, opts)
	} else {
		ctl, err = openEngine(ctx, opts)
	}
	if err != nil {
		return nil, err
	}
	c := &Client{opts: opts, control: ctl}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// openEngine returns what a client on this machine delegates to. It is the only place in
// this package that knows the engine.
func openEngine(ctx context.Context, opts Options) (control.Control, error) {
	engineOpts := engine.Options{
		Backend:         opts.Backend,
		Adapter:         opts.Adapter,
		Home:            opts.Home,
		DefaultTTL:      opts.DefaultTTL,
		MaxLifetime:     opts.MaxLifetime,
		MaxSetups:       opts.MaxSetups,
		ManualKeepAlive: opts.ManualKeepAlive,
		AdmitWrite:      opts.AdmitWrite,
		Upstream:        gateway.Upstream(opts.Egress),
		Logger:          opts.Logger,
		Progress:        opts.Progress,
	}
	if opts.Backend == ThisMachine {
		engineOpts.Backend = ""
	}
	if opts.Admit != nil {
		engineOpts.Admit = func(ctx context.Context, admission control.Admission) (func(), error) {
			return opts.Admit(ctx, Admission(admission))
		}
	}
	return engine.Open(ctx, engineOpts)
}

// Backend returns the name of the backend on which the client creates sandboxes.
func (c *Client) Backend() string { return c.control.Backend() }

// Capabilities says what sets the client's backend apart from others.
func (c *Client) Capabilities() Capabilities { return c.control.Capabilities() }

// Capabilities are the ways in which backends differ that callers may plan around.
type Capabilities = driver.Capabilities

// Home returns the client's state folder.
func (c *Client) Home() string { return c.opts.Home }

// Close closes every handle that the client gave out; see [Sandbox.Close].
func (c *Client) Close() error {
	defer c.cancel()
	return c.control.Close()
}

// Create starts a sandbox. The caller must kill it or close the handle. If
// Create fails, it leaves nothing behind.
func (c *Client) Create(ctx context.Context, spec Spec) (*Sandbox, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	files, err := findHostFiles(ctx, spec)
	if err != nil {
		return nil, err
	}
	parsed := spec.parse()
	parsed.HostFiles = files
	handle, err := c.control.Create(ctx, parsed)
	if err != nil {
		return nil, err
	}
	return c.newSandbox(handle), nil
}

// Connect returns a handle on a sandbox that this or another process created.
// The caller must close it or kill the sandbox. Connect waits for a rollback, and
// finishes one whose process has died. It does not wake a stopped sandbox.
//
// Here and in the client's other methods, an id may also be a unique start of one,
// or the name of a sandbox that has no Tenant.
func (c *Client) Connect(ctx context.Context, id string) (*Sandbox, error) {
	handle, err := c.control.Connect(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.newSandbox(handle), nil
}

// Start is Connect followed by [Sandbox.Start]. It also repairs a sandbox whose record
// is damaged, which then has no network and no deadline.
func (c *Client) Start(ctx context.Context, id string) (*Sandbox, error) {
	handle, err := c.control.Start(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.newSandbox(handle), nil
}

// Stop stops a sandbox by id, as [Sandbox.Stop] does, even one whose guest does not
// answer. The reason, which may be empty, goes into [Info.LastStop].
func (c *Client) Stop(ctx context.Context, id, reason string) error {
	return c.control.Stop(ctx, id, reason)
}

// List returns the running and paused sandboxes that have all the given labels, oldest
// first. It does not renew them. Those of a backend that does not answer now are listed
// as they were recorded.
func (c *Client) List(ctx context.Context, labels map[string]string) ([]Info, error) {
	return c.list(ctx, labels, false)
}

// ListAll is List with the stopped sandboxes too. It wakes none.
func (c *Client) ListAll(ctx context.Context, labels map[string]string) ([]Info, error) {
	return c.list(ctx, labels, true)
}

// ListEnded returns the sandboxes that had all the given labels and have ended, in that
// order. It knows of one for as long as its audit trail is kept.
func (c *Client) ListEnded(ctx context.Context, labels map[string]string) ([]End, error) {
	ends, err := c.control.ListEnded(ctx, labels)
	return convertAll(ends, func(end control.End) End { return End(end) }), err
}

func (c *Client) list(ctx context.Context, labels map[string]string, withStopped bool) ([]Info, error) {
	infos, err := c.control.List(ctx, labels, withStopped)
	if err != nil {
		return nil, err
	}
	return convertAll(infos, infoOf), nil
}

// Kill ends a sandbox by id, as [Sandbox.Kill] does, even one whose guest does
// not answer. An id that names no sandbox is of class ErrNotFound.
func (c *Client) Kill(ctx context.Context, id string) error { return c.control.Kill(ctx, id) }

// Sweep removes what is left of sandboxes that have ended or were abandoned
// half made, and returns their ids. It keeps the audit trails of the last 1,000
// that ended within a week. Create sweeps in the background once a minute.
func (c *Client) Sweep(ctx context.Context) ([]string, error) { return c.control.Sweep(ctx) }

// Prune is Sweep, and also deletes the audit trail of every sandbox that ended, and
// the results of set-up scripts that no sandbox uses. It leaves stopped sandboxes alone.
// [Client.DiskUsage] says beforehand what it would delete.
func (c *Client) Prune(ctx context.Context) ([]string, error) { return c.control.Prune(ctx) }

// convertAll converts each element of a list. The result is never nil, so that an
// empty one is still a list in JSON.
func convertAll[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = convert(element)
	}
	return converted
}
