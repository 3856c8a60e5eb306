package rpc

import (
	"context"

	"connectrpc.com/connect"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/internal/build/dockerfile"
)

func (snapshots) Build(
	ctx context.Context, req *v1.BuildRequest, stream *connect.ServerStream[v1.BuildResponse],
) error {
	replies := startHeartbeat(stream)
	defer replies.Stop()
	// If a line cannot be sent, the client has gone, and that ends the build.
	log := func(line string) { _ = replies.Send(&v1.BuildResponse{Line: text(line)}) }
	opts := fleet.BuildOptions{Network: networkOf(req.Network), Limits: requestedLimits(req.Limits), Log: log}
	built, err := fleet.From(ctx).BuildDockerfile(ctx, fleet.DockerfileBuild{
		BuildOptions: opts,
		Request:      dockerfile.Request{Dir: req.Dir, Text: req.Dockerfile, Target: req.Target, Args: req.Args},
		Files:        req.Files,
		Tag:          req.Tag,
		NoCache:      req.NoCache,
	})
	if err != nil {
		return err
	}
	return replies.Send(&v1.BuildResponse{Snapshot: snapshotOf(built)})
}
