// Package engine runs sandboxes on this machine's drivers, with no daemon. It
// implements package control, and owns each sandbox's life: its phases (see
// [state.Phase]), the one path by which a machine boots, and the sweep.
//
// Any number of processes may share a state directory. They agree through each
// sandbox's lock, which is held while its machine boots or its record changes, and
// which the system releases if its holder dies.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/network/gateway"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/guestbin"
)

const (
	// cleanupTimeout bounds work that must run even if its caller's context is done.
	cleanupTimeout = 2 * time.Minute
	// machineTimeout bounds such work if it saves or restores all of a sandbox's files.
	machineTimeout = 30 * time.Minute
	// sweepGrace is how long Close waits for a sweep. Without it, short-lived programs
	// would never finish one.
	sweepGrace = 2 * time.Second
)

// Options are those of core.Options, checked and with their defaults filled in.
type Options struct {
	Backend string
	Adapter driver.Adapter
	Home    string

	DefaultTTL      time.Duration
	MaxLifetime     time.Duration
	MaxSetups       int
	ManualKeepAlive bool
	Admit           func(context.Context, control.Admission) (done func(), err error)
	AdmitWrite      func(ctx context.Context, id string) error

	Upstream gateway.Upstream
	Logger   *slog.Logger
	Progress func(driver.Progress)
}

// An Engine creates sandboxes on one backend, and reaches those that any backend
// recorded in its state directory.
type Engine struct {
	opts    Options
	host    driver.Host
	primary *backend

	dir      *state.Dir
	layers   state.Layers
	auditLog state.AuditLog
	reserve  state.Reserve
	stopped  stoppedSizes

	sweepCtx   context.Context // ends with Close
	stopSweeps context.CancelFunc
	sweeps     sync.WaitGroup
	stopWatch  func() // ends the watch for evictions, and waits for it

	mu       sync.Mutex // guards the fields below
	backends map[string]*backend
	handles  map[*handle]struct{}
	closed   bool
}

var _ control.Control = (*Engine)(nil)

// Open opens the state directory and a backend. The caller must close the engine.
func Open(ctx context.Context, opts Options) (*Engine, error) {
	e := &Engine{
		opts:    opts,
		handles: make(map[*handle]struct{}),
		host: driver.Host{
			Home:     opts.Home,
			Guest:    guestbin.NewLocator(opts.Home, opts.Logger).Path,
			Logger:   opts.Logger,
			Progress: opts.Progress,
		},
	}
	e.host.Layers = func() (map[string]bool, error) { return e.layers.Digests() }
	e.host.Exists = func(id string) bool { return e.dir.IsKnown(id) }
	if err := e.openState(); err != nil {
		return nil, fmt.Errorf("open the state folder (set TIFFIN_HOME to use another): %w", err)
	}
	primary, err := e.chooseBackend(ctx)
	if err != nil {
		return nil, err
	}
	e.primary = primary
	if primary.replica != nil {
		e.useStore(primary.replica.SharedStore())
	}
	e.backends = map[string]*backend{primary.name: primary}
	e.sweepCtx, e.stopSweeps = context.WithCancel(context.Background())
	e.stopWatch = e.watchEvictions()
	return e, nil
}

func (e *Engine) openState() (err error) {
	e.reserve = state.ReserveOf(e.opts.Home)
	e.layers = state.NewDirLayers(e.opts.Home)
	e.dir, err = state.OpenDir(e.opts.Home)
	if err != nil {
		return err
	}
	e.auditLog, err = state.OpenAuditLog(e.opts.Home)
	return err
}

// Backend returns the name of the backend on which the engine creates sandboxes.
func (e *Engine) Backend() string { return e.primary.name }

// Capabilities returns those of that backend.
func (e *Engine) Capabilities() driver.Capabilities { return driver.CapabilitiesOf(e.primary.Driver) }

// Close closes every handle that the engine gave out, and then its backends.
func (e *Engine) Close() error {
	e.mu.Lock()
	wasClosed := e.closed
	e.closed = true
	handles := slices.Collect(maps.Keys(e.handles))
	e.mu.Unlock()
	if wasClosed {
		return nil
	}

	e.stopWatch()
	var errs []error
	for _, h := range handles {
		errs = append(errs, h.Close())
	}
	timer := time.AfterFunc(sweepGrace, e.stopSweeps)
	e.sweeps.Wait()
	timer.Stop()
	e.stopSweeps()

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, b := range e.backends {
		errs = append(errs, b.Close())
	}
	return errors.Join(errs...)
}

// cleanupContext returns a context for work that must run even if ctx is done.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}
