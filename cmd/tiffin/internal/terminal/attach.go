package terminal

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/tiffin-sandbox/tiffin/core"
)

// detachKey is Ctrl-], which leaves a command that has the keyboard.
const detachKey = 0x1d

// ErrDetached says that the user has left a command running.
var ErrDetached = errors.New("detached")

// Attach streams the output of a command that another process has started. Unlike Run, it
// forwards no signal and never kills the command. opts.Terminal says that it has a terminal.
func (t *Terminal) Attach(ctx context.Context, p *core.Process, opts Options) (core.Exit, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if opts.Terminal {
		restore, err := prepareTerminal(opts.Input)
		if err != nil {
			return core.Exit{}, err
		}
		defer restore()
		resized, size := watchSize(ctx), terminalSize()
		_ = p.Resize(ctx, size) // This fails if the command has ended, and its output is still wanted.
		go followSize(ctx, p, size, resized)
	}
	if opts.Input {
		go func() {
			if err := passInput(ctx, p, t.keyboard.until(ctx), opts.Terminal); err != nil {
				cancel(err)
			}
		}()
	}
	exit, err := p.Attach(ctx, 0, func(chunk core.Chunk) error {
		w := t.Stdout
		if chunk.Stderr {
			w = t.Stderr
		}
		_, err := w.Write(chunk.Data)
		return err
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return exit, err
}

// passInput copies input to a command, and closes the command's own when that ends.
func passInput(ctx context.Context, p *core.Process, input io.Reader, isKeyboard bool) error {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := input.Read(buffer)
		typed, detaches := buffer[:n], false
		if isKeyboard {
			typed, _, detaches = bytes.Cut(typed, []byte{detachKey})
		}
		switch err := p.Write(ctx, typed); {
		case err != nil:
			return err
		case detaches:
			return ErrDetached
		case ctx.Err() != nil: // Only this process is leaving, so the command's input stays open.
			return nil
		case errors.Is(readErr, io.EOF):
			return p.CloseStdin(ctx)
		case readErr != nil:
			return readErr
		}
	}
}
