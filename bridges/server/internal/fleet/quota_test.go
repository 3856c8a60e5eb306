package fleet_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func wantRefusal(t *testing.T, what string, err error, key string) {
	t.Helper()
	if !errors.Is(err, core.ErrLimit) || !strings.Contains(err.Error(), key) {
		t.Errorf("%s: got %v, want a refusal that names %s", what, err, key)
	}
}

func TestAQuotaRefusesNewWorkAndNoDeletion(t *testing.T) {
	ctx := t.Context()
	f := open(t, testrig.Client(t), fleet.Bounds{MaxStorage: 16 << 20})
	full, neighbour := f.Tenant("full"), f.Tenant("neighbour")
	sb, err := full.Create(ctx, core.Spec{Mounts: []core.Mount{{Volume: "data", Target: "/data", Writable: true}}})
	check(t, err)
	_, err = sb.Commands.Run(ctx, core.Shell("head -c 9M /dev/urandom | tee big > /data/big"))
	check(t, err)
	usage, err := full.DiskUsage(ctx)
	check(t, err)
	if usage.Bytes < 18<<20 || usage.Quota != 16<<20 || usage.Items[0].Name+usage.Items[1].Name != "data" {
		t.Errorf("usage: %+v", usage)
	}

	const key = "limits.storage_per_key"
	_, err = sb.Commands.Run(ctx, core.Shell("true"))
	wantRefusal(t, "a command", err, key)
	wantRefusal(t, "a write", sb.Files.Write(ctx, "more", nil), key)
	_, err = full.CreateSnapshot(ctx, sb.ID(), core.SnapshotOptions{})
	wantRefusal(t, "a snapshot", err, key)
	_, err = sb.Checkpoint(ctx)
	wantRefusal(t, "a checkpoint", err, key)
	_, err = full.Create(ctx, core.Spec{})
	wantRefusal(t, "a create", err, key)
	wantRefusal(t, "a volume", full.CreateVolume(ctx, "more"), key)
	_, err = neighbour.Create(ctx, core.Spec{})
	check(t, err)

	check(t, sb.Stop(ctx))
	check(t, sb.Files.Remove(ctx, "/data/big"))
	result, err := sb.Commands.Run(ctx, core.Shell("wc -c < big"))
	check(t, err)
	if result.Stdout != "9437184\n" {
		t.Errorf("what was not deleted has the size %q", result.Stdout)
	}

	check(t, full.Kill(ctx, sb.ID()))
	check(t, full.RemoveVolume(ctx, "data"))
	check(t, full.Prune(ctx))
	if usage, err := full.DiskUsage(ctx); err != nil || len(usage.Items) > 0 {
		t.Errorf("after deleting everything: %+v, %v", usage, err)
	}
}

func TestASandboxThatWritesPastTheQuotaIsStopped(t *testing.T) {
	f := open(t, testrig.Client(t), fleet.Bounds{MaxStorage: 8 << 20})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { f.Run(ctx) })

	tenant := f.Tenant("one")
	quiet, err := tenant.Create(ctx, core.Spec{})
	check(t, err)
	writer, err := tenant.Create(ctx, core.Spec{Mounts: []core.Mount{{Volume: "data", Target: "/data", Writable: true}}})
	check(t, err)
	_, err = writer.Commands.Run(ctx, core.Shell("for i in $(seq 600); do head -c 2M /dev/urandom >> /data/log; sleep .1; done"))
	if !errors.Is(err, core.ErrStopped) || !strings.Contains(err.Error(), "limits.storage_per_key") {
		t.Errorf("the writer: %v", err)
	}
	if info, err := quiet.Info(ctx); err != nil || info.State != core.Running {
		t.Errorf("the quiet sandbox is %s (%v)", info.State, err)
	}
}

func TestTheReserveIsKept(t *testing.T) {
	f := open(t, testrig.Client(t), fleet.Bounds{Reserve: 1 << 60})
	_, err := f.Tenant("one").Create(t.Context(), core.Spec{})
	wantRefusal(t, "a create", err, "limits.reserve")
}
