package testrig

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Tiffin builds the tiffin command, and returns its path.
func Tiffin(tb testing.TB) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "tiffin")
	if output, err := exec.Command("go", "build", "-o", path, "github.com/tiffin-sandbox/tiffin/cmd/tiffin").CombinedOutput(); err != nil {
		tb.Fatalf("build tiffin: %v: %s", err, output)
	}
	return path
}
