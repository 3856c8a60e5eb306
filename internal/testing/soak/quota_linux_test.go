package soak

import (
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
)

// One tenant fills each store in turn, while the other's lives go on.
func TestGreedyTenant(t *testing.T) {
	const quota = 24 << 20
	s := newSite(t, role{Quota: quota})
	neighbour, greedy := s.serve(), newCaller(keyed{s, otherKey})
	s.files = append(s.files, "local/lock", "volumes.lock") // The first volume makes these.
	var over atomic.Bool
	lives := make(chan int)
	go func() { lives <- s.runLives(neighbour, 1, func(n int) bool { return n == 1 || !over.Load() }) }()

	run := func(id, script string) error {
		return errOf(greedy.Run(s.ctx, &v1.RunRequest{SandboxId: id, Command: &v1.Command{Script: script}}))
	}
	const rewrite = "head -c 2M /dev/urandom >file"
	for name, grow := range map[string]func(id string) error{
		"files": func(id string) error { return run(id, "while :; do head -c 1M /dev/urandom >>file; sleep .02; done") },
		"volume": func(id string) error {
			return run(id, "while :; do head -c 1M /dev/urandom >>/data/file; sleep .02; done")
		},
		"trail": func(id string) error { return run(id, "true #"+strings.Repeat("x", 100<<10)) },
		"snapshots": func(id string) error {
			if err := run(id, rewrite); err != nil {
				return err
			}
			return errOf(greedy.CreateSnapshot(s.ctx, &v1.CreateSnapshotRequest{SandboxId: id}))
		},
		"checkpoints": func(id string) error {
			if err := run(id, rewrite); err != nil {
				return err
			}
			return errOf(greedy.Checkpoint(s.ctx, &v1.CheckpointRequest{SandboxId: id}))
		},
		"stopped sandboxes": func(string) error {
			id, err := greedy.create(s.ctx, "")
			if err != nil {
				return err
			}
			return errOf(greedy.Stop(s.ctx, &v1.StopRequest{SandboxId: id}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			volume := &v1.Mount{Source: &v1.Mount_Volume{Volume: "data"}, Target: "/data", Writable: true}
			id := get(greedy.Create(s.ctx, &v1.CreateRequest{Mounts: []*v1.Mount{volume}}))(t).Sandbox.Id
			var err error
			for err == nil {
				err = grow(id)
			}
			used := get(greedy.GetDiskUsage(s.ctx, &v1.GetDiskUsageRequest{}))(t).UsedBytes
			t.Logf("it was refused at %d MiB of %d", used>>20, quota>>20)
			if !strings.Contains(err.Error(), "limits.storage_per_key") || used < quota {
				t.Errorf("at %d bytes it got %v, want the quota", used, err)
			}
			s.deleteAll(t, greedy)
		})
	}
	over.Store(true)
	t.Logf("the neighbour had %d lives", <-lives)
	s.server.kill()
	s.wantNothingLeft()
}

// deleteAll deletes all that a key stores, and checks that it then stores nothing.
func (s *site) deleteAll(t *testing.T, c *caller) {
	for _, sandbox := range get(c.SandboxServiceClient.List(s.ctx, &v1.ListRequest{All: true}))(t).Sandboxes {
		must(t, c.kill(s.ctx, sandbox.Id))
	}
	for _, snapshot := range get(c.ListSnapshots(s.ctx, &v1.ListSnapshotsRequest{}))(t).Snapshots {
		get(c.RemoveSnapshot(s.ctx, &v1.RemoveSnapshotRequest{Snapshot: snapshot.Id}))(t)
	}
	get(c.RemoveVolume(s.ctx, &v1.RemoveVolumeRequest{Name: "data"}))(t)
	get(c.Prune(s.ctx, &v1.PruneRequest{}))(t)
	if usage := get(c.GetDiskUsage(s.ctx, &v1.GetDiskUsageRequest{}))(t); usage.UsedBytes != 0 {
		t.Errorf("after deleting everything, it stores %v", usage)
	}
}
