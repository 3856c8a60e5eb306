package drivertest

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/guestbin"
)

// A home is a state directory, with a driver that sees its sandboxes without core.
type home struct {
	dir     string
	adapter driver.Adapter
	driver  driver.Driver

	mu  sync.Mutex // guards ids
	ids []string   // These are of every sandbox that was made here.
}

// newHome makes a state directory, which the caller must close.
func newHome(t *testing.T, adapter driver.Adapter) *home {
	t.Helper()
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "tiffin-")
	if err != nil {
		t.Fatal(err)
	}
	host := driver.Host{Home: dir, Logger: slog.Default(), Guest: guestbin.NewLocator(dir, slog.Default()).Path}
	host.Exists = func(string) bool { return true } // This driver is never asked to prune.
	d, err := adapter.Open(t.Context(), host)
	if err != nil {
		os.RemoveAll(dir)
		t.Fatalf("open backend %s: %v", adapter.Name(), err)
	}
	return &home{dir: dir, adapter: adapter, driver: d}
}

func (h *home) add(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ids = append(h.ids, id)
}

// grep returns the files that the state directory has for a sandbox and that hold text.
func (h *home) grep(t *harness, id, text string) (found []string) {
	t.Helper()
	searched := 0
	// Other checks add and remove files meanwhile, so one that cannot be read is passed over.
	_ = filepath.WalkDir(h.dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(entry.Name(), id) {
			searched++
			data, _ := os.ReadFile(name)
			if strings.Contains(string(data), text) {
				found = append(found, name)
			}
		}
		return nil
	})
	if searched == 0 {
		t.Errorf("the state directory has no file for %s", id)
	}
	return found
}

// close checks that nothing is left of any sandbox, and removes the directory.
func (h *home) close(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	report := func(err error) {
		if err != nil {
			t.Errorf("clean up %s: %v", h.dir, err)
		}
	}

	left, err := h.driver.List(ctx)
	report(err)
	for _, status := range left {
		t.Errorf("the driver still lists sandbox %s", status.ID)
		report(h.driver.Destroy(ctx, status.ID))
	}
	report(h.driver.Close())

	// Audit trails outlive their sandboxes, until a prune.
	client, err := core.Open(ctx, core.Options{Adapter: h.adapter, Home: h.dir})
	report(err)
	if err == nil {
		pruned, err := client.Prune(ctx)
		report(err)
		if len(pruned) > 0 {
			t.Errorf("sandboxes %v were still recorded", pruned)
		}
		report(client.Close())
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	report(filepath.WalkDir(h.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if slices.ContainsFunc(h.ids, func(id string) bool { return strings.Contains(entry.Name(), id) }) {
			t.Errorf("the state directory still holds %s", path)
		}
		return nil
	}))
	report(os.RemoveAll(h.dir))
}
