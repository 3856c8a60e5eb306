package remote

import (
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
)

// A client is a control.Control whose work a server does.
type client struct {
	opts control.RemoteOptions
	// address is the server's as the user gave it, and base the start of each call's URL.
	address, base string
	key           string
	transport     *http.Transport
	procedures    sync.Map // Connect's client for each name of a call
	capabilities  driver.Capabilities

	ctx    context.Context // ends with Close
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	handles map[*handle]struct{} // nil once the client is closing
}

// about returns the target of calls on a sandbox, or with "" on none.
func (c *client) about(sandbox string) target { return target{client: c, sandbox: sandbox, ctx: c.ctx} }

func (c *client) Backend() string                   { return control.RemoteName }
func (c *client) Capabilities() driver.Capabilities { return c.capabilities }

func (c *client) Close() error {
	c.mu.Lock()
	open := slices.Collect(maps.Keys(c.handles))
	c.handles = nil
	c.mu.Unlock()

	errs := make([]error, len(open))
	var closing sync.WaitGroup
	for i, h := range open {
		closing.Go(func() { errs[i] = h.Close() })
	}
	closing.Wait()
	c.cancel(control.ErrClientClosed)
	c.transport.CloseIdleConnections()
	return errors.Join(errs...)
}

func (c *client) Connect(ctx context.Context, ref string) (control.Sandbox, error) {
	var lastStop control.Stop
	sandbox := c.about(ref)
	sandbox.noteStop = func(stop control.Stop) { lastStop = stop }
	found, err := ask(ctx, sandbox, relay.Connect, relay.None{})
	if err != nil {
		return nil, err
	}
	return c.newHandle(found, lastStop, false)
}

func (c *client) Start(ctx context.Context, ref string) (control.Sandbox, error) {
	if err := tell(ctx, c.about(ref), relay.Wake, relay.None{}); err != nil {
		return nil, err
	}
	return c.Connect(ctx, ref)
}

func (c *client) List(ctx context.Context, labels map[string]string, withStopped bool) ([]control.Info, error) {
	return ask(ctx, c.about(""), relay.List, relay.ListRequest{Labels: labels, WithStopped: withStopped})
}

func (c *client) ListEnded(ctx context.Context, labels map[string]string) ([]control.End, error) {
	return ask(ctx, c.about(""), relay.ListEnded, labels)
}

func (c *client) Stop(ctx context.Context, ref, reason string) error {
	return tell(ctx, c.about(ref), relay.Stop, reason)
}

func (c *client) Kill(ctx context.Context, ref string) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	return tell(ctx, c.about(ref), relay.Kill, relay.None{})
}

// errEnough ends a call whose caller wants no more.
var errEnough = errors.New("no more is wanted")

func (c *client) Audit(ctx context.Context, ref string, cursor int64) iter.Seq2[control.Event, error] {
	return func(yield func(control.Event, error) bool) {
		call := begin(ctx, c.about(ref), relay.Audit, cursor)
		defer call.close()
		_, err := call.finish(func(frame *relay.Frame) error {
			var entry relay.Event
			if err := decode(frame, &entry); err != nil {
				return err
			}
			entry.Event.Cursor = entry.Cursor
			if !yield(entry.Event, nil) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(control.Event{}, err)
		}
	}
}

func (c *client) RemoveAudit(ctx context.Context, id string) error {
	return tell(ctx, c.about(id), relay.RemoveAudit, relay.None{})
}

func (c *client) DiskUsage(ctx context.Context) ([]control.Usage, error) {
	return ask(ctx, c.about(""), relay.DiskUsage, relay.None{})
}

func (c *client) RemoveCheckouts(context.Context, string) error {
	return fault.WithHint(fault.Unsupported.Errorf("a server keeps the checkouts of each key itself"), "use Prune")
}

func (c *client) ServeNetwork(context.Context, string, func()) error {
	return fault.Exists.Errorf("the server holds the gateway of each of its sandboxes")
}

// Sweep has nothing to do, since a server sweeps by itself.
func (c *client) Sweep(context.Context) ([]string, error) { return []string{}, nil }

func (c *client) Prune(ctx context.Context) ([]string, error) {
	return []string{}, tell(ctx, c.about(""), relay.Prune, relay.None{})
}

func (c *client) Snapshots(ctx context.Context) ([]control.Snapshot, error) {
	return ask(ctx, c.about(""), relay.Snapshots, relay.None{})
}

func (c *client) Snapshot(ctx context.Context, ref string) (control.Snapshot, error) {
	return ask(ctx, c.about(""), relay.FindSnapshot, ref)
}

func (c *client) RemoveSnapshot(ctx context.Context, ref string) error {
	return tell(ctx, c.about(""), relay.RemoveSnapshot, ref)
}

func (c *client) OpenLayer(ctx context.Context, ref string, layer control.Layer) (io.ReadCloser, error) {
	return download(ctx, c.about(""), relay.OpenLayer, relay.LayerRequest{Snapshot: ref, Layer: layer})
}

func (c *client) CreateVolume(ctx context.Context, name string) error {
	return tell(ctx, c.about(""), relay.CreateVolume, name)
}

func (c *client) Volumes(ctx context.Context) ([]driver.Volume, error) {
	return ask(ctx, c.about(""), relay.Volumes, relay.None{})
}

func (c *client) RemoveVolume(ctx context.Context, name string) error {
	return tell(ctx, c.about(""), relay.RemoveVolume, name)
}
