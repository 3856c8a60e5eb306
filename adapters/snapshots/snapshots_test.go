//go:build linux

package snapshots_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/tiffin-sandbox/tiffin/adapters/docker"
	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/adapters/snapshots"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const (
	// work adds files of every kind, and changes, replaces and deletes the image's.
	work = `set -e; mkdir -p sub/deep empty; echo text >plain; head -c 100000 /dev/urandom >sub/deep/noise
		echo x >run; chmod 4751 run; chmod 1770 empty; ln plain twin; ln -s plain link; mkfifo pipe; echo é >'a b é'
		chown -h 1234:99 sub link 2>/dev/null || true; touch -t 200102030405 plain
		echo '# more' >>/etc/passwd; rm /etc/group /bin/vi; rm -r /data/gone /data/again /data/swap
		mkdir /data/again; echo new >/data/again/new; echo file >/data/swap`

	// inventory leaves out what the runtimes add to a root.
	inventory = `find /bin /data /srv /etc/passwd /etc/group 2>/dev/null | sort >/tmp/names
		tr '\n' '\0' </tmp/names | xargs -0 stat -c '%N %f %u:%g'
		find /data /srv /etc/passwd -type f | sort | while read -r f; do stat -c '%h %Y' "$f"; md5sum "$f" || exit; done && pwd`
)

