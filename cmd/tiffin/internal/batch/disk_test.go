//go:build linux

package batch

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestDiskThatWasFullForAWhile(t *testing.T) {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=20m"); err != nil {
		testrig.Missing(t, "only root can make a small disk: %v", err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	var w diskWatch
	stop, began := w.watch(dir), time.Now()
	defer stop()
	if mayPass(w.blame(core.ErrInvalid, began)) {
		t.Error("a disk with room is blamed")
	}

	check(t, os.WriteFile(dir+"/big", make([]byte, 10<<20), 0o600))
	(&rig{T: t}).eventually(func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !w.lastFull.IsZero()
	})
	check(t, os.Remove(dir+"/big"))
	if err := w.blame(core.ErrInvalid, began); !errors.Is(err, errDiskFull) || !mayPass(err) {
		t.Errorf("got %v", err)
	}
	if w.wasFullSince(time.Now().Add(time.Hour)) {
		t.Error("later work is blamed on it too")
	}
}
