package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

const importHint = `add import _ "github.com/tiffin-sandbox/tiffin/adapters/all"`

// A backend is an open driver, and the store of its sandboxes' records.
type backend struct {
	driver.Driver
	name    string
	records state.Records
	replica shared.Replica // nil unless the driver shares its state with other machines
}

// restarter returns the driver as one that can boot a machine again. A shared record can
// claim that of any driver.
func (b *backend) restarter() (driver.Restarter, error) {
	restarter, ok := b.Driver.(driver.Restarter)
	if !ok {
		return nil, fault.Unsupported.Errorf("the %s backend cannot restart a machine", b.name)
	}
	return restarter, nil
}

// statuses returns what the runtime holds, by id.
func (b *backend) statuses(ctx context.Context) (map[string]driver.Status, error) {
	list, err := b.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("backend %s: %w", b.name, err)
	}
	byID := make(map[string]driver.Status, len(list))
	for _, status := range list {
		byID[status.ID] = status
	}
	return byID, nil
}

// DefaultBackends lists the backends that are tried on a system, in order, when none
// is named or configured.
func DefaultBackends(goos string) []string {
	switch goos {
	case "darwin":
		return []string{"apple", "docker"}
	case "windows":
		return []string{"wsl", "docker"}
	}
	return []string{"local", "docker"}
}

// chooseBackend opens the backend that is named or configured, or else the first of
// the defaults that works.
func (e *Engine) chooseBackend(ctx context.Context) (*backend, error) {
	if e.opts.Adapter != nil {
		return e.openAdapter(ctx, e.opts.Adapter)
	}
	if e.opts.Backend != "" {
		return e.openNamed(ctx, e.opts.Backend)
	}
	// Whoever has set up a backend, such as microVMs, relies on it. So nothing weaker
	// may stand in if it fails.
	for _, name := range driver.Names() {
		adapter, _ := driver.Lookup(name)
		if configurable, ok := adapter.(driver.Configurable); ok && configurable.Configured() {
			return e.openAdapter(ctx, adapter)
		}
	}
	return e.openFirstWorking(ctx, DefaultBackends(runtime.GOOS))
}

func (e *Engine) openFirstWorking(ctx context.Context, names []string) (*backend, error) {
	var failures strings.Builder
	for _, name := range names {
		adapter, registered := driver.Lookup(name)
		if !registered {
			continue
		}
		b, err := e.openAdapter(ctx, adapter)
		if err == nil || ctx.Err() != nil {
			return b, err
		}
		fmt.Fprintf(&failures, "\n  %v", err)
	}
	if failures.Len() == 0 {
		missing := fault.Unavailable.Errorf("no backend for %s is linked into this program", runtime.GOOS)
		return nil, fault.WithHint(missing, importHint)
	}
	return nil, fault.Unavailable.Errorf("no backend works on this machine:%s", &failures)
}

// backendNamed returns a backend, and opens it on first use.
func (e *Engine) backendNamed(ctx context.Context, name string) (*backend, error) {
	e.mu.Lock()
	open, closed := e.backends[name], e.closed
	e.mu.Unlock()
	if open != nil {
		return open, nil
	}
	if closed {
		return nil, control.ErrClientClosed
	}

	if e.primary.replica != nil {
		return nil, fault.Unsupported.Errorf("a replica cannot use the %s backend", name)
	}
	b, err := e.openNamed(ctx, name)
	if err != nil {
		return nil, err
	}
	if b.replica != nil { // It would take this directory's sandboxes for lost.
		notOurs := fault.Unsupported.Errorf("the %s backend is set up for replicas, which lack these sandboxes", name)
		return nil, errors.Join(fault.WithHint(notOurs, "unset its registry to reach them"), b.Close())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if first := e.backends[name]; first != nil { // Another call opened it meanwhile.
		return first, b.Close()
	}
	e.backends[name] = b
	return b, nil
}

func (e *Engine) openNamed(ctx context.Context, name string) (*backend, error) {
	if adapter, ok := driver.Lookup(name); ok {
		return e.openAdapter(ctx, adapter)
	}
	hint := importHint
	if names := driver.Names(); len(names) > 0 {
		hint = "use one of " + strings.Join(names, ", ")
	}
	return nil, fault.WithHint(fault.Invalid.Errorf("unknown backend %q", name), hint)
}

func (e *Engine) openAdapter(ctx context.Context, adapter driver.Adapter) (*backend, error) {
	b := &backend{name: adapter.Name(), records: state.NewDirRecords(e.dir)}
	host := e.host
	host.Replicate = func(replica shared.Replica) { b.replica = replica }
	d, err := adapter.Open(ctx, host)
	if err != nil {
		return nil, fmt.Errorf("backend %s: %w", adapter.Name(), err)
	}
	b.Driver = d
	if keeper, ok := d.(driver.RecordKeeper); ok {
		b.records = state.NewRuntimeRecords(b.name, keeper, e.dir, e.opts.Logger)
	}
	return b, nil
}
