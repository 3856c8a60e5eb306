package drivertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// prepareLarge makes enough in "big" that every backend that can share a layer does.
const prepareLarge = `set -e; mkdir -p big/sub big/moved/deep
	head -c 9000000 /dev/urandom >big/data; echo one >big/sub/f; echo two >big/gone; echo three >big/moved/deep/f`

const describeLarge = `find big | LC_ALL=C sort; md5sum big/data; cat big/sub/f; stat -c %a big/sub`

// One sandbox must not be able to change a layer that another uses, now or later.
func checkSharedLayers(t *harness) {
	source := t.create(core.Spec{})
	source.sh(prepareLarge)
	want := source.sh(describeLarge)
	spec := core.Spec{Image: source.snapshot("").ID}
	vandal, neighbour := t.own(t.client.Create(t.ctx, spec)), t.own(t.client.Create(t.ctx, spec))

	vandal.sh(`set -e; echo x >>big/data; ln big/sub/f link; echo x >link; chmod 700 big/sub; rm big/gone`)
	t.ok(vandal.Files.Move(t.ctx, "big/moved", "renamed"))
	changed := vandal.sh(describeLarge + "; cat renamed/deep/f")
	neighbour.expect(describeLarge, want)
	t.own(t.client.Create(t.ctx, spec)).expect(describeLarge, want)

	// The changes outlive the snapshot that they are on top of.
	t.ok(t.client.RemoveSnapshot(t.ctx, spec.Image))
	changes := vandal.changes()
	t.contains("Diff", changes, "modified big/data\n", "deleted big/gone\n", "added renamed/deep/f\n")
	fork := t.own(vandal.Fork(t.ctx, core.ForkOptions{}))
	t.ok(vandal.Kill(t.ctx))
	t.ok(fork.Stop(t.ctx))
	fork.expect(describeLarge+"; cat renamed/deep/f", changed)
	t.equal("Diff of a fork", fork.changes(), changes)
}

func checkIncrementalCaptures(t *harness) {
	const size = 1_000_000
	sb := t.create(core.Spec{})
	checkpointAfter := func(script string) core.Snapshot {
		sb.sh(script)
		checkpoint, err := sb.Checkpoint(t.ctx)
		t.ok(err)
		return checkpoint
	}
	rewrite := fmt.Sprintf("head -c %d /dev/urandom >data", size)
	first := checkpointAfter(rewrite + "; echo 1 >note; ln note twin")
	second := checkpointAfter("echo 2 >note")
	if second.Layers[0] != first.Layers[0] || second.Size > first.Size+size/10 {
		t.Errorf("got the layers %v, want a small one on top of %v", second.Layers, first.Layers)
	}

	var last core.Snapshot
	for range 10 {
		last = checkpointAfter(rewrite)
	}
	if last.Size > 5*size {
		t.Errorf("ten generations of one file of %d bytes take %d", size, last.Size)
	}
	want := sb.sh("md5sum data; cat note twin")
	t.ok(sb.Rollback(t.ctx, first.ID))
	sb.expect("cat note twin", "1\n1\n")
	t.ok(sb.Rollback(t.ctx, last.ID))
	sb.expect("md5sum data; cat note twin", want)
}

func checkHolesAndTimes(t *harness) {
	sb := t.create(core.Spec{})
	sb.sh("echo start >holey; truncate -s 20000000 holey; echo end >>holey; mkdir d; : >d/f; ln -s f d/l")
	restored := t.own(t.client.Create(t.ctx, core.Spec{Image: sb.snapshot("").ID}))
	restored.expect("md5sum holey", sb.sh("md5sum holey"))
	const hasHoles = `[ "$(stat -c %b holey)" -lt 2000 ] && echo yes || echo no`
	restored.expect(hasHoles, sb.sh(hasHoles))
	for _, name := range []string{"holey", "d", "d/f", "d/l"} {
		t.equal("the time of "+name, restored.lstat(name).ModTime.UnixNano(), sb.lstat(name).ModTime.UnixNano())
	}
}

