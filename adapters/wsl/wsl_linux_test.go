package wsl_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/adapters/wsl"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/drivertest"
	"github.com/tiffin-sandbox/tiffin/internal/guestbin"
	"github.com/tiffin-sandbox/tiffin/internal/testing/leaks"
	"github.com/tiffin-sandbox/tiffin/internal/testing/standin"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func busyBox(t *testing.T) string {
	t.Helper()
	return "archive:" + testrig.OCIArchive(t, testrig.BusyBoxImage(t), "tiffin.test/busybox:1")
}

// adapterFor keeps the disk in a folder such as a Windows user might have.
func adapterFor(program standin.Program) wsl.Adapter {
	return wsl.Adapter{Program: string(program), Dir: filepath.Join(filepath.Dir(string(program)), "Zoë O'Neil", "App Data")}
}

func TestConformance(t *testing.T) {
	defer leaks.Check(t, goleak.IgnoreCurrent())
	const variable = "TIFFIN_TEST_WSL" // for the suite's second process
	if os.Getenv(variable) == "" {
		t.Setenv(variable, string(standin.WSL(t)))
	}
	options := drivertest.Options{Image: busyBox(t), ImageEnv: testrig.ImageEnv}
	if os.Getenv("CI") != "" {
		options.Require = drivertest.AllFeatures &^ (drivertest.Mounts | drivertest.WritableMounts)
	}
	drivertest.Run(t, adapterFor(standin.Program(os.Getenv(variable))), options)
}

