package rpc

import (
	"context"
	"net/http"
	"time"

	"connectrpc.com/connect"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	api "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1/tiffinv1connect"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/dockerfile"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
)

// RegisterUploader adds to mux the three procedures that name files: Create, Build and Apply.
// Each call is made by a new client with opts, so the files are this machine's, and the
// bounds are those of the server that opts names.
func RegisterUploader(mux *http.ServeMux, opts core.Options) {
	u := uploader{opts: opts}
	unobserved := func(context.Context, string, time.Duration, *connect.Error) {}
	with := connect.WithInterceptors(interceptor{unobserved})
	mux.Handle(api.SandboxServiceCreateProcedure,
		connect.NewUnaryHandlerSimple(api.SandboxServiceCreateProcedure, u.create, with))
	mux.Handle(api.SnapshotServiceBuildProcedure,
		connect.NewServerStreamHandlerSimple(api.SnapshotServiceBuildProcedure, u.build, with))
	mux.Handle(api.SnapshotServiceApplyProcedure,
		connect.NewUnaryHandlerSimple(api.SnapshotServiceApplyProcedure, u.apply, with))
}

type uploader struct {
	opts core.Options
}

func (u uploader) create(ctx context.Context, req *v1.CreateRequest) (*v1.CreateResponse, error) {
	spec, err := specOf(req)
	if err != nil {
		return nil, err
	}
	client, err := core.Open(ctx, u.opts)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	sb, err := client.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	info, err := sb.Info(ctx)
	if err != nil {
		_ = sb.Kill(context.WithoutCancel(ctx)) // The caller will never know its id. At worst it stops once idle.
		return nil, err
	}
	return &v1.CreateResponse{Sandbox: sandboxOf(info)}, nil
}

func (u uploader) build(
	ctx context.Context, req *v1.BuildRequest, stream *connect.ServerStream[v1.BuildResponse],
) error {
	if err := (core.SnapshotOptions{Name: req.Tag}).Validate(); err != nil {
		return err
	}
	client, err := core.Open(ctx, u.opts)
	if err != nil {
		return err
	}
	defer client.Close()
	replies := startHeartbeat(stream)
	defer replies.Stop()
	builder := &steps.Builder{
		Client: client, Network: networkOf(req.Network), Limits: requestedLimits(req.Limits), NoCache: req.NoCache,
		// If a line cannot be sent, the caller has gone, and that ends the build.
		Log: func(line string) { _ = replies.Send(&v1.BuildResponse{Line: text(line)}) },
	}
	request := dockerfile.Request{Dir: req.Dir, Text: req.Dockerfile, Target: req.Target, Args: req.Args}
	state, err := dockerfile.Build(ctx, builder, request)
	if err != nil {
		return err
	}
	built, err := builder.Save(ctx, state, req.Tag)
	if err != nil {
		return err
	}
	return replies.Send(&v1.BuildResponse{Snapshot: snapshotOf(built)})
}

func (u uploader) apply(ctx context.Context, req *v1.ApplyRequest) (*v1.ApplyResponse, error) {
	client, err := core.Open(ctx, u.opts)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	sb, err := client.Connect(ctx, req.SandboxId)
	if err != nil {
		return nil, err
	}
	applied, err := sb.Apply(ctx, applyOptionsOf(req))
	return appliedOf(applied), err
}
