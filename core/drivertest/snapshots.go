package drivertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

var snapshotChecks = []check{
	{"diff", checkDiff},
	{"snapshot", checkSnapshot},
	{"owners", checkSnapshotOwners},
	{"mounts are left out", checkSnapshotMounts},
	{"fork", checkFork},
	{"rollback", checkRollback},
	{"rollback by the owner", checkEphemeralRollback},
	{"setup", checkSetup},
	{"set-up files", checkSetupFiles},
	{"shared layers", checkSharedLayers},
	{"incremental captures", checkIncrementalCaptures},
	{"holes and times", checkHolesAndTimes},
	{"many forks", checkManyForks},
	{"a large checkout", checkLargeCheckout},
	{"image settings", checkSnapshotConfig},
	{"patch", checkPatch},
}

const (
	// makeChanges makes a file of every kind in "t", and changes and deletes files of
	// the image.
	makeChanges = `set -e; mkdir -p t/empty t/sub/deep; cd t
		echo text >plain; : >void; head -c 300000 /dev/urandom >sub/deep/random
		echo x >run; chmod 4751 run; echo x >locked; chmod 0 locked; chmod 1770 empty
		touch -t 200102030405 plain; ln plain twin; ln -s plain link; ln -s /nowhere dangling; mkfifo pipe
		echo odd >"$(printf 'a b\n\377')"; echo literal >.wh.plain; echo long >"sub/$(printf '%0200d' 1)"
		touch -t 200102030405 sub
		echo '# more' >>/etc/passwd; rm /etc/group`

	// describeChanges describes those files, whatever the backend.
	describeChanges = `set -e; cd t
		sorted() { found=$(find . "$@" {} +); printf '%s\n' "$found" | LC_ALL=C sort; }
		sorted -exec stat -c '%N %f %u:%g'; sorted -type f -exec stat -c '%n %h %Y'; sorted -type f -exec md5sum
		stat -c %Y sub; cat /etc/passwd; test ! -e /etc/group`
)

// changes returns a sandbox's Diff, one change a line.
func (sb *testSandbox) changes() string {
	sb.t.Helper()
	changes, err := sb.Diff(sb.t.ctx)
	sb.t.ok(err)
	var text strings.Builder
	for _, c := range changes {
		fmt.Fprintln(&text, c.Kind, strings.TrimPrefix(c.Path, sb.dir+"/"))
	}
	return text.String()
}

// snapshot takes a snapshot that lasts until the check ends.
func (sb *testSandbox) snapshot(name string) core.Snapshot {
	sb.t.Helper()
	snapshot, err := sb.Snapshot(sb.t.ctx, core.SnapshotOptions{Name: name})
	sb.t.ok(err)
	sb.t.Cleanup(func() { _ = sb.t.client.RemoveSnapshot(sb.t.ctx, snapshot.ID) }) // The check may have removed it.
	return snapshot
}

// own takes the result of a Create or a Fork, and kills that sandbox when the check ends.
func (t *harness) own(handle *core.Sandbox, err error) *testSandbox {
	t.Helper()
	t.ok(err)
	t.killAtEnd(handle.ID())
	return t.wrap(handle)
}

func checkDiff(t *harness) {
	sb := t.create(core.Spec{})
	sb.sh("cat /etc/passwd; touch /tmp/brief; rm /tmp/brief")
	t.equal("Diff of an untouched sandbox", sb.changes(), "")
	sb.sh("mkdir -p d/e; echo 1 >d/e/f; echo 2 >gone; mkdir -p again/sub; echo 3 >again/old")
	sb.sh("echo 4 >again/sub/old; echo 5 >same; : >swap")
	sb.sh("echo >>/etc/passwd; rm /etc/group")
	t.contains("Diff", sb.changes(),
		"deleted /etc/group\n", "modified /etc/passwd\n", "added d\nadded d/e\nadded d/e/f\n")

	next := t.own(t.client.Create(t.ctx, core.Spec{Image: sb.snapshot("").ID}))
	t.equal("Diff of a sandbox from a snapshot", next.changes(), "")
	next.sh(`set -e; touch -r same stamp; echo 6 >same; touch -r stamp same; rm stamp
		rm -r gone again swap; mkdir again swap; : >again/new; chmod 700 d; echo root:x:0: >/etc/group`)
	want := "added /etc/group\nadded again/new\ndeleted again/old\ndeleted again/sub\n" +
		"modified d\ndeleted gone\nmodified same\nmodified swap\n"
	t.equal("Diff", next.changes(), want)
	t.equal("Diff of a fork", t.own(next.Fork(t.ctx, core.ForkOptions{})).changes(), want)
}

