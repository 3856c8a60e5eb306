package bench

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/adapters/docker"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// prepare returns a snapshot with 500 MB in 50,000 files on top of an image.
func prepare(b *testing.B, client *core.Client, image string) core.Spec {
	sb := create(b, client, core.Spec{Image: image})
	shell(b, sb, fill(50))
	snapshot, err := sb.Snapshot(b.Context(), core.SnapshotOptions{})
	must(b, err)
	kill(b, sb)
	spec := core.Spec{Image: snapshot.ID}
	wholeLife(b, client, spec)()
	settle(b, client)
	return spec
}

// settle waits for the removals and the writes that earlier work has left to the background.
func settle(b *testing.B, client *core.Client) {
	_, err := client.Sweep(b.Context())
	must(b, err)
	syscall.Sync()
}

// reportGrowth reports what some work adds to all that a client stores.
func reportGrowth(b *testing.B, client *core.Client, work func()) {
	stored := func() (bytes int64) {
		usage, err := client.DiskUsage(b.Context())
		must(b, err)
		for _, item := range usage {
			bytes += item.Bytes
		}
		return bytes
	}
	before := stored()
	work()
	b.ReportMetric(float64(stored()-before)/1e6, "MB(disk)")
}

// BenchmarkPrepared sets work on a prepared sandbox against the whole life of an empty one.
func BenchmarkPrepared(b *testing.B) {
	client, ctx := testrig.Client(b), b.Context()
	spec, empty := prepare(b, client, ""), wholeLife(b, client, core.Spec{})
	againstEmpty := func(b *testing.B, work, reset func()) {
		race{rounds: 40, gap: 20 * time.Millisecond, against: "empty", baseline: empty, tiffin: work, reset: reset}.run(b)
	}
	b.Run("life", func(b *testing.B) {
		againstEmpty(b, wholeLife(b, client, spec), nil)
		reportGrowth(b, client, func() { runTrue(b, create(b, client, spec))() })
	})

	sb := create(b, client, spec)
	change := func() { shell(b, sb, "echo more >>1/aaa") }
	change()
	var fork *core.Sandbox
	var checkpoint core.Snapshot
	var err error
	for _, step := range []struct {
		name        string
		work, reset func()
	}{
		{"fork", func() { fork, err = sb.Fork(ctx, core.ForkOptions{}) }, func() { kill(b, fork) }},
		{"checkpoint", func() { checkpoint, err = sb.Checkpoint(ctx) }, func() {}},
		{"rollback", func() { err = sb.Rollback(ctx, checkpoint.ID) }, func() {}},
	} {
		b.Run(step.name, func(b *testing.B) {
			againstEmpty(b, step.work, func() {
				must(b, err)
				step.reset()
				change()
			})
			reportGrowth(b, client, step.work)
		})
	}
}

// BenchmarkManyForks sets 100 forks of a sandbox with 100 MB of changes in 10,000 files
// against one fork of such a sandbox and 150 empty lives.
func BenchmarkManyForks(b *testing.B) {
	client := testrig.Client(b)
	empty := wholeLife(b, client, core.Spec{})
	var sources, forks []*core.Sandbox
	reset := func() {
		for _, sb := range append(sources, forks...) {
			kill(b, sb)
		}
		sources, forks = []*core.Sandbox{create(b, client, core.Spec{}), create(b, client, core.Spec{})}, nil
		for _, sb := range sources {
			shell(b, sb, fill(10))
		}
		settle(b, client)
	}
	fork := func(source *core.Sandbox, count int) {
		made, err := source.ForkMany(b.Context(), count, core.ForkOptions{})
		must(b, err)
		forks = append(forks, made...)
	}
	reset()
	race{rounds: 2, against: "fork+150", reset: reset, tiffin: func() { fork(sources[1], 100) }, baseline: func() {
		fork(sources[0], 1)
		for range 150 {
			empty()
		}
	}}.run(b)
}

// BenchmarkRepo sets a create with a git checkout of 100,000 files of 1 KB against cp -a.
func BenchmarkRepo(b *testing.B) {
	client, dir := testrig.Client(b), b.TempDir()
	checkout := filepath.Join(dir, "checkout")
	program(b, "sh", "-c", `git init -q "$0" && cd "$0" && for i in $(seq 100); do
		mkdir $i && yes $i | head -c 1000000 | split -a 3 -b 1000 - $i/ || exit
	done && git add .`, checkout)()
	copies := 0
	copyAll := func() {
		copies++
		program(b, "sh", "-c", `mkdir "$1" && cp -a "$0"/* "$1"`, checkout, filepath.Join(dir, strconv.Itoa(copies)))()
	}
	createOne := func() { create(b, client, core.Spec{Repo: checkout}) }
	b.Run("changed", race{rounds: 3, against: "cp", baseline: copyAll, tiffin: createOne, reset: func() {
		must(b, os.WriteFile(filepath.Join(checkout, "1", "aaa"), []byte(strconv.Itoa(copies)), 0o644))
		syscall.Sync()
	}}.run)
	b.Run("unchanged", race{rounds: 1, against: "cp", baseline: copyAll, tiffin: createOne, reset: syscall.Sync}.run)
}

// BenchmarkPreparedDocker sets a prepared life on Docker against `docker run --rm`, and a
// rebuild of ten cached steps against `docker build`.
func BenchmarkPreparedDocker(b *testing.B) {
	const image = "tiffin.test/bench:1"
	host := os.Getenv("TIFFIN_TEST_DOCKER")
	if host == "" {
		testrig.Missing(b, "TIFFIN_TEST_DOCKER names no Docker daemon: .ci/rigs/20-docker.sh starts one")
	}
	command := func(args ...string) func() { return program(b, "docker", append([]string{"-H", host}, args...)...) }
	archive := testrig.DockerArchive(b, testrig.BusyBoxImage(b), image)
	command("load", "--input", archive)()

	b.Run("rebuild", func(b *testing.B) {
		dir := b.TempDir()
		text := "FROM " + image + "\n" + strings.Repeat("COPY Dockerfile /\nRUN cat /Dockerfile >>/log\n", 5)
		must(b, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte(text), 0o644))
		b.Setenv("TIFFIN_HOME", testrig.Client(b).Home())
		program(b, testrig.Tiffin(b), "image", "load", archive)()
		race{
			rounds: 10, against: "docker-build", baseline: command("build", "--network=none", "--tag", "tiffin.test/built", dir),
			tiffin: program(b, testrig.Tiffin(b), "build", "--tag", "built", dir),
		}.run(b)
	})
	b.Run("life", func(b *testing.B) {
		client, err := core.Open(b.Context(), core.Options{Adapter: docker.Adapter{Host: host}, Home: b.TempDir()})
		must(b, err)
		defer client.Close()
		spec := prepare(b, client, "archive:"+testrig.DockerArchive(b, testrig.DebianImage(b), image))
		run := command("run", "--rm", "--network=none", image, "true")
		race{rounds: 10, against: "docker-run", baseline: run, tiffin: wholeLife(b, client, spec)}.run(b)
		must(b, client.RemoveSnapshot(b.Context(), spec.Image))
	})
}
