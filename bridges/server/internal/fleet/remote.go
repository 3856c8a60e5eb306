package fleet

import (
	"context"
	"io"
	"slices"

	"github.com/tiffin-sandbox/tiffin/internal/fault"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// These are for the clients of the remote backend, which can do all that a core.Client can.

// WithOwners returns the tenant for a protocol that knows when its client has gone. Its new
// sandboxes have the Ephemeral and StopOnClose that were asked for. The protocol must kill or
// disown each such sandbox when its client goes.
func (t *Tenant) WithOwners() *Tenant {
	protocol := *t
	protocol.hasOwners = true
	return &protocol
}

// Disown closes the server's handle on a sandbox, which stops one that has StopOnClose.
func (t *Tenant) Disown(ctx context.Context, id string) error {
	m, err := t.member(ctx, id)
	if err != nil {
		return err
	}
	m.stopsWithServer.Store(false)
	m.mu.Lock()
	defer m.mu.Unlock() // Whoever wants a handle next waits for the stop.
	sb := m.sb
	m.sb = nil
	if sb == nil {
		return nil
	}
	return sb.Close()
}

// SwapNetwork sets a sandbox's policy, if the new one is within the bounds and the old one is
// from. It returns the policy that it found. With no from it changes nothing.
func (t *Tenant) SwapNetwork(
	ctx context.Context, id string, from *core.Network, to core.Network,
) (found core.Network, swapped bool, err error) {
	sb, err := t.Use(ctx, id)
	if err != nil {
		return found, false, err
	}
	if from == nil {
		info, err := sb.Info(ctx)
		return info.Network, false, err
	}
	if err := t.fleet.bounds.checkNetwork(to); err != nil {
		return found, false, err
	}
	err = sb.UpdateNetwork(ctx, func(current *core.Network) {
		found = *current
		if swapped = control.Network(found).Equal(control.Network(*from)); swapped {
			*current = to
		}
	})
	return found, swapped, err
}

// OpenLayer opens a layer of one of the tenant's snapshots.
func (t *Tenant) OpenLayer(ctx context.Context, ref string, layer core.Layer) (io.ReadCloser, error) {
	snapshot, err := t.Snapshot(ctx, ref)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(snapshot.Layers, layer) {
		return nil, fault.NotFound.Errorf("snapshot %.80q has no layer %.80q", ref, layer.Digest)
	}
	return t.fleet.client.OpenLayer(ctx, snapshot.ID, layer)
}

// AdmitStorage fails if the tenant may store no more.
func (t *Tenant) AdmitStorage(ctx context.Context) error { return t.fleet.admitStorage(ctx, t.name) }

// SpoolDir returns the folder for the temporary files of a request.
func (t *Tenant) SpoolDir() string { return t.fleet.client.Home() }

// WithinQuota returns a writer for an upload that goes to the server's own disk. It fails
// once the tenant may store no more, or the upload alone is over the quota.
func (t *Tenant) WithinQuota(ctx context.Context, w io.Writer) io.Writer {
	return &quotaWriter{ctx: ctx, tenant: t, w: w}
}

type quotaWriter struct {
	ctx    context.Context
	tenant *Tenant
	w      io.Writer
	// written counts all the bytes, and checked those up to the last look at the quota.
	written, checked int64
}

func (q *quotaWriter) Write(data []byte) (int, error) {
	const checkInterval = 16 << 20
	q.written += int64(len(data))
	if quota := q.tenant.fleet.bounds.MaxStorage; over(q.written, quota) {
		return 0, fault.Limit.Errorf("the upload is over this key's quota of %d MiB (limits.storage_per_key)", quota>>20)
	}
	if q.written-q.checked > checkInterval {
		q.checked = q.written
		if err := q.tenant.AdmitStorage(q.ctx); err != nil {
			return 0, err
		}
	}
	return q.w.Write(data)
}