// A rig is a client of a stand-in of its own.
type rig struct {
	*testing.T
	program standin.Program
	options core.Options
	client  *core.Client
	spec    core.Spec
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{T: t, program: standin.WSL(t), spec: core.Spec{Image: busyBox(t)}}
	r.options = core.Options{Adapter: adapterFor(r.program), Home: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	r.client = r.open()
	return r
}

func (r *rig) open() *core.Client {
	r.Helper()
	client, err := core.Open(r.Context(), r.options)
	r.ok(err)
	r.Cleanup(func() { r.ok(client.Close()) })
	return client
}

func (r *rig) create() *core.Sandbox {
	r.Helper()
	sb, err := r.client.Create(r.Context(), r.spec)
	r.ok(err)
	r.Cleanup(func() { _ = r.client.Kill(context.Background(), sb.ID()) }) // the test may have
	return sb
}

// inside returns where the stand-in keeps a file of the distribution.
func (r *rig) inside(name string) string {
	return filepath.Join(filepath.Dir(string(r.program)), "machines", "tiffin", "root", name)
}

func (r *rig) count(pattern string) int {
	names, _ := filepath.Glob(r.inside(pattern))
	return len(names)
}

func (r *rig) eventually(complaint string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal(complaint)
		}
	}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) fails(err, class error, words string) {
	r.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), words) {
		r.Errorf("got %v, want an error of class %q with %q", err, class, words)
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestOpenExplains(t *testing.T) {
	r := newRig(t)
	for fault, words := range map[string]string{"old": "version 1.2.5.0", "inbox": "wsl --update"} {
		r.program.Fail(t, fault)
		r.fails(errOf(core.Open(t.Context(), r.options)), core.ErrUnavailable, words)
	}
	for program, words := range map[string]string{"": "needs Windows", "/missing/wsl.exe": "wsl --install"} {
		r.options.Adapter = wsl.Adapter{Program: program}
		r.fails(errOf(core.Open(t.Context(), r.options)), core.ErrUnavailable, words)
	}
	r.options.Adapter = wsl.Adapter{Program: string(r.program), Distribution: "--shutdown"}
	r.fails(errOf(core.Open(t.Context(), r.options)), core.ErrInvalid, "--shutdown")
}

func TestServiceFails(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.program.Fail(t, "down")
	r.fails(errOf(r.client.Create(ctx, r.spec)), core.ErrUnavailable, "wsl --install --no-distribution")
	r.program.Fail(t, "utf-16")
	r.open()
	err := errOf(r.client.Create(ctx, r.spec))
	r.fails(err, core.ErrUnavailable, "nicht ausgeführt werden. Fehlercode")
	r.fails(err, core.ErrUnavailable, "turn on virtualization")

	r.program.Fail(t, "")
	sb := r.create()
	hurried := adapterFor(r.program)
	var client *core.Client
	for limit := time.Second; client == nil; limit *= 4 { // on a busy machine Open itself can take longer
		hurried.Timeout = limit
		r.options.Adapter = hurried
		if client, err = core.Open(ctx, r.options); limit > time.Minute || !strings.Contains(fmt.Sprint(err), "no answer") {
			r.ok(err)
		}
	}
	defer client.Close()
	r.program.Fail(t, "hang")
	r.fails(errOf(client.Sweep(ctx)), core.ErrUnavailable, "no answer in "+hurried.Timeout.String())

	r.program.Fail(t, "")
	r.ok(sb.Files.Write(ctx, "note", []byte("kept")))
	r.program.Run(t, "--terminate", "tiffin")
	if note, err := sb.Files.Read(ctx, "note"); string(note) != "kept" || !strings.Contains(sb.LastStop().Reason, "restarted") {
		t.Errorf("after WSL was shut down, the file holds %q (%v), and the stop was %+v", note, err, sb.LastStop())
	}
	r.ok(sb.Kill(ctx))
	r.program.Run(t, "--unregister", "tiffin")
	r.create()
}

func TestNameTaken(t *testing.T) {
	r := newRig(t)
	theirs, err := testrig.BusyBoxLayer(t).Uncompressed()
	r.ok(err)
	file, err := os.Create(filepath.Join(t.TempDir(), "root.tar"))
	r.ok(err)
	r.ok(errors.Join(errOf(file.ReadFrom(theirs)), file.Close()))
	r.program.Run(t, "--import", "Tiffin", t.TempDir(), file.Name(), "--version", "2")

	if n := r.count("../launchers/*"); n != 2 {
		t.Errorf("an ordinary import added %d launchers, want a Start menu entry and a Terminal profile", n)
	}
	r.fails(errOf(r.client.Create(t.Context(), r.spec)), core.ErrUnavailable, "TIFFIN_WSL_DISTRIBUTION")
	r.ok(errOf(r.client.Prune(t.Context())))
	if r.count("../log") != 0 || r.count("tiffin") != 0 {
		t.Error("the user's distribution was started or changed")
	}
	t.Setenv("TIFFIN_WSL_DISTRIBUTION", "tiffin-2")
	r.client = r.open()
	r.create()
}

func TestFirstUse(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.ok(errOf(r.client.List(ctx, nil)))
	r.fails(errOf(r.client.Create(ctx, core.Spec{Mounts: []core.Mount{{Source: t.TempDir(), Target: "/mnt"}}})), core.ErrUnsupported, "Spec.Mounts")
	if r.count("etc") != 0 {
		t.Error("the distribution was imported with nothing to run")
	}

	var creating sync.WaitGroup
	for range 3 {
		client := r.open()
		creating.Go(func() {
			sb, err := client.Create(ctx, r.spec)
			if err == nil {
				err = sb.Kill(ctx)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	creating.Wait()
	conf, err := os.ReadFile(r.inside("etc/wsl.conf"))
	r.ok(err)
	for _, section := range []string{"[automount]", "[interop]"} {
		if !strings.Contains(string(conf), section+"\nenabled=false\n") {
			t.Errorf("%s is not off in:\n%s", section, conf)
		}
	}

	const unpacked = "tiffin/homes/*/images/*"
	for step, want := range []int{1, 0} { // while the image is stored, and once it is not
		names, _ := filepath.Glob(r.inside(unpacked))
		r.ok(os.Chtimes(names[0], time.Time{}, time.Now().Add(-2*time.Hour)))
		if step == 1 {
			r.ok(images.Store{Home: r.options.Home}.Remove(r.spec.Image))
		}
		if r.ok(errOf(r.client.Prune(ctx))); r.count(unpacked) != want {
			t.Errorf("step %d: %d images are unpacked, want %d", step, r.count(unpacked), want)
		}
	}
}

func TestNewGuestLeavesSandboxesRunning(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	id := r.create().ID()
	source, err := guestbin.NewLocator(r.options.Home, r.options.Logger).Path(ctx, runtime.GOARCH)
	r.ok(err)
	content, err := os.ReadFile(source)
	newer := filepath.Join(t.TempDir(), "guest")
	r.ok(errors.Join(err, os.WriteFile(newer, append(content, "newer"...), 0o755)))
	t.Setenv("TIFFIN_GUEST", newer)

	sb, err := r.open().Connect(ctx, id)
	r.ok(err)
	r.ok(errOf(sb.Commands.Run(ctx, core.Exec("true"))))
	if n := r.count("tiffin/guests/*"); n != 2 {
		t.Errorf("the distribution has %d guests, want 2", n)
	}
}

func TestIdleShutdown(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	sb := r.create()
	r.ok(errors.Join(sb.Files.Write(ctx, "note", []byte("kept")), sb.Close()))
	r.eventually("no keeper has started", func() bool { return r.count("tiffin/keeper") == 1 })
	r.program.Fail(t, "impatient")
	time.Sleep(time.Second) // with no client, for longer than the stand-in now waits
	sb, err := r.client.Connect(ctx, sb.ID())
	r.ok(err)
	r.ok(errOf(sb.Files.Read(ctx, "note")))

	r.ok(sb.Kill(ctx))
	r.eventually("the distribution keeps running with no sandbox", func() bool { return r.program.Run(t, "--list", "--quiet", "--running") == "" })
}

func TestImportAddsNoLaunchers(t *testing.T) {
	r := newRig(t)
	r.create()
	if n := r.count("../launchers/*"); n != 0 {
		t.Errorf("the import added %d launchers for a distribution with no shell", n)
	}
}

func TestSandboxesStayUnderWSLsOwnLimits(t *testing.T) {
	_, unifiedErr := os.Stat("/sys/fs/cgroup/cgroup.controllers")
	_, hybridErr := os.Stat("/sys/fs/cgroup/unified/cgroup.controllers")
	if unifiedErr != nil && hybridErr != nil {
		testrig.Missing(t, "cgroup v2 is not mounted")
	}
	r := newRig(t)
	r.program.Fail(t, "wsl-user")
	sb := r.create()
	r.ok(errOf(sb.Commands.Start(t.Context(), core.Exec("sleep", "600"))))

	cgroup := r.inside("../cgroup/wsl-user/tiffin-" + sb.ID())
	for _, leaf := range []string{"guest", "work"} {
		processes, err := os.ReadFile(filepath.Join(cgroup, leaf, "cgroup.procs"))
		r.ok(err)
		if len(processes) == 0 {
			t.Errorf("the cgroup %s has no process", leaf)
		}
	}
	r.ok(sb.Kill(t.Context()))
	if _, err := os.Stat(cgroup); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the sandbox's cgroup is left: %v", err)
	}
}
