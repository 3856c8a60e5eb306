//go:build linux && amd64

package firecracker

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

func TestOpenNamesAllThatIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv(envTimeout, "soon")
	absent := filepath.Join(t.TempDir(), "absent")
	adapter := Adapter{Kernel: absent, Modules: t.TempDir(), JailerUser: "0:0", kvm: absent}
	_, err := core.Open(t.Context(), core.Options{Adapter: adapter, Home: t.TempDir()})
	wantError(t, err, core.ErrUnavailable, `no program "firecracker"`, releases, envKernel+": stat "+absent, "nested virtualization",
		envModules, `"soon"`, `"0:0"`, "without a jailer")
}

func TestSettingsFromTheEnvironment(t *testing.T) {
	if (Adapter{}).Configured() {
		t.Error("configured with no settings")
	}
	program, dir := writeFile(t, "firecracker", nil), t.TempDir()
	own := filepath.Join(dir, "vmlinux")
	if err := os.WriteFile(own, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(program))
	got, err := resolve(Adapter{kvm: os.DevNull}.withEnvironment(), dir)
	if want := (settings{binary: program, kernel: own, bootTimeout: defaultBootTimeout}); err != nil || got != want {
		t.Errorf("the usual places: got %+v, %v, want %+v", got, err, want)
	}

	named := writeFile(t, "named", nil)
	t.Setenv(envBinary, named)
	t.Setenv(envKernel, named)
	t.Setenv(envTimeout, "2m")
	got, err = resolve(Adapter{Binary: program, kvm: os.DevNull}.withEnvironment(), dir)
	if want := (settings{binary: program, kernel: named, bootTimeout: 2 * time.Minute}); err != nil || got != want {
		t.Errorf("a field beats a variable: got %+v, %v, want %+v", got, err, want)
	}
}

func TestConfiguredIsNeverAFallback(t *testing.T) {
	t.Setenv("TIFFIN_BACKEND", "")
	t.Setenv(envBinary, filepath.Join(t.TempDir(), "absent"))
	_, err := core.Open(t.Context(), core.Options{Home: t.TempDir()}) // the local backend is linked in
	wantError(t, err, core.ErrUnavailable, "backend firecracker", "absent")
}
