package jail_test

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/guestbin"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// These tests are about processes that go on after the client that started them is killed.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// workingGuest returns the guest program, on a system that lets it make namespaces.
func workingGuest(t *testing.T) jail.Guest {
	t.Helper()
	path, err := guestbin.NewLocator(t.TempDir(), slog.New(slog.DiscardHandler)).Path(t.Context(), runtime.GOARCH)
	must(t, err)
	guest := jail.Guest{Path: path}
	if err := jail.Probe(t.Context(), guest); err != nil {
		testrig.Missing(t, "%v", err)
	}
	return guest
}

func TestEmptyTrashWaitsForAnUnpacker(t *testing.T) {
	guest, trash := workingGuest(t), t.TempDir()
	program := func() (jail.Guest, error) { return guest, nil }
	dir := filepath.Join(trash, "layer")
	must(t, os.Mkdir(dir, 0o755))
	if os.Geteuid() == 0 {
		ids, err := jail.FindIDs()
		must(t, errors.Join(err, os.Chown(dir, ids.UID, ids.GID)))
	}

	stream, sink := io.Pipe()
	defer sink.Close()
	unpacked := make(chan error, 1)
	go func() {
		unpacked <- jail.Unpack(t.Context(), guest, stream, dir)
		_ = stream.Close()
	}()
	// This file is larger than a pipe, so the unpacker is at work once it has been written.
	content, layer := make([]byte, 1<<20), tar.NewWriter(sink)
	must(t, layer.WriteHeader(&tar.Header{Name: "first", Mode: 0o644, Size: int64(len(content))}))
	_, err := layer.Write(content)
	must(t, err)

	soon, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := jail.EmptyTrash(soon, trash, program); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("EmptyTrash gave %v while the unpacker ran, want it to wait", err)
	}

	must(t, errors.Join(layer.WriteHeader(&tar.Header{Name: "second", Mode: 0o644}), layer.Close(), sink.Close()))
	must(t, <-unpacked)
	must(t, jail.EmptyTrash(t.Context(), trash, program))
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
}

// A guest that nobody can find yet must have no plan to act on, in case its creator dies.
func TestLaunchSendsNoPlanBeforeTheGuestHasItsLock(t *testing.T) {
	workingGuest(t)
	home := t.TempDir()
	slowGuest := jail.Guest{Path: filepath.Join(home, "guest")}
	script := "#!/bin/sh\necho \"it got $(timeout 0.3 head -c 1 <&3 | wc -c) bytes\"\n"
	must(t, os.WriteFile(slowGuest.Path, []byte(script), 0o755))

	plan := jail.Plan{ID: "slow-" + filepath.Base(filepath.Dir(home)), Dir: filepath.Join(home, "sandbox")}
	_, _, err := jail.Launch(t.Context(), slowGuest, plan)
	must(t, jail.Destroy(t.Context(), plan.Dir, t.TempDir(), func() (jail.Guest, error) { return slowGuest, nil }))
	if err == nil || !strings.Contains(err.Error(), "it got 0 bytes") {
		t.Errorf("Launch gave %v, want the words of a guest that got nothing", err)
	}
}
