//go:build linux

package local_test

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func listenAt(t *testing.T, path string) {
	t.Helper()
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
}

func TestSocketsInMounts(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	listenAt(t, filepath.Join(dir, "early"))
	listenAt(t, filepath.Join(other, "meant"))
	meant := core.Mount{Source: filepath.Join(other, "meant"), Target: "/mnt/meant"}
	if _, err := testrig.Client(t).Create(t.Context(), core.Spec{Mounts: []core.Mount{meant}}); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("a read-only socket: got %v, want ErrInvalid", err)
	}

	meant.Writable = true
	sb := withProbe(t, meant, core.Mount{Source: dir, Target: "/mnt/ro"}, core.Mount{Source: dir, Target: "/mnt/rw", Writable: true})
	listenAt(t, filepath.Join(dir, "late"))
	reach := func(orders ...string) string { return outputOf(t, sb, core.Exec(probePath, orders...)) }
	if got := reach("dial /mnt/ro/early", "dial /mnt/rw/early"); got != "false\nfalse" {
		t.Errorf("a socket in a folder was reached: %q", got)
	}
	if got := reach("dial /mnt/meant", "listen /tmp/own", "dial /tmp/own"); got != "true\ntrue\ntrue" {
		t.Errorf("a socket that was mounted or made inside was not reached: %q", got)
	}
	if jail.CanGuardSockets() && reach("dial /mnt/ro/late") != "false" {
		t.Error("a socket made after the sandbox was reached")
	}
	outputOf(t, sb, core.Shell(`mkdir a b; touch a/f; ln a/f b/f`)) // which Landlock refuses by default
}

func TestMountHidesTheStateFolder(t *testing.T) {
	client := testrig.Client(t)
	sb, err := client.Create(t.Context(), core.Spec{Mounts: []core.Mount{{Source: filepath.Dir(client.Home()), Target: "/mnt/all"}}})
	if err != nil {
		t.Fatal(err)
	}
	if entries, err := sb.Files.List(t.Context(), "/mnt/all/"+filepath.Base(client.Home())); err != nil || len(entries) > 0 {
		t.Errorf("the state folder shows %v (%v)", entries, err)
	}
}

func TestWritableMountBelongsToTheCaller(t *testing.T) {
	dir := t.TempDir()
	sb := testrig.Sandbox(t, core.Spec{Mounts: []core.Mount{{Source: dir, Target: "/out", Writable: true}}})
	outputOf(t, sb, core.Shell(`cp /bin/true /out/program; chmod u+s /out/program; chmod g+s /out/program; :`))
	info, err := os.Stat(filepath.Join(dir, "program"))
	if err != nil {
		t.Fatal(err)
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		t.Errorf("the file belongs to %d", owner)
	}
	if os.Geteuid() == 0 && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		t.Errorf("the sandbox left a program of root's with mode %s", info.Mode())
	}
}

// An image's links must not lead a mount, or the making of its target, to the host.
func TestMoveOntoItselfKeepsTheFile(t *testing.T) {
	dir := t.TempDir()
	sb := withProbe(t, core.Mount{Source: dir, Target: "/mnt/a", Writable: true}, core.Mount{Source: dir, Target: "/mnt/b", Writable: true})
	for _, to := range []string{"/mnt/b/file", "/tmp/link"} {
		outputOf(t, sb, core.Shell("printf kept >/mnt/a/file; ln -sf /mnt/a/file /tmp/link"))
		if err := sb.Files.Move(t.Context(), "/mnt/a/file", to); !errors.Is(err, core.ErrInvalid) {
			t.Errorf("to %s: got %v, want ErrInvalid", to, err)
		}
		if data, err := os.ReadFile(filepath.Join(dir, "file")); string(data) != "kept" {
			t.Errorf("to %s: the file holds %q (%v)", to, data, err)
		}
	}
}

func TestMountTargetStaysInTheImage(t *testing.T) {
	root, outside, source := testrig.BusyBoxRoot(t), t.TempDir(), t.TempDir()
	if err := errors.Join(os.Symlink(outside, filepath.Join(root, "abs")), os.Symlink("../../../../../.."+outside, filepath.Join(root, "rel"))); err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{"/abs/made", "/rel/made"} {
		// It may be refused, or land inside.
		_, _ = testrig.Client(t).Create(t.Context(), core.Spec{Image: "dir:" + root, Mounts: []core.Mount{{Source: source, Target: target}}})
	}
	if entries, err := os.ReadDir(outside); err != nil || len(entries) > 0 {
		t.Errorf("the host's folder now holds %v (%v)", entries, err)
	}
}

func TestSubPathOfAVolumeFollowsNoLink(t *testing.T) {
	t.Parallel()
	client := testrig.Client(t)
	create := func(subPath string) (*core.Sandbox, error) {
		mount := core.Mount{Volume: "data", SubPath: subPath, Target: "/data", Writable: true}
		return client.Create(t.Context(), core.Spec{Mounts: []core.Mount{mount}, Ephemeral: true})
	}
	sb, err := create("made/here")
	if err != nil {
		t.Fatal(err)
	}
	outputOf(t, sb, core.Exec("ln", "-s", t.TempDir(), "/data/link"))
	if _, err := create("made/here/link"); err == nil {
		t.Error("a link in the volume was mounted")
	}
}
