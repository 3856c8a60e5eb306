package remote

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// commandCalls is a control.Commands on a server.
type commandCalls struct{ target }

func (c commandCalls) Run(ctx context.Context, req wire.StartRequest, streams control.Streams) (control.Outcome, error) {
	req.ID = cmp.Or(req.ID, control.NewProcessID("p"))
	call := begin(ctx, c.target, relay.Run, runRequest(req, streams))
	defer call.close()
	go sendInput(call, streams.Stdin)
	outcome, err := finishOutput(call, streams.Output, true)
	if err != nil && call.reply == nil {
		// The server kills it too when the call ends, but the caller must not go on before that.
		c.killAbandoned(ctx, req.ID)
	}
	return outcome, err
}

func (c commandCalls) Start(
	ctx context.Context, req wire.StartRequest, streams control.Streams,
) (control.Process, error) {
	req.ID = cmp.Or(req.ID, control.NewProcessID("p"))
	// The call outlives ctx once the command has started.
	call := begin(context.WithoutCancel(ctx), c.target, relay.Start, runRequest(req, streams))
	if ctx.Err() != nil {
		call.abort(context.Cause(ctx))
	}
	stopWatching := context.AfterFunc(ctx, func() { call.abort(context.Cause(ctx)) })
	var started relay.Process
	err := call.receive(&started)
	if !stopWatching() {
		err = context.Cause(ctx)
		c.killAbandoned(ctx, req.ID)
	}
	if err != nil {
		call.close()
		return nil, err
	}

	go sendInput(call, streams.Stdin)
	go func() {
		defer call.close()
		wantsOutput := streams.Output != nil
		outcome, err := finishOutput(call, streams.Output, wantsOutput)
		if wantsOutput {
			streams.Done(outcome, err)
		}
	}()
	return process{c.target, started}, nil
}

func runRequest(req wire.StartRequest, streams control.Streams) relay.RunRequest {
	return relay.RunRequest{Command: req, HasInput: streams.Stdin != nil, WantsOutput: streams.Output != nil}
}

// sendInput sends a command's input as it comes, unless that is nil. If it cannot be read, the
// call ends, and the server kills the command.
func sendInput(call *call[control.Outcome], input io.Reader) {
	if input == nil {
		return
	}
	_, err := io.Copy(call, input)
	if err == nil {
		_ = call.Send(relay.KindEnd, nil) // Reading reports a failure.
	} else if !call.HasFailedToSend() {
		call.abort(fmt.Errorf("read the command's input: %w", err))
	}
}

// finishOutput delivers a command's output. mustEnd says that the reply has to hold an exit.
func finishOutput(call *call[control.Outcome], output func(control.Chunk) error, mustEnd bool) (control.Outcome, error) {
	outcome, err := call.finish(deliverTo(output))
	if err == nil && mustEnd && outcome.Exit == nil {
		err = fault.Protocol.Errorf("the server ended the output of a process that still runs")
	}
	return outcome, err
}

// deliverTo returns the function that gives frames to output, which may be nil.
func deliverTo(output func(control.Chunk) error) func(*relay.Frame) error {
	return func(frame *relay.Frame) error {
		chunk, ok := frame.Output()
		if !ok || output == nil {
			return relay.Unexpected(frame)
		}
		return output(chunk)
	}
}

// killAbandoned kills a command that nobody waits for any more, even if ctx is done.
func (c commandCalls) killAbandoned(ctx context.Context, id string) {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	// This fails if the command never started, or the server cannot be reached.
	_ = tell(ctx, c.target, relay.Abandon, id)
}

func (c commandCalls) List(ctx context.Context) ([]wire.ProcessInfo, error) {
	return ask(ctx, c.target, relay.Processes, relay.None{})
}

func (c commandCalls) Get(ctx context.Context, id string) (control.Process, error) {
	found, err := ask(ctx, c.target, relay.GetProcess, id)
	if err != nil {
		return nil, err
	}
	return process{c.target, found}, nil
}

func (c commandCalls) EndSession(ctx context.Context, session string) error {
	return tell(ctx, c.target, relay.EndSession, session)
}

// A process is a control.Process on a server.
type process struct {
	target
	found relay.Process
}

func (p process) ID() string { return p.found.ID }
func (p process) PID() int   { return p.found.PID }

func (p process) Attach(ctx context.Context, offset int64, output func(control.Chunk) error) (control.Outcome, error) {
	return p.read(ctx, relay.ProcessRequest{Offset: offset, Follow: true}, output)
}

func (p process) Output(ctx context.Context, offset int64, output func(control.Chunk) error) (control.Outcome, error) {
	return p.read(ctx, relay.ProcessRequest{Offset: offset}, output)
}

func (p process) read(
	ctx context.Context, req relay.ProcessRequest, output func(control.Chunk) error,
) (control.Outcome, error) {
	req.Process, req.WantsOutput = p.found, output != nil
	call := begin(ctx, p.target, relay.Attach, req)
	defer call.close()
	return finishOutput(call, output, req.Follow)
}

func (p process) Write(ctx context.Context, data []byte) error {
	for piece := range slices.Chunk(data, wire.MaxData) {
		if err := tell(ctx, p.target, relay.Input, relay.ProcessRequest{Process: p.found, Data: piece}); err != nil {
			return err
		}
	}
	return nil
}

func (p process) CloseStdin(ctx context.Context) error {
	return tell(ctx, p.target, relay.CloseInput, relay.ProcessRequest{Process: p.found})
}

func (p process) Resize(ctx context.Context, cols, rows uint16) error {
	return tell(ctx, p.target, relay.Resize, relay.ProcessRequest{Process: p.found, Cols: cols, Rows: rows})
}

func (p process) Signal(ctx context.Context, sig control.Signal) error {
	return tell(ctx, p.target, relay.Signal, relay.ProcessRequest{Process: p.found, Signal: sig})
}
