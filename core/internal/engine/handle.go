package engine

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/network"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/workload"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A handle is one client's hold on a sandbox: its connection to the guest, and the
// tasks that it runs on the sandbox's behalf.
type handle struct {
	id      string
	workdir string
	owner   ownership
	// disown lets other processes see that an ephemeral sandbox has no owner. It may be nil.
	disown func()

	// booting says that the holder of the sandbox's lock is using the handle to set up
	// a machine. It then takes the guest as it is, and neither wakes nor waits.
	booting atomic.Bool
	// joinedRun is the run of the sandbox that the handle is ready to use, or noRun.
	joinedRun atomic.Int64
	// lastStop is the latest that the handle has seen in the record.
	lastStop atomic.Pointer[control.Stop]

	engine  *Engine
	backend *backend
	// link wakes nothing, unlike the workload's. If the sandbox does not run, its calls
	// fail with an error of class Stopped, which only says that it is time to settle.
	link     *link.Link
	trail    *state.Trail
	workload *workload.Workload
	network  *network.Service

	ctx     context.Context // ends when the handle is released
	cancel  context.CancelCauseFunc
	tasksMu sync.Mutex // orders the start of a task against the end of ctx
	tasks   sync.WaitGroup

	killed     context.Context // ends as soon as Kill is called
	markKilled context.CancelFunc
	hasKilled  atomic.Bool // whether a Kill has worked
}

// noRun is the joinedRun of a handle that has not yet used its sandbox.
const noRun = -1

// An ownership says what becomes of a sandbox when a handle is closed, or its process dies.
type ownership int

const (
	notOwned ownership = iota
	endsWithHandle
	stopsWithHandle
)

func ownershipOf(spec control.Spec) ownership {
	switch {
	case spec.Ephemeral:
		return endsWithHandle
	case spec.StopOnClose:
		return stopsWithHandle
	}
	return notOwned
}

var _ control.Sandbox = (*handle)(nil)

// newHandle returns a handle, which the caller must release. If conn is not nil, the
// handle owns it, and uses it before it dials.
func (e *Engine) newHandle(b *backend, record *state.Record, conn io.ReadWriteCloser, owner ownership) *handle {
	h := &handle{id: record.ID, workdir: record.Workdir, owner: owner, engine: e, backend: b}
	h.ctx, h.cancel = context.WithCancelCause(context.Background())
	h.killed, h.markKilled = context.WithCancel(context.Background())
	h.joinedRun.Store(noRun)
	h.lastStop.Store(new(record.LastStop))
	role := wire.RoleClient
	if owner != notOwned {
		role = wire.RoleOwner
	}
	h.link = link.New(conn, h, role)
	h.trail = state.NewTrail(e.auditLog, h.id, e.opts.Logger)
	h.workload = &workload.Workload{
		SandboxID:   h.id,
		Workdir:     h.workdir,
		Link:        h.link.Waking(h),
		Trail:       h.trail,
		Logger:      e.opts.Logger,
		Go:          h.goTask,
		PausedSince: h.pausedSince,
		PortsDueBy:  h.portsDueBy,
		AdmitWrite:  h.admitWrite,
	}
	h.network = network.New(network.Config{
		SandboxID:    h.id,
		Link:         h.link,
		Upstream:     e.opts.Upstream,
		Logger:       e.opts.Logger,
		Dir:          e.dir,
		Records:      b.records,
		AuditLog:     e.auditLog,
		Trail:        h.trail,
		Record:       h.record,
		AwaitMachine: h.awaitMachine,
		Go:           h.goTask,
	})
	return h
}

// track has Close close a handle, or fails if the engine is already closed.
func (e *Engine) track(h *handle) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return control.ErrClientClosed
	}
	e.handles[h] = struct{}{}
	return nil
}

func (e *Engine) untrack(h *handle) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.handles, h)
}

