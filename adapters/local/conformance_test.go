//go:build linux

package local_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/drivertest"
	"github.com/tiffin-sandbox/tiffin/internal/testing/leaks"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestConformance(t *testing.T) {
	testrig.Client(t) // skips where there are no namespaces
	var required drivertest.Feature
	if os.Getenv("CI") != "" && os.Geteuid() == 0 {
		required = drivertest.AllFeatures
	}
	run := func(t *testing.T, image string, env map[string]string, seed string) {
		defer leaks.Check(t, goleak.IgnoreCurrent())
		adapter, before := &recorder{ids: make(map[string]bool), seed: seed}, children()
		drivertest.Run(t, adapter, drivertest.Options{Image: image, ImageEnv: env, Require: required})

		// The guest's parent may take a moment to reap it.
		leftovers := func() []string {
			added := slices.DeleteFunc(children(), func(child string) bool { return slices.Contains(before, child) })
			return append(added, traces(t, adapter.all())...)
		}
		left := leftovers()
		for deadline := time.Now().Add(30 * time.Second); len(left) > 0 && time.Now().Before(deadline); left = leftovers() {
			time.Sleep(50 * time.Millisecond)
		}
		if len(left) > 0 {
			t.Errorf("left behind:\n%s", strings.Join(left, "\n"))
		}
	}
	t.Run("host", func(t *testing.T) { run(t, "host", nil, "") })
	t.Run("busybox", func(t *testing.T) {
		run(t, "archive:"+testrig.OCIArchive(t, testrig.BusyBoxImage(t), "busybox:1"), testrig.ImageEnv, "")
	})
	t.Run("debian", func(t *testing.T) {
		const variable = "TIFFIN_TEST_IMAGE" // spares the suite's second process from making it again
		seed := ""
		if os.Getenv(variable) == "" {
			t.Setenv(variable, "archive:"+testrig.DockerArchive(t, testrig.DebianImage(t), "debian:12"))
			seed = seedHome(t, os.Getenv(variable))
		}
		run(t, os.Getenv(variable), testrig.ImageEnv, seed)
	})
}

// seedHome returns a state folder in which an image has been unpacked. The suite makes
// a dozen, and a large image takes longer to unpack in each than the checks take.
func seedHome(t *testing.T, image string) string {
	if os.Geteuid() != 0 { // who alone may link to the files of other users
		return ""
	}
	client := testrig.Client(t)
	if err := createIn(t, client, core.Spec{Image: image, Ephemeral: true}).Close(); err != nil {
		t.Fatal(err)
	}
	return client.Home()
}

// TestTraces shows that the search for leftovers can find some.
func TestTraces(t *testing.T) {
	sb := testrig.Sandbox(t, core.Spec{})
	if len(traces(t, []string{sb.ID()})) == 0 {
		t.Error("found no trace of a sandbox that runs")
	}
	if len(children()) == 0 {
		t.Error("found no child process, though a guest runs")
	}
}