func checkSnapshot(t *harness) {
	sb := t.create(core.Spec{Workdir: "/srv/app", Env: map[string]string{"TOKEN": "secret"}})
	name := unique()
	sb.sh(makeChanges)
	sb.start(core.Exec("sleep", "600"))
	want := sb.sh(describeChanges)
	snapshot := sb.snapshot(name)
	sb.checkResponds()
	if snapshot.Size < 300_000 || snapshot.Size > 400_000 {
		t.Errorf("a snapshot of 300 KB of changes has %d bytes", snapshot.Size)
	}
	_, err := sb.Snapshot(t.ctx, core.SnapshotOptions{Name: name})
	t.fails("a second of that name", err, core.ErrExists, name)
	t.ok(sb.Kill(t.ctx))

	restored := t.own(t.client.Create(t.ctx, core.Spec{Image: name}))
	t.equal("the working directory", restored.Workdir(), "/srv/app")
	restored.expect(describeChanges, want)
	restored.expect(`echo "[$TOKEN]"; stat -c %i t/twin t/plain | uniq | wc -l; echo more >>t/twin`, "[]\n1\n")

	t.ok(t.client.RemoveSnapshot(t.ctx, name))
	_, err = t.client.Create(t.ctx, core.Spec{Image: snapshot.ID})
	t.fails("a removed snapshot", err, core.ErrNotFound, snapshot.ID)
	want = restored.sh(describeChanges)
	t.own(t.client.Create(t.ctx, core.Spec{Image: restored.snapshot("").ID})).expect(describeChanges, want)
}

func checkSnapshotOwners(t *harness) {
	sb := t.create(core.Spec{})
	_, err := sb.Commands.Run(t.ctx, core.Command{Args: []string{"true"}, User: "1234"})
	t.needs(Users, err)
	sb.sh("mkdir d; : >d/f; ln -s f d/l; chown -h 1234:99 d d/f d/l; chmod 2750 d")
	sb.sh("echo late:x:1234:99::/:/bin/sh >>/etc/passwd")
	restored := t.own(t.client.Create(t.ctx, core.Spec{Image: sb.snapshot("").ID, User: "late"}))
	restored.expect("id -u; stat -c '%u:%g %a' d d/f d/l", "1234\n1234:99 2750\n1234:99 644\n1234:99 777\n")
}

func checkSnapshotMounts(t *harness) {
	dir := t.TempDir()
	t.ok(os.Chmod(dir, 0o777))
	mounts := []core.Mount{{Source: dir, Target: "/mnt/shared", Writable: true}}
	mounted := t.createWith(WritableMounts, core.Spec{Mounts: mounts})
	mounted.sh("echo host >/mnt/shared/f; echo own >/dev/shm/f")
	t.equal("Diff", mounted.changes(), "")
	t.ok(errOf(mounted.Checkpoint(t.ctx)))
	working := t.create(core.Spec{Mounts: mounts, Workdir: "/mnt/shared"})
	t.fails("Checkpoint of work on a mount", errOf(working.Checkpoint(t.ctx)), core.ErrUnsupported, "/mnt/shared")
	plain := t.own(t.client.Create(t.ctx, core.Spec{Image: mounted.snapshot("").ID}))
	plain.sh("! test -e /mnt/shared/f && mkdir -p /mnt/shared && echo layer >/mnt/shared/f")

	// A layer does not write through a mount to the host.
	t.own(t.client.Create(t.ctx, core.Spec{Image: plain.snapshot("").ID, Mounts: mounts})).checkResponds()
	data, err := os.ReadFile(filepath.Join(dir, "f"))
	t.ok(err)
	t.equal("the host's file", string(data), "host\n")
}

func checkFork(t *harness) {
	sb := t.create(core.Spec{
		Env:    map[string]string{"MODE": "a=b"},
		Labels: map[string]string{"job": "1"},
		TTL:    time.Hour,
	})
	sb.sh(makeChanges)
	sb.start(core.Exec("sleep", "600"))
	want := sb.sh(describeChanges)
	t.ok(sb.Pause(t.ctx))
	fork := t.own(sb.Fork(t.ctx, core.ForkOptions{Labels: map[string]string{"try": "2"}}))
	t.equal("the source's state", sb.info().State, core.Paused)
	t.ok(sb.Resume(t.ctx))

	fork.expect(describeChanges, want)
	fork.expect("echo $MODE; rm -r t", "a=b\n")
	sb.expect(describeChanges, want)
	info := fork.info()
	t.equal("the fork's labels", info.Labels, map[string]string{"job": "1", "try": "2"})
	t.equal("the fork's limits", info.Limits, sb.info().Limits)
	if left := time.Until(info.ExpiresAt); left < 50*time.Minute || left > time.Hour {
		t.Errorf("the fork of a sandbox with an hour to live has %s", left)
	}
}

