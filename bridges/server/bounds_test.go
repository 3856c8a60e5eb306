package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
)

func mountOf(path string, writable bool) []*v1.Mount {
	return []*v1.Mount{{Source: &v1.Mount_HostPath{HostPath: path}, Target: "/mnt", Writable: writable}}
}

func TestTenantsSeeNothingOfEachOther(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	first, second := r.as(firstKey), r.as(secondKey)
	volume := []*v1.Mount{{Source: &v1.Mount_Volume{Volume: "data"}, Target: "/data", Writable: true}}
	id := first.create(&v1.CreateRequest{Mounts: volume})
	first.sh(id, "touch private /data/private")
	snapshot := must(first.CreateSnapshot(ctx, &v1.CreateSnapshotRequest{SandboxId: id, Name: "base"}))(t).Snapshot
	checkpoint := must(first.Checkpoint(ctx, &v1.CheckpointRequest{SandboxId: id}))(t).Snapshot
	stored := must(r.Host.Snapshot(ctx, snapshot.Id))(t).Name

	equal(t, "sandboxes", len(must(second.List(ctx, &v1.ListRequest{}))(t).Sandboxes), 0)
	equal(t, "snapshots", len(must(second.ListSnapshots(ctx, &v1.ListSnapshotsRequest{}))(t).Snapshots), 0)
	equal(t, "volumes", len(must(second.ListVolumes(ctx, &v1.ListVolumesRequest{}))(t).Volumes), 0)
	own := second.create(&v1.CreateRequest{Mounts: volume})
	equal(t, "a volume of the same name", second.sh(own, "ls /data"), "")
	for what, err := range map[string]error{
		"Get":                       errOf(second.Get(ctx, &v1.GetRequest{SandboxId: id})),
		"Kill":                      errOf(second.Kill(ctx, &v1.KillRequest{SandboxId: id})),
		"Fork":                      errOf(second.Fork(ctx, &v1.ForkRequest{SandboxId: id})),
		"SetLabels":                 errOf(second.SetLabels(ctx, &v1.SetLabelsRequest{SandboxId: id})),
		"ListCheckpoints":           errOf(second.ListCheckpoints(ctx, &v1.ListCheckpointsRequest{SandboxId: id})),
		"Stat":                      errOf(second.Stat(ctx, &v1.StatRequest{SandboxId: id, Path: "."})),
		"GetPreview":                errOf(second.GetPreview(ctx, &v1.GetPreviewRequest{SandboxId: id, Port: 80})),
		"Create from its id":        errOf(second.Create(ctx, &v1.CreateRequest{Image: snapshot.Id})),
		"Create from its real name": errOf(second.Create(ctx, &v1.CreateRequest{Image: stored})),
		"Create from a checkpoint":  errOf(second.Create(ctx, &v1.CreateRequest{Image: checkpoint.Id})),
		"Rollback to a snapshot":    errOf(second.Rollback(ctx, &v1.RollbackRequest{SandboxId: own, Snapshot: snapshot.Id})),
		"Rollback to a checkpoint":  errOf(second.Rollback(ctx, &v1.RollbackRequest{SandboxId: own, Snapshot: checkpoint.Id})),
		"RemoveSnapshot":            errOf(second.RemoveSnapshot(ctx, &v1.RemoveSnapshotRequest{Snapshot: snapshot.Id})),
	} {
		wantClass(t, what, err, "not_found")
	}
	forged := map[string]string{"tiffin.tenant": "first"}
	wantClass(t, "List as another", errOf(second.List(ctx, &v1.ListRequest{Labels: forged})), "invalid")
	wantClass(t, "Fork for another", errOf(second.Fork(ctx, &v1.ForkRequest{SandboxId: own, Labels: forged})), "invalid")

	must(second.CreateSnapshot(ctx, &v1.CreateSnapshotRequest{SandboxId: own, Name: "base"}))(t)
	equal(t, "the first's snapshot", first.sh(first.create(&v1.CreateRequest{Image: "base"}), "ls"), "private\n")
	equal(t, "its volume's name", must(first.Get(ctx, &v1.GetRequest{SandboxId: id}))(t).Sandbox.Mounts[0].GetVolume(), "data")
}

