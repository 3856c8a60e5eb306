package rpc

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

type commands struct{}

func (commands) Run(ctx context.Context, req *v1.RunRequest) (*v1.RunResponse, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	res, err := runCommand(ctx, sb, commandOf(req.Command))
	if err != nil {
		return nil, err
	}
	return &v1.RunResponse{
		Exit: outcomeOf(sb, &res.Exit), Stdout: text(res.Stdout), Stderr: text(res.Stderr),
		Dropped: res.StdoutDropped + res.StderrDropped + res.Missed,
	}, nil
}

// runCommand runs a command to its end. One that has an id outlives the call, so that a
// client that repeats the request finds it.
func runCommand(ctx context.Context, sb *core.Sandbox, cmd core.Command) (*core.Result, error) {
	if cmd.ID == "" {
		return sb.Commands.Run(ctx, cmd)
	}
	cmd.HoldOutput = true
	p, err := sb.Commands.Start(context.WithoutCancel(ctx), cmd)
	if err != nil {
		return nil, err
	}
	return p.Wait(ctx)
}

func (commands) Exec(ctx context.Context, req *v1.ExecRequest, stream *connect.ServerStream[v1.ExecResponse]) error {
	sb, p, err := startOrResume(ctx, req)
	if err != nil {
		return err
	}
	wrap := func(event *v1.ProcessEvent) *v1.ExecResponse { return &v1.ExecResponse{Event: event} }
	return follow(ctx, sb, p, req.Offset, stream, wrap)
}