func checkManyForks(t *harness) {
	sb := t.create(core.Spec{})
	sb.sh("echo source >f")
	forks, err := sb.ForkMany(t.ctx, 3, core.ForkOptions{})
	t.ok(err)
	t.equal("the number of forks", len(forks), 3)
	for _, fork := range forks {
		t.own(fork, nil).expect("cat f; echo changed >f", "source\n")
	}
	_, err = sb.ForkMany(t.ctx, 2, core.ForkOptions{Name: unique()})
	t.fails("two forks of one name", err, core.ErrInvalid, "one name")
	_, err = sb.ForkMany(t.ctx, 0, core.ForkOptions{})
	t.fails("no forks", err, core.ErrInvalid, "count")
}

func checkLargeCheckout(t *harness) {
	files := map[string]string{"a/.wh.literal": "kept\n"}
	for i := range 300 {
		files[fmt.Sprintf("a/%d/f", i)] = "old\n"
	}
	dir := t.hostTree(files)
	time.Sleep(50 * time.Millisecond) // Files that have only just changed are not cached.
	spec := core.Spec{Repo: dir, Workdir: "/srv/new/checkout"}
	first := t.create(spec)
	t.equal("Diff", first.changes(), "")
	first.expect("cat a/.wh.literal; find a -name f | wc -l; echo edit >a/7/f", "kept\n300\n")
	var patch strings.Builder
	t.ok(first.Patch(t.ctx, &patch, core.PatchOptions{}))
	t.contains("the patch", patch.String(), "+++ b/a/7/f\n", "-old\n+edit\n")
	t.create(spec).expect("cat a/7/f", "old\n")

	// This change keeps the file's size and time.
	name := filepath.Join(dir, "a", "7", "f")
	before, err := os.Stat(name)
	t.ok(err)
	t.ok(os.WriteFile(name, []byte("new\n"), 0o644))
	t.ok(os.Chtimes(name, time.Time{}, before.ModTime()))
	time.Sleep(50 * time.Millisecond)
	t.create(spec).expect("cat a/7/f", "new\n")
}

func checkSetupFiles(t *harness) {
	t.ownHome()
	dir := t.hostTree(map[string]string{"app/deps.lock": "1\n", "app/main": "code\n"})
	spec := core.Spec{
		Setup:      "cat app/deps.lock >/installed; test ! -e app/main; head -c 9 /dev/urandom | md5sum >/stamp",
		SetupFiles: []string{filepath.Join(dir, "**", "*.lock")},
		Repo:       dir,
	}
	stamp := t.create(spec).sh("cat /stamp")
	t.ok(os.WriteFile(filepath.Join(dir, "app", "main"), []byte("other\n"), 0o644))
	t.ok(os.Chtimes(filepath.Join(dir, "app", "deps.lock"), time.Time{}, time.Now().Add(time.Hour)))
	t.create(spec).expect("cat /stamp app/main", stamp+"other\n")

	t.ok(os.WriteFile(filepath.Join(dir, "app", "deps.lock"), []byte("2\n"), 0o644))
	t.create(spec).expect("cat /installed", "2\n")

	spec.SetupFiles = []string{filepath.Join(dir, "*.missing")}
	_, err := t.tryCreate(t.client, spec)
	t.fails("a pattern that matches nothing", err, core.ErrNotFound, "*.missing")
}

func checkSnapshotConfig(t *harness) {
	sb := t.create(core.Spec{})
	image, err := sb.Image(t.ctx)
	t.ok(err)
	config := image.Config
	config.Env, config.WorkingDir, config.Cmd = append(config.Env, "BUILT=yes"), "/srv/built", []string{"serve"}
	name := sb.snapshot(unique()).Name
	_, err = sb.Snapshot(t.ctx, core.SnapshotOptions{Name: name, Replace: true, Config: &config})
	t.ok(err)
	t.Cleanup(func() { _ = t.client.RemoveSnapshot(t.ctx, name) }) // A failure is no fault of this check.

	built := t.own(t.client.Create(t.ctx, core.Spec{Image: name, Env: map[string]string{"OWN": "secret"}}))
	next := t.own(t.client.Create(t.ctx, core.Spec{Image: built.snapshot("").ID}))
	next.expect(`echo "$BUILT $PWD [$OWN]"`, "yes /srv/built []\n")
	inherited, err := next.Image(t.ctx)
	t.ok(err)
	t.equal("the command", strings.Join(inherited.Config.Cmd, " "), "serve")
}
