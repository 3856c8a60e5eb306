// Package driver is the contract between core and a runtime.
//
// An adapter does one thing: it boots an isolated Linux environment with
// Tiffin's guest program inside, and hands back a byte stream to it. Package
// core builds commands, files and lifecycle on that stream. To check an adapter,
// call Run in package drivertest.
package driver

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

// An Adapter is the settings of one kind of runtime.
type Adapter interface {
	// Name is what users call the backend, such as "local".
	Name() string

	// Open probes the runtime and returns a driver for it. If the runtime cannot
	// work on this machine, the error is of class ErrUnavailable and names the
	// cause and the fix. Open is on the path of every command, so it is quick.
	Open(ctx context.Context, host Host) (Driver, error)
}

// A Configurable is an Adapter that is chosen without being named only if the user
// has set it up, and that no other then replaces if it fails.
type Configurable interface {
	// Configured reports whether the user has, without probing the runtime.
	Configured() bool
}

// Host is what core lends to an adapter.
type Host struct {
	// Home is the absolute path of Tiffin's state folder. An adapter keeps its
	// files in the subfolder of its own name. Other processes share it.
	Home string

	// Guest returns the path of the guest program for a Linux architecture, as
	// GOARCH spells it. The first call on a machine may take a minute to build it.
	Guest func(ctx context.Context, arch string) (string, error)

	// Exists reports whether this Home still has a sandbox, which may have no machine
	// for now. A driver asks before it prunes the image of one.
	Exists func(id string) bool

	// Layers returns the digests of the layers that this Home still has. A driver asks
	// before it prunes its own form of one.
	Layers func() (map[string]bool, error)

	// Replicate, if not nil, is how the Kubernetes adapter has core keep its state in the
	// cluster. It is no method of the driver, because a wrapper would hide that, and core
	// would then sweep away the other replicas' sandboxes.
	Replicate func(shared.Replica)

	// Logger is never nil.
	Logger *slog.Logger

	// Progress, if not nil, is told how long work, such as a pull, is going.
	Progress func(Progress)
}

// Progress is the state of a long task. The last report of one has Ended set.
type Progress struct {
	// Task is a few words, such as "pull python:3.13-slim".
	Task string
	// Done and Total are in bytes.
	Done, Total int64
	Ended       bool
}

// A Driver makes and ends sandboxes. Its methods are called concurrently, and
// by several processes that share a Home.
type Driver interface {
	// Create boots a sandbox, which outlives both ctx and the calling process.
	// From the first thing that Create makes, List must report the sandbox and
	// Destroy must remove it: core calls Destroy if Create fails, and a sweep
	// does if the process dies. What the runtime cannot do is an error of class
	// ErrUnsupported, never ignored.
	Create(ctx context.Context, spec Spec) (*Machine, error)

	// Dial opens a further stream to the guest, which outlives ctx. If the guest
	// has ended, the error is of class ErrLost and gives the cause where it is
	// known; if nothing of the sandbox is left, ErrNotFound.
	Dial(ctx context.Context, id string) (io.ReadWriteCloser, error)

	// List reports every sandbox of this Home of which anything is left.
	List(ctx context.Context) ([]Status, error)

	// Destroy ends a sandbox's processes, waits until they are gone, and removes
	// all that Create made. A sandbox that does not exist is no error.
	Destroy(ctx context.Context, id string) error

	// Close releases the driver's connections. Sandboxes keep running.
	Close() error
}

// Spec is what a driver needs to know to boot a sandbox. Core has validated it.
type Spec struct {
	// ID is lower-case letters and digits, and starts with a letter.
	ID string
	// Image is empty for the backend's default. [Spec.ImageRef] says what kind it is.
	Image string
	// ImageID, if not empty, is the Machine.ImageID of an earlier machine. That image is
	// to be booted if the runtime still has it, whatever Image has come to mean.
	ImageID string
	// Layers go on top of the image, oldest first. A driver may put the first few in place
	// itself, and say so in Machine.Stacked. Core streams the others through the guest.
	// For a restart, they are those that the driver stacked before.
	Layers []Layer
	// Baseline is how many of Layers are the state from which changes are counted. Only a
	// driver that can tell its guest which those are may stack more.
	Baseline int
	// Mounts have clean, absolute paths. One that names a Volume goes only to a
	// VolumeKeeper, and core has made that volume.
	Mounts []Mount
	// Toolchains asks for the compilers and interpreters in the user's home.
	Toolchains bool
	// Limits are to be applied as far as the runtime can.
	Limits Limits
	// Required holds those of Limits that the caller asked for. If one cannot be
	// enforced, Create fails with ErrUnsupported and says why.
	Required Limits
}