func TestBounds(t *testing.T) {
	shown, out, hidden := t.TempDir(), t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.Mkdir(filepath.Join(shown, "sub"), 0o755), os.Mkdir(filepath.Join(out, "sub"), 0o755), os.Symlink(hidden, filepath.Join(shown, "link")),
	} {
		must(0, err)(t)
	}
	t.Setenv("LENT", "a-long-secret")
	c, ctx := newRig(t, func(cfg *server.Config) {
		cfg.Allow.HostPaths = []server.HostPath{{Path: shown}, {Path: out, Writable: true}}
		cfg.Allow.Hosts, cfg.Allow.Secrets = []string{"host.tiffin.internal:1"}, []string{"LENT@api.example"}
		cfg.Limits.SandboxesPerKey = 3
	}).as(firstKey), t.Context()

	allow := func(rule string) *v1.CreateRequest {
		return &v1.CreateRequest{Network: &v1.Network{Allow: []string{rule}}}
	}
	for what, req := range map[string]*v1.CreateRequest{
		"a folder as an image":       {Image: "dir:/"},
		"an archive":                 {Image: "archive:image.tar"},
		"another registry":           {Image: "localhost:1/x"},
		"a host path":                {Mounts: mountOf(hidden, false)},
		"a link out of one":          {Mounts: mountOf(shown+"/link", false)},
		"a path that climbs":         {Mounts: mountOf(shown+"/..", false)},
		"writing a read-only path":   {Mounts: mountOf(shown, true)},
		"beneath a writable path":    {Mounts: mountOf(out+"/sub", false)},
		"a repository":               {Repo: hidden},
		"toolchains":                 {Toolchains: true},
		"memory":                     {Limits: &v1.Limits{MemoryBytes: 1 << 40}},
		"a port of the host":         allow("host.tiffin.internal:2"),
		"a cluster's names":          allow("*.svc"),
		"a home network's name":      allow("nas.lan"),
		"a private range":            allow("10.0.0.0/8"),
		"an IPv6 address":            allow("[::1]:80"),
		"a variable of the server's": {Secrets: []*v1.Secret{{Name: "HOME", Hosts: []string{"api.example"}}}},
		"a secret for another host":  {Secrets: []*v1.Secret{{Name: "LENT", Hosts: []string{"other.example"}}}},
	} {
		wantClass(t, what, errOf(c.Create(ctx, req)), "permission")
	}

	c.create(&v1.CreateRequest{Mounts: mountOf(shown+"/sub", false)})
	c.create(&v1.CreateRequest{Mounts: mountOf(out, true), Secrets: []*v1.Secret{{Name: "LENT", Hosts: []string{"api.example"}}}})
	id := c.create(allow("host.tiffin.internal:1"))
	must(c.SetNetwork(ctx, &v1.SetNetworkRequest{SandboxId: id, Network: &v1.Network{Allow: []string{"*.example.com:443", "@pypi"}}}))(t)
	wantClass(t, "SetNetwork", errOf(c.SetNetwork(ctx, &v1.SetNetworkRequest{SandboxId: id, Network: allow("127.0.0.1").Network})), "permission")

	wantClass(t, "a fourth sandbox", errOf(c.Create(ctx, &v1.CreateRequest{})), "limit")
	wantClass(t, "a fork as the fourth", errOf(c.Fork(ctx, &v1.ForkRequest{SandboxId: id})), "limit")
	must(c.Kill(ctx, &v1.KillRequest{SandboxId: id}))(t)
	c.create(&v1.CreateRequest{})
}

func TestHostImageIsOptIn(t *testing.T) {
	c := newRig(t, func(cfg *server.Config) { cfg.Allow.Images = []string{"python:*"} }).as(firstKey)
	for _, image := range []string{"", "host", "debian"} {
		wantClass(t, "the image "+image, errOf(c.Create(t.Context(), &v1.CreateRequest{Image: image})), "permission")
	}
}

func TestTenantsShareNoSetUp(t *testing.T) {
	r := newRig(t, func(cfg *server.Config) { cfg.Allow.Images = []string{"host"} })
	result := func(c tenant) string {
		return c.sh(c.create(&v1.CreateRequest{Setup: "#!/bin/sh\ncat /proc/sys/kernel/random/uuid >made"}), "cat made")
	}
	first := result(r.as(firstKey))
	equal(t, "the same tenant's again", result(r.as(firstKey)), first)
	if result(r.as(secondKey)) == first {
		t.Error("one tenant got what another's script left")
	}

	// A guess at what another has stored gets one answer, whether it is right or wrong.
	c := r.as(firstKey)
	must(c.CreateSnapshot(t.Context(), &v1.CreateSnapshotRequest{SandboxId: c.create(&v1.CreateRequest{}), Name: "base"}))(t)
	stored := must(r.Host.Snapshots(t.Context()))(t)
	equal(t, "snapshots", len(stored), 3)
	for _, snapshot := range stored {
		guess := func() error {
			return errOf(r.as(secondKey).Create(t.Context(), &v1.CreateRequest{Image: snapshot.Name}))
		}
		right := guess()
		wantClass(t, snapshot.Name, right, "not_found")
		must(0, r.Host.RemoveSnapshot(t.Context(), snapshot.ID))(t)
		equal(t, "once it has gone", fmt.Sprint(guess()), fmt.Sprint(right))
	}
}

func TestASnapshotDoesNotBringBackTheHostImage(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	c := r.as(firstKey)
	must(c.CreateSnapshot(ctx, &v1.CreateSnapshotRequest{SandboxId: c.create(&v1.CreateRequest{}), Name: "old"}))(t)
	r.Stop()
	r.Config.Allow.Images = []string{"python:*"}
	r.Start()
	wantClass(t, "Create", errOf(r.as(firstKey).Create(ctx, &v1.CreateRequest{Image: "old"})), "permission")
}

func TestAPolicyCanBeSetAsItWasShown(t *testing.T) {
	t.Setenv("LENT", "a-long-secret")
	c := newRig(t, func(cfg *server.Config) { cfg.Allow.Public, cfg.Allow.Secrets = false, []string{"LENT@api.example"} }).as(firstKey)
	sb := must(c.Create(t.Context(), &v1.CreateRequest{Secrets: []*v1.Secret{{Name: "LENT", Hosts: []string{"api.example"}}}}))(t).Sandbox
	equal(t, "rules", len(sb.Network.Allow), 1)
	equal(t, "the secret", sb.Secrets[0].Name, "LENT")
	must(c.SetNetwork(t.Context(), &v1.SetNetworkRequest{SandboxId: sb.Id, Network: sb.Network}))(t)
}
