// Package terminal joins a command in a sandbox to this process's streams,
// terminal and signals, so that it behaves like a child process.
package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/tiffin-sandbox/tiffin/core"
)

// ErrBrokenPipe is the error of a write to Stdout or Stderr that nothing reads
// any more.
var ErrBrokenPipe = errors.New("broken pipe")

// Interrupted is the error of work that a signal to this process cut short.
type Interrupted struct {
	Signal core.Signal
}

func (i Interrupted) Error() string { return "interrupted by " + i.Signal.String() }

// A Terminal is this process's standard streams and signals.
type Terminal struct {
	Stdout, Stderr io.Writer

	signals   chan os.Signal
	diverted  atomic.Bool      // set while a command takes the signals
	forwarded chan core.Signal // where they go meanwhile
	keyboard  keyboard
}

// Open takes over the process's signals for the rest of its life. Outside
// [Terminal.Run], the first signal that asks the process to end cancels the
// returned context with an [Interrupted], and a second one does end it.
func Open(ctx context.Context) (context.Context, *Terminal) {
	t := &Terminal{
		Stdout:    output{os.Stdout},
		Stderr:    output{os.Stderr},
		signals:   make(chan os.Signal, 16),
		forwarded: make(chan core.Signal, 16),
	}
	// A broken pipe must be an error that leaves time to clean up. Ignoring
	// SIGPIPE would do that too, but child processes would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	for sig := range linuxSignals {
		if !signal.Ignored(sig) { // Under nohup, for one, SIGHUP must stay ignored.
			signal.Notify(t.signals, sig)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go t.dispatch(cancel)
	return ctx, t
}

func (t *Terminal) dispatch(cancel context.CancelCauseFunc) {
	for received := range t.signals {
		switch sig := linuxSignals[received]; {
		case t.diverted.Load():
			t.divert(sig)
		case asksToEnd(sig):
			signal.Stop(t.signals)
			cancel(Interrupted{sig})
			return
		}
	}
}

// divert queues a signal for the running command.
func (t *Terminal) divert(sig core.Signal) {
	select {
	case t.forwarded <- sig:
	default: // Pending signals merge, as they do in the kernel.
	}
}

func asksToEnd(sig core.Signal) bool { return sig != core.SIGUSR1 && sig != core.SIGUSR2 }

// output tells a broken pipe on a standard stream from one to a sandbox.
type output struct {
	file *os.File
}

func (o output) Write(p []byte) (int, error) {
	n, err := o.file.Write(p)
	if isBrokenPipe(err) {
		err = fmt.Errorf("write %s: %w", o.file.Name(), ErrBrokenPipe)
	}
	return n, err
}