// A Machine is a sandbox that has booted.
type Machine struct {
	// Conn is a stream to the guest. Core closes it, and Close must interrupt a
	// blocked Read or Write.
	Conn io.ReadWriteCloser
	// Steady says that streams to this guest end only when a side closes them or
	// dies, so the guest need not wait for an owner to dial again.
	Steady bool

	// Image is the reference that was booted, with the default filled in.
	Image string
	// Stacked is how many of Spec.Layers the machine already has.
	Stacked int
	// Config, which is optional, is the "config" object of the image's OCI configuration.
	Config json.RawMessage
	// ImageID is optional, and means something only to the driver; see Spec.ImageID.
	ImageID string
	// Layers identifies the image by the digests of its uncompressed layers, oldest
	// first, as its configuration lists them. It is nil if the runtime does not say.
	Layers []string
	// Env (NAME=value), User and Workdir are the image's own settings, if any.
	Env     []string
	User    string
	Workdir string

	Isolation Isolation
	// Enforced holds the limits that the workload really cannot exceed.
	Enforced Limits
	// KeepsDisk says that the machine's files outlast its guest, and a restart of the
	// host. Only a Restarter may set it.
	KeepsDisk bool
	// KeepsGuest is for Start to set, if the machine runs the guest program that it was
	// created with, and not the one that Host.Guest now gives.
	KeepsGuest bool
}

// A Restarter is a Driver that can boot a machine again, with the files that it had.
// For any other driver, core saves a sandbox's files as a layer before it destroys the
// machine, and cannot keep them if the guest dies.
type Restarter interface {
	// Stop ends a machine's processes, waits until they are gone, and writes its files to
	// the disk. List must go on reporting the sandbox. One that has stopped is no error,
	// and one that does not exist is of class ErrNotFound.
	Stop(ctx context.Context, id string) error

	// Start boots the machine of a sandbox again, from the Spec that made it. It first
	// ends whatever still runs there. If it fails, the files must be as they were.
	Start(ctx context.Context, spec Spec) (*Machine, error)
}

// A Fingerprinter is a Driver whose images can change under one name with no digest to
// show it, as a folder on the host does.
type Fingerprinter interface {
	// Fingerprint returns a text that changes when a Spec's image or toolchains do, or ""
	// if Machine.Layers says enough. It is part of the key of a cached set-up result.
	Fingerprint(ctx context.Context, spec Spec) (string, error)
}

// A Measurer is a Driver that can tell how much of a disk it uses.
type Measurer interface {
	// DiskUsage returns the bytes that each of the given sandboxes has written, by id,
	// and that each of the given volumes holds, by name. It leaves out those that are gone.
	DiskUsage(ctx context.Context, ids, volumes []string) (bySandbox, byVolume map[string]int64, err error)
}

// A CacheMeasurer is a Driver that keeps its own form of images in Host.Home.
type CacheMeasurer interface {
	// CacheSize returns the bytes that those take.
	CacheSize(ctx context.Context) (int64, error)
}

// A VolumeKeeper is a Driver with named volumes, which outlive sandboxes.
type VolumeKeeper interface {
	// CreateVolume makes an empty volume that any user of a sandbox may write to.
	// The name is a DNS label. One that is taken is of class ErrExists.
	CreateVolume(ctx context.Context, name string) error
	// Volumes lists the volumes of this Home.
	Volumes(ctx context.Context) ([]Volume, error)
	// RemoveVolume removes a volume and its files. One that does not exist is of
	// class ErrNotFound. Core has checked that no recorded sandbox mounts it.
	RemoveVolume(ctx context.Context, name string) error
}

// A Pruner is a Driver that keeps caches. Each sweep calls it.
type Pruner interface {
	// Prune removes what interrupted work left, and what nothing uses any more.
	Prune(ctx context.Context) error
}

// A Volume is a folder that a backend keeps.
type Volume struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at"`
}

// Status is a sandbox as the runtime sees it.
type Status struct {
	ID string
	// Running is false once the guest has ended, and may be before it starts.
	Running   bool
	CreatedAt time.Time

	// Record is the sandbox's record, if the driver is a RecordKeeper and has one.
	Record []byte
	// Claimed says that a client with another Home may still be creating the
	// sandbox, so that a sweep must spare it. A claim has to lapse in the end.
	Claimed bool
}

// A Mount shows a file or folder of the host inside a sandbox.
type Mount struct {
	// Source is the path on the host.
	Source string `json:"source,omitempty"`
	// Volume names a volume of the backend, in place of Source.
	Volume string `json:"volume,omitempty"`
	// SubPath, if not empty, is the folder of the Volume to show in its place, which is made
	// if it is missing. Only a backend with Capabilities.VolumeSubPaths takes it.
	SubPath string `json:"sub_path,omitempty"`
	// Target is the absolute path in the sandbox.
	Target string `json:"target"`
	// Writable lets the sandbox change the host's files.
	Writable bool `json:"writable,omitempty"`
}

// Limits bound what a workload may use. A zero field is no limit.
type Limits struct {
	// Memory is in bytes.
	Memory int64 `json:"memory,omitempty"`
	// CPUs is CPU time per second: 0.5 is half of one core.
	CPUs float64 `json:"cpus,omitempty"`
	// PIDs counts processes and threads.
	PIDs int `json:"pids,omitempty"`
	// Disk is in bytes, and covers all that the sandbox writes outside its mounts.
	Disk int64 `json:"disk,omitempty"`
}

// Isolation is the kind of boundary between a sandbox and its host.
type Isolation string

// The kinds of isolation.
const (
	// SharedKernel is namespaces and seccomp on the host's own kernel.
	SharedKernel Isolation = "shared-kernel"
	// VirtualMachine is a kernel of the sandbox's own.
	VirtualMachine Isolation = "vm"
)
