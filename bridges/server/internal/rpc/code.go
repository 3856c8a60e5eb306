package rpc

import (
	"context"
	"encoding/json"
	"io"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
)

type code struct{}

func (code) RunCode(
	ctx context.Context, req *v1.RunCodeRequest, stream *connect.ServerStream[v1.RunCodeResponse],
) error {
	sb, err := use(ctx, req)
	if err != nil {
		return err
	}
	out := startHeartbeat(stream)
	defer out.Stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	send := func(message *v1.RunCodeResponse) {
		if err := out.Send(message); err != nil {
			cancel(err)
		}
	}
	run, err := sb.Code.Run(ctx, core.Cell{
		Code: req.Code, Language: req.Language, Context: req.Context, Env: req.Env, Timeout: req.Timeout.AsDuration(),
		Stdout: io.Discard, Stderr: io.Discard,
		OnStdout: func(s string) { send(&v1.RunCodeResponse{Event: &v1.RunCodeResponse_Stdout{Stdout: s}}) },
		OnStderr: func(s string) { send(&v1.RunCodeResponse{Event: &v1.RunCodeResponse_Stderr{Stderr: s}}) },
		OnResult: func(d core.Display) {
			send(&v1.RunCodeResponse{Event: &v1.RunCodeResponse_Result{Result: displayOf(d)}})
		},
	})
	if err != nil {
		return err
	}
	end := &v1.Execution{
		Context: text(run.Context), Count: int32(run.Count), ExitCode: int32(run.ExitCode),
		Interrupted: run.Interrupted, TimedOut: run.TimedOut, OutOfMemory: run.OutOfMemory,
		StateLost: run.StateLost, Restarted: run.Restarted,
		Duration: durationpb.New(run.Duration), Refusals: newRefusals(sb),
	}
	if e := run.Error; e != nil {
		end.Error = &v1.CellError{Name: text(e.Name), Message: text(e.Message), Traceback: text(e.Traceback)}
	}
	return out.Send(&v1.RunCodeResponse{Event: &v1.RunCodeResponse_End{End: end}})
}

func (code) CreateContext(ctx context.Context, req *v1.CreateContextRequest) (*v1.CreateContextResponse, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	spec := core.ContextSpec{Name: req.Name, Language: req.Language, Dir: req.Dir, Env: req.Env, User: req.User}
	info, err := sb.Code.Create(ctx, spec)
	return &v1.CreateContextResponse{Context: contextOf(info)}, err
}

func (code) ListContexts(ctx context.Context, req *v1.ListContextsRequest) (*v1.ListContextsResponse, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	list, err := sb.Code.List(ctx)
	return &v1.ListContextsResponse{Contexts: lists.Map(list, contextOf)}, err
}

func (code) InterruptContext(
	ctx context.Context, req *v1.InterruptContextRequest,
) (*v1.InterruptContextResponse, error) {
	return act[v1.InterruptContextResponse](ctx, req, func(sb *core.Sandbox) error {
		return sb.Code.Interrupt(ctx, req.Name)
	})
}

func (code) RestartContext(ctx context.Context, req *v1.RestartContextRequest) (*v1.RestartContextResponse, error) {
	return act[v1.RestartContextResponse](ctx, req, func(sb *core.Sandbox) error {
		return sb.Code.Restart(ctx, req.Name)
	})
}

func (code) RemoveContext(ctx context.Context, req *v1.RemoveContextRequest) (*v1.RemoveContextResponse, error) {
	return act[v1.RemoveContextResponse](ctx, req, func(sb *core.Sandbox) error {
		return sb.Code.Remove(ctx, req.Name)
	})
}

func contextOf(info core.ContextInfo) *v1.Context {
	return &v1.Context{
		Name: text(info.Name), Language: text(info.Language), Dir: text(info.Dir),
		Count: int32(info.Count), Busy: info.Busy,
	}
}

func displayOf(d core.Display) *v1.Display {
	display := &v1.Display{
		Main: d.Main, Text: text(d.Text), Html: text(d.HTML), Markdown: text(d.Markdown), Latex: text(d.LaTeX),
		Svg: text(d.SVG), Javascript: text(d.JavaScript), Png: d.PNG, Jpeg: d.JPEG, Pdf: d.PDF,
		Json: text(string(d.JSON)), Extra: make(map[string]string),
	}
	if d.Table != nil {
		table, _ := json.Marshal(d.Table) // The table was decoded from JSON, so it can be encoded.
		display.Table = text(string(table))
	}
	for kind, value := range d.Extra {
		display.Extra[text(kind)] = text(string(value))
	}
	return display
}
