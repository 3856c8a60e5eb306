//go:build linux

package local_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestAWakeRefusesAMountThatHasBecomeALink(t *testing.T) {
	shared, private := t.TempDir(), t.TempDir()
	if err := os.Mkdir(filepath.Join(shared, "inner"), 0o777); err != nil {
		t.Fatal(err)
	}
	sb := testrig.Sandbox(t, core.Spec{Mounts: []core.Mount{{Source: filepath.Join(shared, "inner"), Target: "/inner"}}})
	err := errors.Join(sb.Stop(t.Context()), os.Remove(filepath.Join(shared, "inner")), os.Symlink(private, filepath.Join(shared, "inner")))
	if err != nil {
		t.Fatal(err)
	}
	if err := sb.Start(t.Context()); !errors.Is(err, core.ErrPermission) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestASetupRunsAgainWhenItsFolderChanges(t *testing.T) {
	client, root := testrig.Client(t), testrig.BusyBoxRoot(t)
	for _, version := range []string{"one", "two"} {
		if err := os.WriteFile(filepath.Join(root, "version"), []byte(version), 0o644); err != nil {
			t.Fatal(err)
		}
		sb, err := client.Create(t.Context(), core.Spec{Image: "dir:" + root, Setup: "cp /version /built"})
		if err != nil {
			t.Fatal(err)
		}
		if got := outputOf(t, sb, core.Exec("cat", "/built")); got != version {
			t.Errorf("the set-up left %q, want %q", got, version)
		}
	}
}

// Without root there is no cgroup here, and the guest holds the default limits itself.
func TestTheDefaultLimitsHold(t *testing.T) {
	sb := testrig.Sandbox(t, core.Spec{})
	res, err := sb.Commands.Run(t.Context(), core.Shell("head -c 2560M /dev/zero | tail"))
	if err != nil || !res.OutOfMemory {
		t.Errorf("2.5 GiB of memory gave %+v, %v", res.Exit, err)
	}
	res, err = sb.Commands.Run(t.Context(), core.Shell("fallocate -l 12G big"))
	if err != nil || res.ExitCode == 0 || !strings.Contains(res.Stderr, "No space left") {
		t.Errorf("12 GiB of disk gave %+v, %v", res, err)
	}
}
