package core

import (
	"context"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// NoExpiry is the TTL of a sandbox that lives until it is killed.
const NoExpiry time.Duration = control.NoExpiry

// KeepForever is the Keep of a sandbox that may stay stopped until it is killed.
const KeepForever time.Duration = control.KeepForever

// AllHistory is the History of a checkout's copy that has every commit.
const AllHistory = control.AllHistory

// DefaultLimits returns the limits of a sandbox whose Spec sets none.
func DefaultLimits() Limits { return control.DefaultLimits() }

type (
	// A Mount shows a file or folder of the host inside a sandbox, read-only
	// unless it is Writable.
	Mount = driver.Mount
	// Limits bound what a workload may use.
	Limits = driver.Limits
	// Isolation is the kind of boundary between a sandbox and its host.
	Isolation = driver.Isolation
)

// The kinds of isolation.
const (
	SharedKernel   = driver.SharedKernel
	VirtualMachine = driver.VirtualMachine
)

// A Tenant is one of the parties that share a client, such as the holder of a server's
// key. It is any text without ";". The zero value is the program's own user.
type Tenant string

// Spec describes a sandbox. The zero value is useful and safe: the backend's
// default image, no network, no host files and nothing of the host's environment.
type Spec struct {
	// Image is what the sandbox's file system starts as: a registry's image such as
	// "python:3.13-slim", "archive:PATH" for one in a file, "host" for this machine's
	// system folders, "dir:PATH" for a root file system in a folder, or the id or
	// name of a [Snapshot]. The default is the backend's.
	Image string
	// Toolchains adds to the "host" image the compilers and interpreters in the
	// user's home, with their package caches and without their credentials.
	Toolchains bool
	// Setup is a shell script that prepares the image. It runs once, as the image's
	// user and without Env, Mounts or Secrets, and what it leaves is cached as a
	// snapshot. It may reach the package registries as well as Network. It runs
	// under set -e, so it fails at the first command that does.
	Setup string
	// SetupFiles are files, folders or globs of the host that Setup sees in Workdir, such as
	// a lock file. Setup runs again when their contents change. Each keeps its path from
	// Repo or else from this process's working directory, or only its name if it is in neither.
	// DIR/. puts what DIR holds in Workdir itself.
	SetupFiles []string
	// Repo is a folder of the host. What git does not ignore of it is copied to
	// Workdir, as a repository with one commit. That copy is the baseline of
	// [Sandbox.Patch] and [Sandbox.Apply].
	Repo string
	// History gives the copy that many of Repo's own last commits instead, or with AllHistory
	// all that lead to HEAD, and the tags on them. It never has other branches, stashes,
	// hooks, remotes or configuration.
	History int
	// Mounts show host paths or volumes. A relative Source starts at this process's
	// working directory. A Volume that does not exist is made.
	Mounts []Mount

	// Workdir is where commands start and relative paths begin. It is made if it
	// is missing. The default is the image's, and then /workspace.
	Workdir string
	// User runs commands and file operations: a name or number, and optionally
	// ":" and a group. The default is the image's, and then the sandbox's root.
	User string
	// Env adds to the image's environment variables.
	Env map[string]string
	// Entrypoint is a program and its arguments, which Create starts as the first
	// background command, and so does each wake. The sandbox outlives it, and a fork or
	// a rollback does not start it again. An image's own ENTRYPOINT and CMD never run.
	Entrypoint []string
	// Prepare, if not nil, puts files in the new sandbox before anybody else can see it
	// and before Entrypoint starts. If it fails, or this process dies meanwhile, there
	// is no sandbox. What it writes counts as a change.
	Prepare func(context.Context, *Files) error `json:"-"`
	// Name is taken wherever an id is. It is 1 to 63 lower-case letters and digits, with
	// ".", "_" or "-" between, and unique among the sandboxes of one Tenant.
	Name string
	// Labels are for [Client.List].
	Labels map[string]string
	// Tenant says whom the sandbox is for, in a program that serves several parties.
	// One tenant is never given the cached result of another's Setup.
	Tenant Tenant

	// Network says where the sandbox may connect. Its traffic goes through a gateway
	// in a process that has a handle on it, or that runs [Client.ServeNetwork].
	Network Network
	// Secrets are credentials that the sandbox can use and cannot read.
	Secrets []Secret

	// Limits that are set are enforced, or Create fails with ErrUnsupported. The
	// others default to 2 GiB of memory, 1,024 processes and 10 GiB of disk, as
	// far as the backend can enforce them; [Info] says how far that is.
	Limits Limits

	// TTL is how long the sandbox lives unless renewed, or NoExpiry. It then ends, and
	// its files with it. With no TTL it stops instead, once it has had no use and no
	// open handle for Options.DefaultTTL.
	TTL time.Duration
	// OnExpiry, if it is Stopped or Paused, is what the sandbox becomes when its TTL runs
	// out, in place of ending. Waking or resuming it then restarts the TTL.
	OnExpiry State
	// IdleTimeout, if not zero, stops the sandbox once it has not been in use for that
	// long, even if a handle is open. A use is a call, a connection to a port, or a
	// process that a command started. A paused sandbox is idle.
	IdleTimeout time.Duration
	// Keep is how long the sandbox may stay stopped before it ends, or KeepForever. The
	// default is 7 days, and no limit if it has a Name or a TTL that ends it.
	Keep time.Duration
	// Ephemeral ends the sandbox when the handle from Create is closed or this
	// process dies, even by SIGKILL.
	Ephemeral bool
	// StopOnClose is like Ephemeral, but stops the sandbox and so keeps its files.
	StopOnClose bool
}

// Validate reports the first thing wrong with s, as an [Error] of class ErrInvalid
// that names the field. Create calls it.
func (s Spec) Validate() error { return validate.Spec(s.parse()) }

// parse returns the form of s that the rest of Tiffin works with.
func (s Spec) parse() control.Spec {
	parsed := control.Spec{
		Image:       driver.ParseImage(s.Image),
		Toolchains:  s.Toolchains,
		Setup:       s.Setup,
		SetupFiles:  s.SetupFiles,
		Repo:        s.Repo,
		History:     s.History,
		Mounts:      s.Mounts,
		Workdir:     s.Workdir,
		User:        s.User,
		Env:         s.Env,
		Entrypoint:  s.Entrypoint,
		Name:        s.Name,
		Labels:      s.Labels,
		Tenant:      string(s.Tenant),
		Network:     control.Network(s.Network),
		Secrets:     convertAll(s.Secrets, func(secret Secret) control.Secret { return control.Secret(secret) }),
		Limits:      s.Limits,
		TTL:         s.TTL,
		OnExpiry:    wire.Expiry(s.OnExpiry),
		IdleTimeout: s.IdleTimeout,
		Keep:        s.Keep,
		Ephemeral:   s.Ephemeral,
		StopOnClose: s.StopOnClose,
	}
	if s.Prepare != nil {
		parsed.Prepare = func(ctx context.Context, files control.Files) error {
			return s.Prepare(ctx, &Files{files: files})
		}
	}
	return parsed
}