func (h *handle) ID() string                     { return h.id }
func (h *handle) Workdir() string                { return h.workdir }
func (h *handle) Context() context.Context       { return h.ctx }
func (h *handle) Commands() control.Commands     { return h.workload.Commands() }
func (h *handle) Files() control.Files           { return h.workload.Files() }
func (h *handle) Code() control.Code             { return h.workload.Code() }
func (h *handle) Ports() control.Ports           { return h.workload.Ports() }
func (h *handle) Ping(ctx context.Context) error { return h.link.Ping(ctx) }
func (h *handle) LastStop() control.Stop         { return *h.lastStop.Load() }

func (h *handle) Close() error {
	var err error
	switch {
	case h.owner == endsWithHandle:
		return h.Kill(context.Background())
	case h.owner == stopsWithHandle && h.ctx.Err() == nil:
		err = h.stop(context.Background(), "the program that made it closed it")
	}
	h.release(control.ErrHandleClosed)
	if errors.Is(err, fault.Lost) {
		return nil
	}
	return err
}

// release stops all that the handle does. Later calls fail with cause.
func (h *handle) release(cause error) {
	h.link.Close(cause)
	h.tasksMu.Lock()
	h.cancel(cause)
	h.tasksMu.Unlock()
	h.tasks.Wait()
	h.trail.Close()
	if h.disown != nil {
		h.disown()
	}
	h.engine.untrack(h)
}

// goTask runs a task in the background, unless the handle has been released.
// Releasing it cancels the task's context, and waits for the task.
func (h *handle) goTask(task func(context.Context)) {
	h.tasksMu.Lock()
	defer h.tasksMu.Unlock()
	if h.ctx.Err() == nil {
		h.tasks.Go(func() { task(h.ctx) })
	}
}

// Dial implements link.Peer. If the sandbox is gone, the error says why.
func (h *handle) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, err := h.backend.Dial(ctx, h.id)
	switch {
	case !isGone(err):
		return conn, err
	case h.booting.Load():
		return nil, h.explainLoss(ctx, err)
	}
	if _, err := h.record(ctx); err != nil {
		return nil, err
	}
	return nil, errNotRunning(h.id)
}

// Identify implements link.Peer. A guest takes calls only once its record says so.
func (h *handle) Identify(ctx context.Context, role wire.Role) (run int, err error) {
	if h.booting.Load() {
		return int(h.joinedRun.Load()), nil
	}
	record, err := h.record(ctx)
	if err != nil {
		return 0, err
	}
	if role != wire.RoleGuest || record.Phase != state.Running && record.Phase != state.Paused {
		return 0, errNotRunning(h.id)
	}
	return record.Run, nil
}

// isGone reports whether a driver's error says that a guest is.
func isGone(err error) bool { return errors.Is(err, fault.Lost) || errors.Is(err, fault.NotFound) }

func errNotRunning(id string) error { return fault.Stopped.Errorf("sandbox %s is not running", id) }

// pausedSince reports whether the sandbox has been paused at any time since t.
func (h *handle) pausedSince(t time.Time) bool {
	record, err := h.record(h.ctx)
	return err == nil && (record.Phase == state.Paused || record.IsDueToPause(time.Now()) || record.ResumedAt.After(t))
}

// portsDueBy returns how long a port may stay closed because the sandbox has only just
// woken, and its entrypoint is still starting.
func (h *handle) portsDueBy(ctx context.Context) time.Time {
	const entrypointStartTime = 30 * time.Second
	record, err := h.record(ctx)
	if err != nil {
		return time.Time{}
	}
	return record.EntrypointAt.Add(entrypointStartTime)
}

// admitWrite asks Options.AdmitWrite, if there is one.
func (h *handle) admitWrite(ctx context.Context) error {
	if h.engine.opts.AdmitWrite == nil || h.booting.Load() {
		return nil
	}
	return h.engine.opts.AdmitWrite(ctx, h.id)
}
