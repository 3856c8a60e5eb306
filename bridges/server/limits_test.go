package server_test

import (
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
)

func TestADiskBuysNoMemory(t *testing.T) {
	const most = 3 << 30
	c := newRig(t, func(cfg *server.Config) { cfg.Limits.Memory = most }).as(firstKey)
	res, err := c.Create(t.Context(), &v1.CreateRequest{Limits: &v1.Limits{DiskBytes: 10 << 30}})
	if classOf(err) == "unsupported" { // this user has no cgroup, so the maximum cannot hold
		return
	}
	equal(t, "the memory", must(res, err)(t).Sandbox.Enforced.MemoryBytes, most)
}

func TestCountsHoldAgainstConcurrentCalls(t *testing.T) {
	c, ctx := newRig(t, func(cfg *server.Config) { cfg.Limits.Sandboxes, cfg.Limits.SnapshotsPerKey = 2, 1 }).as(firstKey), t.Context()
	id := c.create(&v1.CreateRequest{})
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { _, _ = c.CreateSnapshot(ctx, &v1.CreateSnapshotRequest{SandboxId: id}) })
		calls.Go(func() { _, _ = c.Create(ctx, &v1.CreateRequest{}) })
	}
	calls.Wait()
	equal(t, "snapshots", len(must(c.ListSnapshots(ctx, &v1.ListSnapshotsRequest{}))(t).Snapshots), 1)
	equal(t, "sandboxes", len(must(c.List(ctx, &v1.ListRequest{}))(t).Sandboxes), 2)
}

func TestARefusedCreateMakesNoVolume(t *testing.T) {
	c, ctx := newRig(t, func(cfg *server.Config) { cfg.Limits.Sandboxes, cfg.Allow.Public = 1, false }).as(firstKey), t.Context()
	volume := []*v1.Mount{{Source: &v1.Mount_Volume{Volume: "data"}, Target: "/data"}}
	wantClass(t, "out of bounds", errOf(c.Create(ctx, &v1.CreateRequest{Mounts: volume, Network: &v1.Network{Public: true}})), "permission")
	c.create(&v1.CreateRequest{})
	wantClass(t, "over the limit", errOf(c.Create(ctx, &v1.CreateRequest{Mounts: volume})), "limit")
	equal(t, "volumes", len(must(c.ListVolumes(ctx, &v1.ListVolumesRequest{}))(t).Volumes), 0)
}

func TestAPoolRefusesNoTTL(t *testing.T) {
	r := newRig(t, func(cfg *server.Config) { cfg.Pools = []server.Pool{{Size: 1}} })
	r.as(firstKey).create(&v1.CreateRequest{Ttl: durationpb.New(r.Config.Limits.Lifetime.Duration)})
}

func TestSetUpOutlastsTheDefaultTTL(t *testing.T) {
	withShortTTL(t, func(c tenant, _ time.Duration, outlast string) error {
		return errOf(c.Create(t.Context(), &v1.CreateRequest{Setup: outlast}))
	})
}

func TestSetUpsAreBounded(t *testing.T) {
	r := newRig(t, func(cfg *server.Config) { cfg.Limits.Setups = 2 })
	c := r.as(firstKey)
	// run returns something that only this run of the script has made.
	run := func(name string) string {
		return c.sh(c.create(&v1.CreateRequest{Setup: "cp /proc/sys/kernel/random/uuid /made # " + name}), "cat /made")
	}
	must(c.CreateSnapshot(t.Context(), &v1.CreateSnapshotRequest{SandboxId: c.create(&v1.CreateRequest{})}))(t)
	used, unused := run("used"), run("unused")
	run("used")
	run("new")
	equal(t, "snapshots, with the tenant's own", len(must(r.Host.Snapshots(t.Context()))(t)), 3)
	equal(t, "the one in use is kept", run("used"), used)
	equal(t, "the other is kept", run("unused") == unused, false)
}