// startOrResume returns the process of an Exec. One that the client has seen start must
// not start again, even if the sandbox no longer knows its id.
func startOrResume(ctx context.Context, req *v1.ExecRequest) (*core.Sandbox, *core.Process, error) {
	if !req.Resume {
		return start(ctx, req, req.Command, true)
	}
	sb, err := use(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	p, err := sb.Commands.Get(ctx, req.Command.GetId())
	if stop := sb.LastStop(); errors.Is(err, core.ErrNotFound) && !stop.At.IsZero() {
		err = fault.Stopped.Errorf("sandbox %s stopped, which kept its files and ended the command: %s",
			sb.ID(), stop.Reason)
	}
	return sb, p, err
}

func (commands) GetProcess(ctx context.Context, req *v1.GetProcessRequest) (*v1.GetProcessResponse, error) {
	_, p, err := processOf(ctx, req)
	if err != nil {
		return nil, err
	}
	return &v1.GetProcessResponse{Pid: int32(p.PID())}, nil
}

func (commands) Start(ctx context.Context, req *v1.StartRequest) (*v1.StartResponse, error) {
	_, p, err := start(ctx, req, req.Command, false)
	if err != nil {
		return nil, err
	}
	return &v1.StartResponse{ProcessId: p.ID(), Pid: int32(p.PID())}, nil
}

func (commands) Attach(
	ctx context.Context, req *v1.AttachRequest, stream *connect.ServerStream[v1.AttachResponse],
) error {
	sb, p, err := processOf(ctx, req)
	if err != nil {
		return err
	}
	wrap := func(event *v1.ProcessEvent) *v1.AttachResponse { return &v1.AttachResponse{Event: event} }
	return follow(ctx, sb, p, req.Offset, stream, wrap)
}

func (commands) GetOutput(ctx context.Context, req *v1.GetOutputRequest) (*v1.GetOutputResponse, error) {
	sb, p, err := processOf(ctx, req)
	if err != nil {
		return nil, err
	}
	out, err := p.Output(ctx, req.Offset)
	if err != nil {
		return nil, err
	}
	return &v1.GetOutputResponse{
		Stdout: []byte(out.Stdout), Stderr: []byte(out.Stderr), NextOffset: out.Next, Missed: out.Missed,
		Exit: outcomeOf(sb, out.Exit),
	}, nil
}

func (commands) ListProcesses(ctx context.Context, req *v1.ListProcessesRequest) (*v1.ListProcessesResponse, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	list, err := sb.Commands.List(ctx)
	return &v1.ListProcessesResponse{Processes: lists.Map(list, func(p core.ProcessInfo) *v1.Process {
		return &v1.Process{
			Id: p.ID, Pid: int32(p.PID), Args: lists.Map(p.Args, text), Script: text(p.Script), Terminal: p.Terminal,
			StartedAt: timestamp(p.StartedAt), Exit: exitOf(p.Exit),
		}
	})}, err
}

func (commands) WriteInput(ctx context.Context, req *v1.WriteInputRequest) (*v1.WriteInputResponse, error) {
	_, p, err := processOf(ctx, req)
	if err != nil {
		return nil, err
	}
	if err := p.Write(ctx, req.Data); err != nil {
		return nil, err
	}
	if req.Close {
		err = p.CloseStdin(ctx)
	}
	return &v1.WriteInputResponse{}, err
}

func (commands) Signal(ctx context.Context, req *v1.SignalRequest) (*v1.SignalResponse, error) {
	signal, err := core.ParseSignal(cmp.Or(req.Signal, core.SIGKILL.String()))
	if err != nil {
		return nil, err
	}
	_, p, err := processOf(ctx, req)
	if err != nil {
		return nil, err
	}
	return &v1.SignalResponse{}, p.Signal(ctx, signal)
}

func (commands) Resize(ctx context.Context, req *v1.ResizeRequest) (*v1.ResizeResponse, error) {
	_, p, err := processOf(ctx, req)
	if err != nil {
		return nil, err
	}
	return &v1.ResizeResponse{}, p.Resize(ctx, sizeOf(req.Size))
}

func (commands) EndSession(ctx context.Context, req *v1.EndSessionRequest) (*v1.EndSessionResponse, error) {
	return act[v1.EndSessionResponse](ctx, req, func(sb *core.Sandbox) error {
		return sb.Commands.EndSession(ctx, req.Session)
	})
}

// start starts a command, and finishes doing so even if the caller goes, since it
// may come back for it. With holdOutput, the command waits for its output to be read.
func start(
	ctx context.Context, req sandboxRequest, command *v1.Command, holdOutput bool,
) (*core.Sandbox, *core.Process, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	cmd := commandOf(command)
	cmd.HoldOutput = holdOutput
	p, err := sb.Commands.Start(context.WithoutCancel(ctx), cmd)
	return sb, p, err
}

// follow streams a process's start, its output from an offset, and its exit. The
// function wrap makes the stream's message of each event.
func follow[T any](
	ctx context.Context, sb *core.Sandbox, p *core.Process, offset int64,
	stream *connect.ServerStream[T], wrap func(*v1.ProcessEvent) *T,
) error {
	out := startHeartbeat(stream)
	defer out.Stop()

	// Attach must run even if the client has gone, because that frees the output that
	// the sandbox holds back. If this send fails, so does that of the first chunk.
	started := &v1.Process{Id: p.ID(), Pid: int32(p.PID())}
	_ = out.Send(wrap(&v1.ProcessEvent{Event: &v1.ProcessEvent_Started{Started: started}}))

	exit, err := p.Attach(ctx, offset, func(c core.Chunk) error {
		chunk := &v1.Chunk{Offset: c.Offset, Stderr: c.Stderr, Data: c.Data}
		return out.Send(wrap(&v1.ProcessEvent{Event: &v1.ProcessEvent_Output{Output: chunk}}))
	})
	if err != nil {
		return err
	}
	return out.Send(wrap(&v1.ProcessEvent{Event: &v1.ProcessEvent_Exit{Exit: outcomeOf(sb, &exit)}}))
}

// A processRequest names a sandbox and one of its processes.
type processRequest interface {
	sandboxRequest
	GetProcessId() string
}

// processOf returns the process that a request names, and its sandbox.
func processOf(ctx context.Context, req processRequest) (*core.Sandbox, *core.Process, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	p, err := sb.Commands.Get(ctx, req.GetProcessId())
	return sb, p, err
}

func commandOf(c *v1.Command) core.Command {
	cmd := core.Command{
		ID: c.GetId(), Args: c.GetArgs(), Script: c.GetScript(), Session: c.GetSession(),
		Dir: c.GetDir(), Env: c.GetEnv(), User: c.GetUser(), Timeout: c.GetTimeout().AsDuration(),
		OpenStdin: c.GetOpenStdin(), CombineOutput: c.GetCombineOutput(),
	}
	if len(c.GetStdin()) > 0 {
		cmd.Stdin = bytes.NewReader(c.Stdin)
	}
	if c.GetTerminal() != nil {
		cmd.Terminal = new(sizeOf(c.Terminal))
	}
	return cmd
}

func sizeOf(size *v1.TerminalSize) core.TerminalSize {
	return core.TerminalSize{Cols: int(size.GetCols()), Rows: int(size.GetRows())}
}

func exitOf(e *core.Exit) *v1.Exit {
	if e == nil {
		return nil
	}
	return &v1.Exit{
		ExitCode: int32(e.ExitCode), Signal: e.Signal.String(), TimedOut: e.TimedOut, OutOfMemory: e.OutOfMemory,
		SessionEnded: e.SessionEnded, Duration: durationpb.New(e.Duration),
	}
}

// outcomeOf is exitOf for the client that has followed a command, and so is told why
// its network may have failed.
func outcomeOf(sb *core.Sandbox, e *core.Exit) *v1.Exit {
	exit := exitOf(e)
	if exit != nil {
		exit.Refusals = newRefusals(sb)
	}
	return exit
}
