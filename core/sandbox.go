package core

import (
	"context"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A Sandbox is a handle on a sandbox. If that is stopped, any call that needs its
// machine wakes it. A call that a stop cuts short fails with ErrStopped. Once the
// sandbox has ended, for whatever reason, calls fail with ErrLost and that reason.
type Sandbox struct {
	// Commands runs programs in the sandbox.
	Commands *Commands
	// Files reads and writes the sandbox's files.
	Files *Files
	// Code runs cells of code in interpreters that keep their state.
	Code *Code

	client *Client
	handle control.Sandbox
}

func (c *Client) newSandbox(handle control.Sandbox) *Sandbox {
	return &Sandbox{
		Commands: &Commands{commands: handle.Commands()},
		Files:    &Files{files: handle.Files()},
		Code:     &Code{code: handle.Code()},
		client:   c,
		handle:   handle,
	}
}

// ID returns the sandbox's id, which [Client.Connect] takes.
func (s *Sandbox) ID() string { return s.handle.ID() }

// Workdir returns the folder where commands start and relative paths begin.
func (s *Sandbox) Workdir() string { return s.handle.Workdir() }

// Kill ends the sandbox, waits until its processes are gone and removes its
// files. It works even if ctx is done, and a second Kill is no error.
func (s *Sandbox) Kill(ctx context.Context) error { return s.handle.Kill(ctx) }

// Close gives up the handle, and ends the calls in flight. The sandbox lives on,
// unless this is the handle from Create and its Spec has Ephemeral or StopOnClose.
func (s *Sandbox) Close() error { return s.handle.Close() }

// Stop ends the sandbox's processes and writes its files to the disk. They get SIGTERM
// and SIGHUP, and two seconds later SIGKILL. The sandbox keeps its id, name, labels, files,
// variables, network policy, checkpoints and the baseline of Diff, and holds no process
// or memory. One that has stopped is no error.
func (s *Sandbox) Stop(ctx context.Context) error { return s.failed("stop", s.handle.Stop(ctx)) }

// Start wakes a stopped sandbox, and runs its entrypoint again. One that is running or
// paused is no error.
func (s *Sandbox) Start(ctx context.Context) error { return s.handle.Start(ctx) }

// LastStop returns the latest stop that this handle knows of, without asking anybody.
// A change after a call shows that the sandbox's earlier processes are gone.
func (s *Sandbox) LastStop() Stop { return Stop(s.handle.LastStop()) }

// Renew makes the sandbox expire ttl from now, or never with NoExpiry, and
// returns the new deadline. That may be sooner than the old one, and open
// handles no longer put it off. A ttl of zero repeats the sandbox's last TTL.
func (s *Sandbox) Renew(ctx context.Context, ttl time.Duration) (time.Time, error) {
	if err := validate.TTL(ttl); err != nil {
		return time.Time{}, s.failed("renew", fault.Mark(ErrInvalid, err))
	}
	deadline, err := s.handle.Renew(ctx, ttl)
	return deadline, s.failed("renew", err)
}

// KeepAlive does once what an open handle does by itself, unless the client has
// ManualKeepAlive: it keeps a sandbox that was given no TTL from stopping for want of
// use. It returns how long until it is due again, or zero for never. It wakes nothing.
func (s *Sandbox) KeepAlive(ctx context.Context) (next time.Duration, err error) {
	next, err = s.handle.KeepAlive(ctx)
	if err != nil {
		return 0, fmt.Errorf("keep sandbox %s alive: %w", s.ID(), err)
	}
	return next, nil
}

// Pause freezes the sandbox's processes and their timeouts. Files stay readable
// and writable, new commands fail with ErrPaused, and the TTL keeps running.
// A paused sandbox is idle, so it stops in the end. A stopped one stays as it is.
func (s *Sandbox) Pause(ctx context.Context) error { return s.failed("pause", s.handle.Pause(ctx)) }

// Resume thaws a paused sandbox, or wakes a stopped one. One that is running is no error.
func (s *Sandbox) Resume(ctx context.Context) error { return s.failed("resume", s.handle.Resume(ctx)) }

// failed names the operation and the sandbox in an error. It returns nil for nil.
func (s *Sandbox) failed(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s sandbox %s: %w", operation, s.ID(), err)
}