func baseImage(t *testing.T) v1.Image {
	data := []testrig.Entry{testrig.Dir("data", 0o755), testrig.File("data/kept", "kept")}
	for _, dir := range []string{"data/gone", "data/again", "data/swap"} {
		data = append(data, testrig.Dir(dir, 0o755), testrig.File(dir+"/old", "old"))
	}
	return testrig.Image(t, v1.Config{Env: []string{"PATH=/bin"}}, testrig.BusyBoxLayer(t), testrig.Layer(t, data...))
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// start returns a sandbox that ends with the test.
func start(t *testing.T, client *core.Client, spec core.Spec) *core.Sandbox {
	t.Helper()
	sb := must(client.Create(t.Context(), spec))(t)
	t.Cleanup(func() { must(0, sb.Kill(context.Background()))(t) })
	return sb
}

func sh(t *testing.T, sb *core.Sandbox, script string) string {
	t.Helper()
	res := must(sb.Commands.Run(t.Context(), core.Shell(script)))(t)
	if res.ExitCode != 0 {
		t.Fatalf("%s: %+v", script, res)
	}
	return res.Stdout
}

// prepare makes the snapshot "ready", and returns its inventory.
func prepare(t *testing.T, client *core.Client, image string) string {
	t.Helper()
	sb := start(t, client, core.Spec{Image: image, Workdir: "/srv/app"})
	sh(t, sb, work)
	must(sb.Snapshot(t.Context(), core.SnapshotOptions{Name: "ready"}))(t)
	return sh(t, sb, inventory)
}

// sameTree checks the inventory of a new sandbox, and returns the sandbox.
func sameTree(t *testing.T, client *core.Client, image, want string) *core.Sandbox {
	t.Helper()
	sb := start(t, client, core.Spec{Image: image})
	if got := sh(t, sb, inventory); got != want {
		t.Errorf("%s on %s has\n%s\nwant\n%s", image, client.Backend(), got, want)
	}
	return sb
}

// open returns a client of a backend, in the state folder home.
func open(t *testing.T, adapter driver.Adapter, home string) *core.Client {
	t.Helper()
	client := must(core.Open(t.Context(), core.Options{Adapter: adapter, Home: home}))(t)
	t.Cleanup(func() { must(0, client.Close())(t) })
	return client
}

func daemon(t *testing.T) docker.Adapter {
	t.Helper()
	host := os.Getenv("TIFFIN_TEST_DOCKER")
	if host == "" {
		testrig.Missing(t, "TIFFIN_TEST_DOCKER names no Docker daemon: .ci/rigs/20-docker.sh starts one")
	}
	return docker.Adapter{Host: host}
}

func TestFromLocalToDockerAndBack(t *testing.T) {
	t.Parallel()
	adapter, local := daemon(t), testrig.Client(t)
	want := prepare(t, local, "archive:"+testrig.OCIArchive(t, baseImage(t), "tiffin.test/base:1"))
	there := sameTree(t, open(t, adapter, local.Home()), "ready", want)

	sh(t, there, "rm -r sub /data/kept; echo more >>twin")
	back := must(there.Snapshot(t.Context(), core.SnapshotOptions{}))(t)
	sameTree(t, local, back.ID, sh(t, there, inventory))
}

func TestExport(t *testing.T) {
	t.Parallel()
	local := testrig.Client(t)
	want := prepare(t, local, "archive:"+testrig.OCIArchive(t, baseImage(t), "tiffin.test/base:1"))
	tag, file := "tiffin.test/export:"+rand.Text(), filepath.Join(t.TempDir(), "ready.tar")
	var archive bytes.Buffer
	must(0, snapshots.Export(t.Context(), local, "ready", tag, &archive))(t)
	must(0, os.WriteFile(file, archive.Bytes(), 0o644))(t)

	t.Run("local", func(t *testing.T) { sameTree(t, testrig.Client(t), "archive:"+file, want) })
	t.Run("docker", func(t *testing.T) {
		cli := func(args ...string) string {
			return string(must(exec.Command("docker", append([]string{"-H", daemon(t).Host}, args...)...).Output())(t))
		}
		cli("load", "--input", file)
		defer cli("rmi", tag)
		if got := cli("run", "--rm", "--network=none", tag, "sh", "-c", inventory); got != want {
			t.Errorf("docker run shows\n%s\nwant\n%s", got, want)
		}
	})
}

func TestDeletedFilesAreNotPublished(t *testing.T) {
	t.Parallel()
	local, registry := testrig.Client(t), testrig.Registry(t)
	prepare(t, local, testrig.Push(t, baseImage(t), registry+"/base:1"))
	leaky := start(t, local, core.Spec{Image: "ready"})
	sh(t, leaky, "mkdir keys; for f in deleted overwritten keys/inside /data/kept; do echo hunter2 >$f; done; echo survivor >stays")
	must(leaky.Snapshot(t.Context(), core.SnapshotOptions{Name: "leaky"}))(t)
	cleaned := start(t, local, core.Spec{Image: "leaky"})
	sh(t, cleaned, "rm -r deleted keys /data/kept; echo harmless >overwritten")
	must(cleaned.Snapshot(t.Context(), core.SnapshotOptions{Name: "cleaned"}))(t)

	pushed := must(snapshots.Push(t.Context(), local, "cleaned", registry+"/team/app:cleaned"))(t)
	other := testrig.Client(t)
	sameTree(t, other, pushed, sh(t, cleaned, inventory))
	var published []byte
	for _, layer := range must(images.Store{Home: other.Home()}.Get(t.Context(), pushed))(t).Layers {
		published = append(published, must(os.ReadFile(layer.Path))(t)...)
	}
	if bytes.Contains(published, []byte("hunter2")) {
		t.Error("the image's layers hold what was deleted")
	}
	if !bytes.Contains(published, []byte("survivor")) {
		t.Error("the image's layers lack a file of an older snapshot")
	}
}

func TestPush(t *testing.T) {
	t.Parallel()
	local, registry := testrig.Client(t), testrig.Registry(t)
	want := prepare(t, local, testrig.Push(t, baseImage(t), registry+"/base:1"))
	pushed := must(snapshots.Push(t.Context(), local, "ready", registry+"/team/app:ready"))(t)
	sameTree(t, testrig.Client(t), pushed, want)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	local, ctx := testrig.Client(t), t.Context()
	fails := func(err, class error, text string) {
		t.Helper()
		if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error of class %q that says %q", err, class, text)
		}
	}
	must(start(t, local, core.Spec{}).Snapshot(ctx, core.SnapshotOptions{Name: "native"}))(t)
	fails(snapshots.Export(ctx, local, "native", "", io.Discard), core.ErrUnsupported, "not an OCI image")
	fails(snapshots.Export(ctx, local, "native", "No Good", io.Discard), core.ErrInvalid, "No Good")
	fails(snapshots.Export(ctx, local, "missing", "", io.Discard), core.ErrNotFound, "missing")

	// The image changes under a snapshot, a checkpoint and a cached set-up.
	file := testrig.OCIArchive(t, baseImage(t), "tiffin.test/base:1")
	spec := core.Spec{Image: "archive:" + file, Setup: "if [ -e /data ]; then echo old; else echo new; fi >/stamp"}
	sb := start(t, local, spec)
	must(sb.Snapshot(ctx, core.SnapshotOptions{Name: "ready"}))(t)
	checkpoint := must(sb.Checkpoint(ctx))(t)
	must(0, os.Rename(testrig.OCIArchive(t, testrig.BusyBoxImage(t), "tiffin.test/base:1"), file))(t)

	_, err := local.Create(ctx, core.Spec{Image: "ready"})
	fails(err, core.ErrInvalid, "the image has changed")
	fails(snapshots.Export(ctx, local, "ready", "", io.Discard), core.ErrInvalid, "no longer the image")
	if got := sh(t, start(t, local, spec), "cat /stamp"); got != "new\n" {
		t.Errorf("the set-up on the new image left %q", got)
	}
	must(0, sb.Rollback(ctx, checkpoint.ID))(t)
	for _, heir := range []*core.Sandbox{sb, must(sb.Fork(ctx, core.ForkOptions{}))(t)} {
		if got := sh(t, heir, "test -e /data && cat /stamp"); got != "old\n" {
			t.Errorf("after a rollback or a fork, the sandbox holds %q", got)
		}
	}
}
