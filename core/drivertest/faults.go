package drivertest

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

// A faultyAdapter is an adapter whose streams a check can break.
type faultyAdapter struct {
	driver.Adapter
	// booted, if not nil, sees each machine before core does.
	booted func(id string, m *driver.Machine)

	mu    sync.Mutex // guards conns
	conns []*faultyConn
}

// createWithFaults returns a sandbox whose handle goes through a faultyAdapter.
func (t *harness) createWithFaults(spec core.Spec) (*testSandbox, *faultyAdapter) {
	t.Helper()
	faults := &faultyAdapter{Adapter: t.suite.adapter}
	sb, err := t.tryCreate(t.open(core.Options{Adapter: faults}), spec)
	t.ok(err)
	return sb, faults
}

func (a *faultyAdapter) Open(ctx context.Context, host driver.Host) (driver.Driver, error) {
	d, err := a.Adapter.Open(ctx, host)
	if err != nil {
		return nil, err
	}
	faulty := &faultyDriver{Driver: d, faults: a}
	if keeper, ok := d.(driver.RecordKeeper); ok {
		return struct {
			*faultyDriver
			driver.RecordKeeper
		}{faulty, keeper}, nil
	}
	if restarter, ok := d.(driver.Restarter); ok {
		return struct {
			*faultyDriver
			driver.Restarter
		}{faulty, restarter}, nil
	}
	return faulty, nil
}

// dropStreams closes the streams that are open now.
func (a *faultyAdapter) dropStreams() {
	a.mu.Lock()
	conns := a.conns
	a.conns = nil
	a.mu.Unlock()
	for _, conn := range conns {
		_ = conn.Close()
	}
}

// dropReplies loses all that the guest says on the streams that are open now.
func (a *faultyAdapter) dropReplies() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, conn := range a.conns {
		conn.discard.Store(true)
	}
}

func (a *faultyAdapter) track(conn io.ReadWriteCloser) io.ReadWriteCloser {
	faulty := &faultyConn{ReadWriter: conn, close: sync.OnceValue(conn.Close)}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.conns = append(a.conns, faulty)
	return faulty
}

// A faultyDriver hands each stream of a real driver to its faultyAdapter.
type faultyDriver struct {
	driver.Driver
	faults *faultyAdapter
}

func (d *faultyDriver) Capabilities() driver.Capabilities { return driver.CapabilitiesOf(d.Driver) }

func (d *faultyDriver) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	m, err := d.Driver.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	m.Conn = d.faults.track(m.Conn)
	m.Steady = false // The guest must now expect streams to drop.
	if d.faults.booted != nil {
		d.faults.booted(spec.ID, m)
	}
	return m, nil
}

func (d *faultyDriver) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	conn, err := d.Driver.Dial(ctx, id)
	if err != nil {
		return nil, err
	}
	return d.faults.track(conn), nil
}

// A faultyConn is a stream that can be told to discard all that it reads.
type faultyConn struct {
	io.ReadWriter
	close   func() error
	discard atomic.Bool
}

func (c *faultyConn) Read(p []byte) (int, error) {
	for {
		n, err := c.ReadWriter.Read(p)
		if !c.discard.Load() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *faultyConn) Close() error { return c.close() }