func checkRollback(t *harness) {
	sb := t.create(core.Spec{Env: map[string]string{"MODE": "kept"}, TTL: time.Hour})
	other, before := t.connect(sb.ID()), sb.info()
	sb.sh(makeChanges)
	want, wantChanges := sb.sh(describeChanges), sb.changes()
	checkpoint, err := sb.Checkpoint(t.ctx)
	t.ok(err)

	sb.sh("rm -r t/sub /etc/passwd; echo late >t/late")
	ended := make(chan string, 1)
	go func() {
		res, err := sb.Commands.Run(t.ctx, core.Shell(": >running; exec sleep 600"))
		if err != nil {
			ended <- err.Error()
			return
		}
		ended <- fmt.Sprint(res.ExitCode)
	}()
	sb.awaitFile("running")
	t.fails("an unknown checkpoint", sb.Rollback(t.ctx, "nothing"), core.ErrNotFound, "nothing")
	t.equal("the file that a failed rollback keeps", sb.read("t/late"), "late\n")

	t.ok(sb.Rollback(t.ctx, checkpoint.ID))
	t.equal("the end of the running command", <-ended, "137")
	sb.expect(describeChanges, want)
	other.expect("echo $MODE; ls", "kept\nt\n")
	t.equal("Diff", sb.changes(), wantChanges)
	t.equal("the deadline", sb.info().ExpiresAt.Unix(), before.ExpiresAt.Unix())
	t.equal("processes", sb.metrics().Processes, 0)
}

func checkEphemeralRollback(t *harness) {
	sb := t.create(core.Spec{Ephemeral: true})
	checkpoint, err := sb.Checkpoint(t.ctx)
	t.ok(err)
	sb.write("late", "")
	err = t.connect(sb.ID()).Rollback(t.ctx, checkpoint.ID)
	t.fails("Rollback by another handle", err, core.ErrUnsupported, "ephemeral")
	t.ok(sb.Rollback(t.ctx, checkpoint.ID))
	sb.expect("sleep 0.3; ls", "")
}

func checkSetup(t *harness) {
	t.ownHome()
	spec := core.Spec{
		Setup: `echo "[$TOKEN]" $(head -c 8 /dev/urandom | md5sum) >/etc/stamp`,
		Env:   map[string]string{"TOKEN": "secret"},
	}
	first := t.create(spec)
	t.contains("what the script wrote", first.sh("cat /etc/stamp"), "[]")
	t.equal("Diff", first.changes(), "")
	t.create(spec).expect("cat /etc/stamp", first.sh("cat /etc/stamp"))

	_, err := t.tryCreate(t.client, core.Spec{Setup: "echo no such package >&2; exit 3"})
	t.fails("a script that fails", err, core.ErrInvalid, "Spec.Setup", "3", "no such package")
	_, err = t.tryCreate(t.client, core.Spec{Setup: "echo first step\nfalse\necho done"})
	t.fails("a script whose middle line fails", err, core.ErrInvalid, "Spec.Setup", "first step")
	snapshots, err := t.client.Snapshots(t.ctx)
	t.ok(err)
	t.equal("snapshots", len(snapshots), 1)
}

func checkPatch(t *harness) {
	dir := t.TempDir()
	files := map[string]string{".gitignore": "*.log\n", "secret.log": "x", "edited": "one\n", "touched": "same\n"}
	for name, text := range files {
		t.ok(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	sb := t.create(core.Spec{Repo: dir})
	t.equal("Diff", sb.changes(), "")
	sb.expect("ls -A; echo two >edited; touch touched new.log", ".git\n.gitignore\nedited\ntouched\n")
	var patch strings.Builder
	t.ok(t.own(sb.Fork(t.ctx, core.ForkOptions{})).Patch(t.ctx, &patch, core.PatchOptions{}))
	t.contains("Patch", patch.String(), "--- a/edited\n+++ b/edited\n", "\n-one\n+two\n")
	t.equal("files in the patch", strings.Count(patch.String(), "diff --git"), 1)
}
