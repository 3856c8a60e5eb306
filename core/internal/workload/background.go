package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// quickExit is how long a command that holds its output has to end before a second call
// watches for its exit. Most do end that soon, and their reader records it.
const quickExit = 100 * time.Millisecond

// A startCall is the call that started a command and goes on to carry its output,
// which spares the first reader a round trip.
type startCall struct {
	call   *link.Call
	first  wire.OutputEvent
	expiry *time.Timer // closes the call, unless a reader stops it
}

// start starts a command in the background. With req.Hold, the guest drops none of
// its output before the first reader comes.
func (p *process) start(ctx context.Context, req wire.StartRequest) error {
	if !req.Hold {
		state, err := link.Do(ctx, p.link, wire.Start, req)
		p.pid = state.PID
		return err
	}
	ctx, cancel := link.Bound(ctx)
	defer cancel()
	var first wire.OutputEvent
	call, err := link.Tunnel(ctx, p.link, wire.Start, req, &first)
	if err != nil {
		return err
	}
	p.pid = first.PID
	p.startCall.Store(&startCall{call: call, first: first, expiry: time.AfterFunc(control.HoldTime, call.Close)})
	return nil
}

// takeStartCall returns the call that holds the output, which the caller must close.
// It returns nil if there was none, it has expired, or another reader has taken it.
func (p *process) takeStartCall() *startCall {
	first := p.startCall.Swap(nil)
	if first == nil || !first.expiry.Stop() {
		return nil
	}
	return first
}

// supervise serves a started command's streams, and records its exit, for as long as
// the handle is open.
func (p *process) supervise(req wire.StartRequest, streams control.Streams) {
	// The calls need no other end than this, since they all end with the link.
	ctx, cancel := context.WithCancelCause(context.Background())
	if streams.Stdin != nil {
		go p.copyStdin(ctx, streams.Stdin, func(err error) {
			cancel(err) // This comes first, so that the caller hears the cause and not just the kill.
			p.killAbandoned(ctx)
		})
	}
	if streams.Output == nil {
		p.workload.Go(func(handleCtx context.Context) {
			defer cancel(nil)
			if req.Hold && p.exitsQuickly(handleCtx) {
				return
			}
			_, _ = p.read(ctx, &outputReader{process: p, follow: true}) // It is only for the audit trail.
		})
		return
	}
	// This is not one of the handle's tasks, because Close must not wait for the
	// caller's writers.
	go func() {
		defer cancel(nil)
		stopWatchdog := p.enforceTimeout(req.Timeout, cancel)
		defer stopWatchdog()
		streams.Done(p.Attach(ctx, 0, p.delivery.measure(streams.Output)))
	}()
}

// exitsQuickly reports whether the command's exit is recorded within quickExit.
func (p *process) exitsQuickly(ctx context.Context) bool {
	select {
	case <-p.exitRecorded:
		return true
	case <-ctx.Done():
		return false
	case <-time.After(quickExit):
		return false
	}
}

// copyStdin copies r to the command's input, and then closes that. It calls fail if
// the copy is cut short, since a command must not take part of its input for the whole.
func (p *process) copyStdin(ctx context.Context, r io.Reader, fail func(error)) {
	buf := make([]byte, wire.MaxData)
	var offset int64
	for {
		n, readErr := r.Read(buf)
		if n > 0 {
			err := p.input(ctx, wire.InputRequest{Data: buf[:n], Offset: new(offset)})
			if errors.Is(err, fault.Unavailable) {
				fail(err)
			}
			if err != nil {
				return // Any other error means that the command has stopped reading.
			}
			offset += int64(n)
		}
		switch {
		case readErr == io.EOF: // As in io.Copy, an EOF that is wrapped is a failure.
			_ = p.CloseStdin(ctx)
			return
		case readErr != nil:
			fail(fmt.Errorf("read the command's input: %w", readErr))
			return
		case ctx.Err() != nil:
			return
		}
	}
}