func TestSingleProgramImage(t *testing.T) {
	root := testrig.SingleProgramRoot(t)
	sb, ctx := testrig.Sandbox(t, core.Spec{Image: "dir:" + root}), t.Context()

	if err := sb.Files.Write(ctx, "sub/note", []byte("old text\n")); err != nil {
		t.Fatal(err)
	}
	if _, err := sb.Files.Edit(ctx, "sub/note", core.Edit{Old: "old", New: "new"}); err != nil {
		t.Error(err)
	}
	if err := errors.Join(sb.Files.Move(ctx, "sub", "/tmp/moved"), sb.Files.Chmod(ctx, "/tmp/moved/note", 0o600)); err != nil {
		t.Error(err)
	}
	if found, err := sb.Files.Glob(ctx, "**/note", core.GlobOptions{Dir: "/"}); err != nil || len(found.Files) != 1 {
		t.Errorf("Glob: %+v, %v", found, err)
	}
	if found, err := sb.Files.Search(ctx, "new", core.SearchOptions{Path: "/tmp"}); err != nil || len(found.Matches) != 1 {
		t.Errorf("Search: %+v, %v", found, err)
	}
	if copied, err := sb.Files.CopyOut(ctx, "/tmp/moved", t.TempDir(), core.CopyOptions{}); err != nil || copied.Files != 1 {
		t.Errorf("CopyOut: %+v, %v", copied, err)
	}
	if res, err := sb.Commands.Run(ctx, core.Exec("/busybox", "cat", "/tmp/moved/note")); err != nil || res.Stdout != "new text\n" {
		t.Errorf("Run: %#v, %v", res, err)
	}
	for _, cmd := range []core.Command{core.Shell("true"), {Script: "true", Session: "s"}} {
		if _, err := sb.Commands.Run(ctx, cmd); !errors.Is(err, core.ErrUnsupported) || !strings.Contains(err.Error(), "shell") {
			t.Errorf("a script with no shell: got %v, want ErrUnsupported that says so", err)
		}
	}

	if entries, err := os.ReadDir(root); err != nil || len(entries) != 1 {
		t.Errorf("the image's folder now holds %v (%v)", entries, err)
	}
}

// traces returns the processes, mounts and cgroups that name one of the
// sandboxes. Others may be running on this machine.
func traces(t *testing.T, ids []string) (found []string) {
	t.Helper()
	ours := func(text string) bool {
		return slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(text, id) })
	}
	for _, pattern := range []string{"/proc/[0-9]*/cmdline", "/proc/[0-9]*/cgroup", "/proc/[0-9]*/mountinfo"} {
		names, err := filepath.Glob(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			if data, _ := os.ReadFile(name); ours(string(data)) { // the process may have ended
				found = append(found, name)
			}
		}
	}
	// With no cgroup, only its log shows which sandbox a guest belongs to.
	logs, _ := filepath.Glob("/proc/[0-9]*/fd/2")
	for _, name := range logs {
		if target, _ := os.Readlink(name); ours(target) {
			found = append(found, name)
		}
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && ours(entry.Name()) {
			found = append(found, name)
		}
		return nil
	})
	return found
}

// children returns this process's children, including those it has yet to reap.
func children() (found []string) {
	names, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, name := range names {
		if data, _ := os.ReadFile(name); strings.Contains(string(data), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			found = append(found, name)
		}
	}
	return found
}

// A recorder is the local adapter, and notes the id of each sandbox it handles.
type recorder struct {
	local.Adapter
	seed string // if not empty, a state folder whose images each new one starts with

	mu  sync.Mutex // guards ids
	ids map[string]bool
}

func (r *recorder) Open(ctx context.Context, host driver.Host) (driver.Driver, error) {
	if _, err := os.Stat(filepath.Join(host.Home, "images")); err != nil && r.seed != "" {
		link := exec.Command("cp", "--archive", "--link", "--parents", "images", "local/unpacked", host.Home)
		link.Dir = r.seed
		if output, err := link.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, output)
		}
	}
	d, err := r.Adapter.Open(ctx, host)
	if err != nil {
		return nil, err
	}
	return recordingDriver{d, d.(driver.VolumeKeeper), d.(driver.Pruner), d.(driver.Restarter), r}, nil
}

func (r *recorder) note(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ids[id] = true
}

func (r *recorder) all() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.ids))
}

type recordingDriver struct {
	driver.Driver
	driver.VolumeKeeper
	driver.Pruner
	driver.Restarter
	*recorder
}

func (d recordingDriver) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	d.note(spec.ID)
	return d.Driver.Create(ctx, spec)
}

// Destroy also sees the sandboxes that another process made.
func (d recordingDriver) Destroy(ctx context.Context, id string) error {
	d.note(id)
	return d.Driver.Destroy(ctx, id)
}
