package rpc

import (
	"context"

	"connectrpc.com/connect"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

type snapshots struct{}

func (snapshots) CreateSnapshot(
	ctx context.Context, req *v1.CreateSnapshotRequest,
) (*v1.CreateSnapshotResponse, error) {
	snapshot, err := fleet.From(ctx).CreateSnapshot(ctx, req.SandboxId, core.SnapshotOptions{Name: req.Name})
	return &v1.CreateSnapshotResponse{Snapshot: snapshotOf(snapshot)}, err
}

func (snapshots) ListSnapshots(ctx context.Context, _ *v1.ListSnapshotsRequest) (*v1.ListSnapshotsResponse, error) {
	list, err := fleet.From(ctx).Snapshots(ctx)
	return &v1.ListSnapshotsResponse{Snapshots: lists.Map(list, snapshotOf)}, err
}

func (snapshots) RemoveSnapshot(
	ctx context.Context, req *v1.RemoveSnapshotRequest,
) (*v1.RemoveSnapshotResponse, error) {
	return &v1.RemoveSnapshotResponse{}, fleet.From(ctx).RemoveSnapshot(ctx, req.Snapshot)
}

func (snapshots) Checkpoint(ctx context.Context, req *v1.CheckpointRequest) (*v1.CheckpointResponse, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	snapshot, err := sb.Checkpoint(ctx)
	return &v1.CheckpointResponse{Snapshot: snapshotOf(snapshot)}, err
}

func (snapshots) ListCheckpoints(
	ctx context.Context, req *v1.ListCheckpointsRequest,
) (*v1.ListCheckpointsResponse, error) {
	sb, err := peek(ctx, req)
	if err != nil {
		return nil, err
	}
	list, err := sb.Checkpoints(ctx)
	return &v1.ListCheckpointsResponse{Checkpoints: lists.Map(list, snapshotOf)}, err
}

func (snapshots) Rollback(ctx context.Context, req *v1.RollbackRequest) (*v1.RollbackResponse, error) {
	return &v1.RollbackResponse{}, fleet.From(ctx).Rollback(ctx, req.SandboxId, req.Snapshot)
}

func (snapshots) Diff(ctx context.Context, req *v1.DiffRequest) (*v1.DiffResponse, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	changes, err := sb.Diff(ctx)
	return &v1.DiffResponse{Changes: lists.Map(changes, func(c core.Change) *v1.Change {
		return &v1.Change{
			Path: text(c.Path), Kind: text(string(c.Kind)), Directory: c.Mode.IsDir(), Mode: wire.UnixMode(c.Mode),
		}
	})}, err
}

func (snapshots) GetPatch(
	ctx context.Context, req *v1.GetPatchRequest, stream *connect.ServerStream[v1.GetPatchResponse],
) error {
	sb, err := use(ctx, req)
	if err != nil {
		return err
	}
	send := chunkWriter(func(data []byte) error { return stream.Send(&v1.GetPatchResponse{Data: data}) })
	return sb.Patch(ctx, send, core.PatchOptions{NoBinary: req.NoBinary})
}

func (snapshots) Apply(ctx context.Context, req *v1.ApplyRequest) (*v1.ApplyResponse, error) {
	applied, err := fleet.From(ctx).Apply(ctx, req.SandboxId, applyOptionsOf(req))
	return appliedOf(applied), err
}

func applyOptionsOf(req *v1.ApplyRequest) core.ApplyOptions {
	return core.ApplyOptions{Dir: req.Dir, Paths: req.Paths, Markers: req.Markers, DryRun: req.DryRun}
}

func appliedOf(applied core.Applied) *v1.ApplyResponse {
	return &v1.ApplyResponse{
		Dir: text(applied.Dir), Ignored: int32(applied.Ignored),
		Files: lists.Map(applied.Files, func(f core.AppliedFile) *v1.AppliedFile {
			return &v1.AppliedFile{Path: text(f.Path), Kind: string(f.Kind), Merged: f.Merged, HasMarkers: f.HasMarkers}
		}),
		Commits: lists.Map(applied.Commits, func(c core.AppliedCommit) *v1.AppliedCommit {
			return &v1.AppliedCommit{Id: c.ID, Subject: text(c.Subject)}
		}),
		LeftOut: lists.Map(applied.LeftOut, func(o core.Omission) *v1.Omission {
			return &v1.Omission{Path: text(o.Path), Reason: text(o.Reason)}
		}),
	}
}

func snapshotOf(s core.Snapshot) *v1.Snapshot {
	return &v1.Snapshot{
		Id: s.ID, Name: s.Name, SandboxId: s.Sandbox, Image: s.Image, SizeBytes: s.Size,
		CreatedAt: timestamp(s.CreatedAt), Backend: s.Backend, Workdir: text(s.Workdir), User: text(s.User),
	}
}

type volumes struct{}

func (volumes) CreateVolume(ctx context.Context, req *v1.CreateVolumeRequest) (*v1.CreateVolumeResponse, error) {
	return &v1.CreateVolumeResponse{}, fleet.From(ctx).CreateVolume(ctx, req.Name)
}

func (volumes) ListVolumes(ctx context.Context, _ *v1.ListVolumesRequest) (*v1.ListVolumesResponse, error) {
	list, err := fleet.From(ctx).Volumes(ctx)
	return &v1.ListVolumesResponse{Volumes: lists.Map(list, func(v core.Volume) *v1.Volume {
		return &v1.Volume{Name: v.Name, CreatedAt: timestamp(v.CreatedAt)}
	})}, err
}

func (volumes) RemoveVolume(ctx context.Context, req *v1.RemoveVolumeRequest) (*v1.RemoveVolumeResponse, error) {
	return &v1.RemoveVolumeResponse{}, fleet.From(ctx).RemoveVolume(ctx, req.Name)
}

func (sandboxes) GetDiskUsage(ctx context.Context, _ *v1.GetDiskUsageRequest) (*v1.GetDiskUsageResponse, error) {
	usage, err := fleet.From(ctx).DiskUsage(ctx)
	items := lists.Map(usage.Items, func(item core.Usage) *v1.Usage {
		return &v1.Usage{
			Kind: string(item.Kind), Id: item.ID, Name: item.Name,
			SizeBytes: item.Bytes, Incomplete: item.Incomplete, Unused: item.Unused,
		}
	})
	return &v1.GetDiskUsageResponse{Items: items, UsedBytes: usage.Bytes, QuotaBytes: usage.Quota}, err
}

func (sandboxes) Prune(ctx context.Context, _ *v1.PruneRequest) (*v1.PruneResponse, error) {
	return &v1.PruneResponse{}, fleet.From(ctx).Prune(ctx)
}
