// Package control is the seam between core's public types and whatever runs the
// sandboxes.
//
// Package core validates each call and hands it to a [Control] or a [Sandbox].
// The engine, in core/internal/engine, implements them on this machine's drivers
// and state directory. Package adapters/remote implements them as the client of a server.
//
// Package core documents what each method means to a caller. An implementation may
// assume that its arguments are valid, must be safe for concurrent use, and keeps
// the audit trail itself, so that no caller can get around it.
package control

import (
	"context"
	"io"
	"iter"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// The errors of calls that come after a Close.
var (
	ErrClientClosed = fault.Invalid.Errorf("the client is closed")
	ErrHandleClosed = fault.WithHint(fault.Invalid.Errorf("the handle is closed"), "connect to the sandbox again")
)

// A Control creates and finds sandboxes, and keeps what outlives them.
type Control interface {
	// Backend and Capabilities describe the backend that Create uses.
	Backend() string
	Capabilities() driver.Capabilities

	Create(ctx context.Context, spec Spec) (Sandbox, error)
	Connect(ctx context.Context, ref string) (Sandbox, error)
	List(ctx context.Context, labels map[string]string, withStopped bool) ([]Info, error)
	ListEnded(ctx context.Context, labels map[string]string) ([]End, error)
	Start(ctx context.Context, ref string) (Sandbox, error)
	Stop(ctx context.Context, ref, reason string) error
	Kill(ctx context.Context, ref string) error
	Audit(ctx context.Context, ref string, cursor int64) iter.Seq2[Event, error]
	DiskUsage(ctx context.Context) ([]Usage, error)
	RemoveAudit(ctx context.Context, id string) error
	RemoveCheckouts(ctx context.Context, tenant string) error
	ServeNetwork(ctx context.Context, id string, ready func()) error
	Sweep(ctx context.Context) (removed []string, err error)
	Prune(ctx context.Context) (removed []string, err error)

	Snapshots(ctx context.Context) ([]Snapshot, error)
	Snapshot(ctx context.Context, ref string) (Snapshot, error)
	RemoveSnapshot(ctx context.Context, ref string) error
	OpenLayer(ctx context.Context, ref string, layer Layer) (io.ReadCloser, error)

	CreateVolume(ctx context.Context, name string) error
	Volumes(ctx context.Context) ([]driver.Volume, error)
	RemoveVolume(ctx context.Context, name string) error

	// Close closes every Sandbox that the Control gave out.
	Close() error
}

// A Sandbox is a handle on one sandbox.
type Sandbox interface {
	ID() string
	Workdir() string
	// Context ends when the handle is closed or the sandbox is killed through it.
	// Its cause is the error that later calls get.
	Context() context.Context

	Commands() Commands
	Files() Files
	Code() Code
	Ports() Ports

	// Ping checks that the sandbox answers.
	Ping(ctx context.Context) error
	Info(ctx context.Context) (Info, error)
	Metrics(ctx context.Context) (wire.Metrics, error)
	SetLabels(ctx context.Context, labels map[string]string) error

	Renew(ctx context.Context, ttl time.Duration) (deadline time.Time, err error)
	KeepAlive(ctx context.Context) (next time.Duration, err error)
	Stop(ctx context.Context) error
	Start(ctx context.Context) error
	LastStop() Stop
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	Kill(ctx context.Context) error
	Close() error

	// UpdateNetwork checks the policy that change makes, which its caller cannot.
	UpdateNetwork(ctx context.Context, change func(*Network)) error
	Refusals() ([]Refusal, error)

	Image(ctx context.Context) (Image, error)
	Snapshot(ctx context.Context, opts SnapshotOptions) (Snapshot, error)
	Checkpoint(ctx context.Context) (Snapshot, error)
	Checkpoints(ctx context.Context) ([]Snapshot, error)
	Rollback(ctx context.Context, ref string) error
	Fork(ctx context.Context, count int, opts ForkOptions) ([]Sandbox, error)
	Diff(ctx context.Context) ([]Change, error)
	Patch(ctx context.Context, w io.Writer, opts PatchOptions) error
	// Edits gives visit the changes of a patch, one file at a time.
	Edits(ctx context.Context, opts EditOptions, visit func(Edit) error) error
	// MarkApplied moves the baseline of those. It takes an archive of the files that have
	// been brought home, in the format of package repo, and the last commit that has.
	MarkApplied(ctx context.Context, files io.ReaderAt, commit string) error
}
