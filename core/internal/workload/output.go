package workload

import (
	"context"
	"crypto/rand"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// An outputReader reads a process's output, and picks up where it was after a dropped
// connection.
type outputReader struct {
	process *process
	// name is wire.AttachRequest.Reader. The default is random.
	name string
	// start, if not nil, starts the process too.
	start *wire.StartRequest
	// startCall, if not nil, is read before any other call is made.
	startCall *startCall
	// follow reads until the process ends, and not just what is there.
	follow bool
	// deliver gets the output. If it is nil, the guest sends none.
	deliver func(control.Chunk) error
	// onStarted, if not nil, is called once the process is known to exist.
	onStarted func()

	started bool  // whether the process is known to exist
	offset  int64 // of the next byte wanted
	missed  int64
}

// run returns the state of the process. With follow, that has an Exit.
func (r *outputReader) run(ctx context.Context) (wire.ProcessState, error) {
	if r.name == "" {
		r.name = rand.Text()
	}
	var state wire.ProcessState
	err := r.process.link.Retry(ctx, func(*link.Link) (progress bool, err error) {
		if first := r.startCall; first != nil {
			r.startCall = nil
			return true, r.readStartCall(ctx, first, &state)
		}
		call, err := r.open(ctx)
		if err != nil {
			return false, err
		}
		defer call.Close()
		progress, err = r.readFrames(call, &state)
		return progress, call.Err(err)
	})
	if err == nil && r.follow && state.Exit == nil {
		return state, fault.Protocol.Errorf("the guest ended the output of a process that still runs")
	}
	return state, err
}

// open makes the call that starts the process, or that attaches to it.
func (r *outputReader) open(ctx context.Context) (*link.Call, error) {
	guest := r.process.link
	opts := link.Options{Patient: true}
	if r.start != nil && !r.started {
		return link.Open(ctx, guest, wire.Start, *r.start, opts)
	}
	req := wire.AttachRequest{
		ID:     r.process.id,
		Reader: r.name,
		Offset: r.offset,
		Follow: r.follow,
		Quiet:  r.deliver == nil,
	}
	return link.Open(ctx, guest, wire.Attach, req, opts)
}

// readStartCall is the reader's first attempt, on a call that is already open.
func (r *outputReader) readStartCall(ctx context.Context, first *startCall, state *wire.ProcessState) error {
	stop := context.AfterFunc(ctx, first.call.Close)
	defer stop()
	err := r.seek(first.first)
	if err == nil {
		_, err = r.readFrames(first.call, state)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return first.call.Err(err)
}

// readFrames reads up to the call's reply, and reports whether any frame came.
func (r *outputReader) readFrames(call *link.Call, state *wire.ProcessState) (progress bool, err error) {
	if err := call.Flush(); err != nil {
		return false, err
	}
	for {
		kind, payload, err := call.Next()
		if err != nil {
			return progress, err
		}
		progress = true
		if kind == wire.KindReply {
			return true, wire.Decode(payload, state)
		}
		if err := r.handleFrame(kind, payload); err != nil {
			return true, err
		}
	}
}

func (r *outputReader) handleFrame(kind wire.Kind, payload []byte) error {
	switch {
	case kind == wire.KindMessage:
		var event wire.OutputEvent
		if err := wire.Decode(payload, &event); err != nil {
			return err
		}
		return r.seek(event)
	case (kind == wire.KindData || kind == wire.KindStderr) && r.deliver != nil:
		chunk := control.Chunk{Offset: r.offset, Stderr: kind == wire.KindStderr, Data: payload}
		r.offset += int64(len(payload))
		return r.deliver(chunk)
	}
	return wire.Unexpected(kind)
}

// seek takes the guest's word on where the output goes on.
func (r *outputReader) seek(event wire.OutputEvent) error {
	if event.Offset < r.offset {
		return fault.Protocol.Errorf("the guest moved the output back from %d to %d", r.offset, event.Offset)
	}
	r.missed += event.Offset - r.offset
	r.offset = event.Offset
	if !r.started && r.onStarted != nil {
		r.onStarted()
	}
	r.started = true
	r.process.link.Commit()
	return nil
}
