package python_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// TestProviders runs the tests of the providers for Harbor, Inspect and Pydantic AI, which
// include those frameworks' own conformance suites.
func TestProviders(t *testing.T) {
	python := os.Getenv("TIFFIN_TEST_PROVIDERS_PYTHON")
	if python == "" {
		testrig.Missing(t, "TIFFIN_TEST_PROVIDERS_PYTHON names no Python: .ci/rigs/62-providers.sh makes one")
	}
	dependOn(t, ".")
	tiffin := testrig.Tiffin(t) // before the network goes, in case it has to download a module
	if !testrig.Offline(t) {
		return
	}
	// It has the name of Inspect's default image, so that the tests cover that default.
	debian := testrig.DockerArchive(t, testrig.DebianImage(t), "python:3.12-bookworm")

	pytest := exec.CommandContext(t.Context(), python, "-m", "pytest", "-q", "-rxs", "tests/providers")
	pytest.Env = append(os.Environ(), "TIFFIN_URL=", "TIFFIN_ALLOW=", "TIFFIN_BIN="+tiffin, "TIFFIN_BACKEND=local",
		"TIFFIN_HOME="+testrig.Client(t).Home(), "TIFFIN_TEST_IMAGE_ARCHIVE="+debian,
		"TIFFIN_TEST_BUSYBOX="+testrig.BusyBox(t))
	pytest.Stdout, pytest.Stderr = t.Output(), t.Output()
	if err := pytest.Run(); err != nil {
		t.Errorf("pytest: %v", err)
	}
}
