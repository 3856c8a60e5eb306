// Package rpc is the Connect API: a translation of tiffin.v1 onto a tenant's fleet.
package rpc

import (
	"context"
	"math"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	api "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1/tiffinv1connect"
)

// Options adjust the handlers.
type Options struct {
	// MaxMessage bounds one request, or one message of a stream.
	MaxMessage int
	// Preview returns the URL and the token of a port of a sandbox that is the caller's.
	Preview func(ctx context.Context, id string, port int) (url, token string, err error)
	// Observe is told of each call that has ended.
	Observe Observer
}

// An Observer is told how a call ended. Its context has the tenant.
type Observer func(ctx context.Context, procedure string, took time.Duration, err *connect.Error)

// Register adds the services to mux. Each request must have a tenant in its context.
func Register(mux *http.ServeMux, opts Options) {
	with := connect.WithHandlerOptions(
		connect.WithInterceptors(interceptor{opts.Observe}),
		connect.WithReadMaxBytes(opts.MaxMessage),
		connect.WithCompressMinBytes(math.MaxInt), // gzip is slower than the links that this runs over
	)
	mux.Handle(api.NewSandboxServiceHandler(sandboxes{opts.Preview}, with))
	commandPath, commandHandler := api.NewCommandServiceHandler(commands{}, with)
	mux.Handle(commandPath, commandHandler)
	mux.Handle(api.CommandServiceExecProcedure, delayFlushes(commandHandler))
	mux.Handle(api.NewFileServiceHandler(files{}, with))
	mux.Handle(api.NewCodeServiceHandler(code{}, with))
	mux.Handle(api.NewSnapshotServiceHandler(snapshots{}, with))
	mux.Handle(api.NewVolumeServiceHandler(volumes{}, with))

	reflector := grpcreflect.NewStaticReflector(api.SandboxServiceName, api.CommandServiceName, api.FileServiceName,
		api.CodeServiceName, api.SnapshotServiceName, api.VolumeServiceName)
	mux.Handle(grpcreflect.NewHandlerV1(reflector, connect.WithReadMaxBytes(opts.MaxMessage)))
	mux.Handle(grpcreflect.NewHandlerV1Alpha(reflector, connect.WithReadMaxBytes(opts.MaxMessage)))
}

// interceptor converts and reports the outcome of each call.
type interceptor struct {
	observe Observer
}

func (i interceptor) finish(ctx context.Context, spec connect.Spec, began time.Time, err error) error {
	if err == nil {
		i.observe(ctx, spec.Procedure, time.Since(began), nil)
		return nil
	}
	converted := Error(ctx, err)
	i.observe(ctx, spec.Procedure, time.Since(began), converted)
	return converted
}

func (i interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		began := time.Now()
		res, err := next(ctx, req)
		return res, i.finish(ctx, req.Spec(), began, err)
	}
}

func (i interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		began := time.Now()
		return i.finish(ctx, conn.Spec(), began, next(ctx, conn))
	}
}

func (interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// text makes a sandbox's string fit for protobuf, which takes only UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, string(utf8.RuneError)) }

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
