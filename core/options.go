package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const defaultTTL = 15 * time.Minute

// Options configure a Client. The zero value picks a backend that works here.
type Options struct {
	// Backend names a registered adapter, such as "local". The default is
	// $TIFFIN_BACKEND, then "remote" if $TIFFIN_URL is set, and then the first that
	// works on this machine. A backend that was named and does not work is an error,
	// never a fallback.
	Backend string
	// Adapter is a backend with settings of its own, in place of Backend.
	Adapter driver.Adapter

	// Home is the state folder. The default is $TIFFIN_HOME, and then "tiffin"
	// in the user's state folder, such as ~/.local/state.
	Home string

	// DefaultTTL is how long a sandbox whose Spec has no TTL and no IdleTimeout keeps
	// running with no use and no open handle. The default is 15 minutes.
	DefaultTTL time.Duration
	// MaxLifetime, if not zero, bounds each run of the sandboxes that this client
	// creates. One stops that long after it was created or woken, whoever renews it.
	MaxLifetime time.Duration
	// MaxSetups, if not zero, is how many results of set-up scripts Home keeps. A
	// new one takes the place of the one that has gone unused for longest.
	MaxSetups int
	// ManualKeepAlive stops open handles from keeping their sandboxes alive, and
	// leaves that to [Sandbox.KeepAlive]. It is for a server, whose handles outlast
	// the use that its own clients make of them.
	ManualKeepAlive bool
	// Admit, if not nil, is asked before this client creates, forks or wakes a sandbox,
	// and its error refuses that. Otherwise done is called once the sandbox runs, or has
	// failed to. It may list sandboxes, and must not use the one in question.
	Admit func(context.Context, Admission) (done func(), err error)
	// AdmitWrite, if not nil, is asked before each call that could make a sandbox take
	// more of the disk: a command, a cell, a write, a snapshot or a checkpoint. Its error
	// refuses the call. Reading and removing files are never refused.
	AdmitWrite func(ctx context.Context, id string) error

	// Egress is how the sandboxes that have a network reach it.
	Egress Egress

	// Logger gets notices, such as the one build of the guest, and failures in
	// the background. The default is slog.Default().
	Logger *slog.Logger
	// Progress, if not nil, is told how long work, such as the pull of an image,
	// is going. It may be called concurrently.
	Progress func(Progress)
}

// An Admission is a sandbox that is about to run.
type Admission struct {
	ID     string
	Labels map[string]string
	// IsNew is false for a sandbox that is waking.
	IsNew bool
}

// Progress is the state of a long task.
type Progress = driver.Progress

func (o *Options) validate() error {
	errNegative := errors.New("is negative")
	switch {
	case o.Adapter != nil && o.Backend != "" && o.Backend != o.Adapter.Name():
		conflict := fmt.Errorf("it is %q, but the adapter that was also given is %q", o.Backend, o.Adapter.Name())
		return fault.InvalidField("Options.Backend", fault.WithHint(conflict, "set only one"))
	case o.DefaultTTL < 0:
		return fault.InvalidField("Options.DefaultTTL", errNegative)
	case o.MaxLifetime < 0:
		return fault.InvalidField("Options.MaxLifetime", errNegative)
	case o.MaxSetups < 0:
		return fault.InvalidField("Options.MaxSetups", errNegative)
	}
	return nil
}

func (o *Options) fillDefaults() (err error) {
	o.Backend = cmp.Or(o.Backend, os.Getenv("TIFFIN_BACKEND"))
	o.DefaultTTL = cmp.Or(o.DefaultTTL, defaultTTL)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Home = cmp.Or(o.Home, os.Getenv("TIFFIN_HOME"))
	if o.Home == "" {
		dir, err := userStateDir()
		if err != nil {
			return fault.WithHint(fault.Invalid.Errorf("found no state folder (%w)", err), "set TIFFIN_HOME")
		}
		o.Home = filepath.Join(dir, "tiffin")
	}
	o.Home, err = filepath.Abs(o.Home)
	return err
}

// userStateDir returns where the user's programs keep their state.
func userStateDir() (string, error) {
	if runtime.GOOS == "windows" {
		return os.UserCacheDir() // This is %LocalAppData%.
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}
