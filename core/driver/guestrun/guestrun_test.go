//go:build unix

package guestrun_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/driver/guestrun"
	"github.com/tiffin-sandbox/tiffin/internal/guest/container"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func TestServeArgsProtectTheHost(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	mounts := []driver.Mount{
		{Source: dir, Target: "/dir"},
		{Source: file, Target: "/file"},
		{Source: filepath.Join(dir, "missing"), Target: "/unknown"},
		{Volume: "cache", Target: "/cache", Writable: true},
		{Volume: "data", Target: "/data"},
	}
	want := container.Settings{
		Guarded:   []string{"/dir", "/unknown"},
		Unguarded: []string{"/file"},
		Shared:    []string{"/cache"},
	}
	for _, writable := range []bool{false, true} {
		mounts[0].Writable = writable
		want.NoSetuid = writable
		got := guestrun.ServeArgs(mounts)
		var settings container.Settings
		err := json.Unmarshal([]byte(got[1]), &settings)
		want.Instance = settings.Instance // It is random.
		if err != nil || got[0] != "serve" || settings.Instance == "" || !reflect.DeepEqual(settings, want) {
			t.Errorf("with Writable %t, got %q (%v), want %+v", writable, got, err, want)
		}
	}
}

func TestStreamOutlivesTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := guestrun.Dial(ctx, "sh", "-c", `printf '\000tiffin\n'; exec cat`)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	cancel()

	if _, err := io.WriteString(stream, "echo"); err != nil {
		t.Fatal(err)
	}
	const want = wire.Magic + "echo"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(stream, got); err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestDialSaysWhyItFailed(t *testing.T) {
	for want, command := range map[string][]string{
		"(exit code 3): no such container": {"sh", "-c", "echo no such container >&2; exit 3"},
		"a banner":                         {"sh", "-c", `printf '\033[2Ja banner\n'; exec cat`},
		"not found":                        {"no-such-runtime"},
	} {
		_, err := guestrun.Dial(t.Context(), command[0], command[1:]...)
		if !errors.Is(err, driver.ErrUnavailable) {
			t.Fatalf("%q gave %v, want an error of class ErrUnavailable", command, err)
		}
		if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\033") {
			t.Errorf("%q gave %q, want a printable message with %q", command, err, want)
		}
	}
}
