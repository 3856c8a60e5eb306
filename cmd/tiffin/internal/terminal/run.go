package terminal

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// This many interrupts, each within insistGap of the last, kill a command
	// that would otherwise hold the user's terminal for ever.
	insistCount = 3
	insistGap   = time.Second

	// drainGrace is how long the output of a command that a forwarded signal
	// killed may wait for a reader.
	drainGrace = 2 * time.Second

	// startGrace is how long a signal waits for the command that it is meant for to start.
	startGrace = 500 * time.Millisecond

	killTimeout = 5 * time.Second
	resumePoll  = 250 * time.Millisecond
)

// Options say what a command gets besides this process's output streams.
type Options struct {
	// Input passes standard input on. Otherwise the command's input is empty.
	Input bool
	// Terminal gives the command a terminal, which follows the size of this
	// process's. With Input, keys such as Ctrl-C go to it as they are typed.
	Terminal bool
}

// Run runs cmd in sb, streams its output and forwards signals to it. If Run
// fails once the command has started, it kills the command.
func (t *Terminal) Run(ctx context.Context, sb *core.Sandbox, cmd core.Command, opts Options) (core.Exit, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	cmd.Stdout, cmd.Stderr = t.Stdout, t.Stderr
	switch {
	case opts.Input && opts.Terminal:
		cmd.Stdin = &input{r: t.keyboard.until(ctx), fail: cancel, terminal: true}
	case opts.Input:
		cmd.Stdin = &input{r: os.Stdin, fail: cancel}
	case opts.Terminal:
		cmd.Stdin = strings.NewReader("") // A terminal's input would otherwise stay open.
	}
	var resized <-chan os.Signal
	if opts.Terminal {
		restore, err := prepareTerminal(opts.Input)
		if err != nil {
			return core.Exit{}, err
		}
		defer restore()
		resized = watchSize(ctx)
		cmd.Terminal = new(terminalSize())
	}

	t.diverted.Store(true)
	defer t.diverted.Store(false)
	p, err := t.start(ctx, cancel, sb, cmd)
	if err != nil {
		return core.Exit{}, err
	}
	go t.forward(ctx, cancel, sb, p)
	if opts.Terminal {
		go followSize(ctx, p, *cmd.Terminal, resized)
	}

	result, err := p.Wait(ctx)
	if err == nil && result.Signal == core.SIGKILL {
		err = context.Cause(ctx) // core kills a command whose input broke off
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		_ = p.Kill(ctx) // This fails if the sandbox is gone, which err already says.
		return core.Exit{}, err
	}
	return result.Exit, nil
}

// start starts cmd. A signal that comes meanwhile stays pending for it, unless the sandbox
// is slow to start it: then start calls giveUp, since the user wants this process to end.
func (t *Terminal) start(
	ctx context.Context, giveUp context.CancelCauseFunc, sb *core.Sandbox, cmd core.Command,
) (*core.Process, error) {
	started := make(chan struct{})
	defer close(started)
	go func() {
		select {
		case sig := <-t.forwarded:
			var patience <-chan time.Time
			if asksToEnd(sig) {
				patience = time.After(startGrace)
			}
			select {
			case <-patience:
				giveUp(Interrupted{sig})
			case <-started:
				t.divert(sig)
			}
		case <-started:
		}
	}()
	return sb.Commands.Start(ctx, cmd)
}

// forward passes signals to p until ctx ends. It calls giveUp when waiting for
// p would keep this process alive against its user's wish.
func (t *Terminal) forward(ctx context.Context, giveUp context.CancelCauseFunc, sb *core.Sandbox, p *core.Process) {
	var (
		interrupts    int
		lastInterrupt time.Time
	)
	for {
		var sig core.Signal
		select {
		case sig = <-t.forwarded:
		case <-ctx.Done():
			return
		}
		if sig == core.SIGINT {
			if time.Since(lastInterrupt) > insistGap {
				interrupts = 0
			}
			lastInterrupt = time.Now()
			interrupts++
			if interrupts == insistCount {
				giveUp(Interrupted{sig})
				return
			}
		}
		// In the background, since a guest that is slow to answer must not
		// hold up the next signal. If it is gone, Wait reports that.
		go func() {
			if signalWhenRunning(ctx, sb, p, sig) == nil && diedOf(ctx, sb, p, sig) {
				giveUp(Interrupted{sig})
			}
		}()
	}
}

// signalWhenRunning sends sig to p. While the sandbox is paused the signal stays
// pending, as it would for a stopped process.
func signalWhenRunning(ctx context.Context, sb *core.Sandbox, p *core.Process, sig core.Signal) error {
	err := p.Signal(ctx, sig)
	for errors.Is(err, core.ErrPaused) {
		select {
		case <-time.After(resumePoll):
		case <-ctx.Done():
			return err
		}
		if info, infoErr := sb.Info(ctx); infoErr == nil && info.State != core.Paused {
			err = p.Signal(ctx, sig)
		}
	}
	return err
}

// diedOf reports whether, after drainGrace, sig has killed p while ctx still
// runs. That means that p's last output is stuck behind a stalled reader.
func diedOf(ctx context.Context, sb *core.Sandbox, p *core.Process, sig core.Signal) bool {
	select {
	case <-time.After(drainGrace):
	case <-ctx.Done():
		return false
	}
	list, err := sb.Commands.List(ctx)
	return err == nil && slices.ContainsFunc(list, func(info core.ProcessInfo) bool {
		return info.ID == p.ID() && info.Exit != nil && info.Exit.Signal == sig
	})
}
