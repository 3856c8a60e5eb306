// Package testrig holds what the project's tests share: real sandboxes, and the
// rule for a machine that lacks something.
package testrig

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/core"
)

// Missing skips a test that this machine cannot run, and says why. In CI, which
// must have every rig, it fails the test instead.
func Missing(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("a rig is missing in CI: "+format, args...)
	}
	tb.Skipf(format, args...)
}

// Client returns a client of the local backend with a state folder of its own.
// When the test ends, its sandboxes are killed.
func Client(tb testing.TB) *core.Client {
	tb.Helper()
	client, err := core.Open(tb.Context(), core.Options{Adapter: local.Adapter{}, Home: tb.TempDir()})
	if errors.Is(err, core.ErrUnavailable) {
		Missing(tb, "%v", err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		ctx := context.Background()
		infos, err := client.ListAll(ctx, nil)
		for _, info := range infos {
			err = errors.Join(err, client.Kill(ctx, info.ID))
		}
		// Only the backend can remove an unpacked image's files, which have many owners.
		err = errors.Join(err, os.RemoveAll(filepath.Join(client.Home(), "images")))
		_, pruneErr := client.Prune(ctx)
		if err := errors.Join(err, pruneErr, client.Close()); err != nil {
			tb.Errorf("clean up: %v", err)
		}
	})
	return client
}

// Sandbox returns a local sandbox that is killed when the test ends.
func Sandbox(tb testing.TB, spec core.Spec) *core.Sandbox {
	tb.Helper()
	sb, err := Client(tb).Create(tb.Context(), spec)
	if err != nil {
		tb.Fatal(err)
	}
	return sb
}
