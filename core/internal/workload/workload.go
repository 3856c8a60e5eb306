// Package workload is the host's side of the guest's calls on commands, code, files
// and ports. It implements package control's interfaces for those over a link, picks
// each call up again after a dropped connection, and records it in the audit trail.
package workload

import (
	"context"
	"log/slog"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// A Workload is what runs in one sandbox, as one handle on that sandbox reaches it.
// Its owner sets every field, and changes none afterwards.
type Workload struct {
	SandboxID string
	// Workdir is where the relative paths in the audit trail begin.
	Workdir string
	Link    *link.Link
	Trail   *state.Trail
	Logger  *slog.Logger

	// Go runs a task in the background. Closing the handle cancels its context, and
	// waits for it.
	Go func(task func(context.Context))
	// PausedSince reports whether the sandbox has been paused at any time since t.
	PausedSince func(t time.Time) bool
	// PortsDueBy returns until when a closed port is waited for, since its server may
	// still be starting.
	PortsDueBy func(context.Context) time.Time
	// AdmitWrite fails if a call must not make the sandbox take more of the disk.
	AdmitWrite func(context.Context) error
}

// Commands returns the calls on commands.
func (w *Workload) Commands() control.Commands { return commands{w} }

// Code returns the calls on code contexts.
func (w *Workload) Code() control.Code { return code{w} }

// Files returns the calls on files.
func (w *Workload) Files() control.Files { return files{w} }

// Ports returns the calls on ports.
func (w *Workload) Ports() control.Ports { return ports{w} }
