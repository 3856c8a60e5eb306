package server

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
)

func TestDiskWatch(t *testing.T) {
	dir := t.TempDir()
	scratch, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer scratch.Close()
	w := newDiskWatch(changes.NewTracker(changes.Root{Scratch: int(scratch.Fd()), Overlays: map[string]changes.Overlay{}}), 2<<20)
	for _, step := range []struct {
		file string
		size int
		over bool
	}{
		{"a/one", 1 << 20, false},
		{"a/b/two", 2 << 20, true},
		{"a/b/two", 2 << 20, false}, // no longer growing, so a command may clean up
		{"three", 1 << 20, true},
	} {
		path := filepath.Join(dir, step.file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, make([]byte, step.size), 0o644)); err != nil {
			t.Fatal(err)
		}
		w.free = 1 << 60 // others use this disk too, so make it count every time
		if err := w.check(); (err != nil) != step.over {
			t.Errorf("after %s: got %v, want over = %t", step.file, err, step.over)
		}
	}
}
