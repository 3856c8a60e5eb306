package firecracker

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestCacheWritesOnce(t *testing.T) {
	c, broken := cache(t.TempDir()), errors.New("broken")
	if _, err := c.get(t.Context(), "kind", "key", func(f *os.File) error {
		_, _ = f.WriteString("the half that was written")
		return broken
	}); !errors.Is(err, broken) {
		t.Fatalf("got %v, want the writer's error", err)
	}

	var writes atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			path, err := c.get(t.Context(), "kind", "key", func(f *os.File) error {
				writes.Add(1)
				_, err := f.WriteString("whole")
				return err
			})
			if data, _ := os.ReadFile(path); err != nil || string(data) != "whole" {
				t.Errorf("got %q, %v", data, err)
			}
		})
	}
	if callers.Wait(); writes.Load() != 1 {
		t.Errorf("%d writes, want 1", writes.Load())
	}
}

func TestCacheForgetsWhatIsUnused(t *testing.T) {
	c := cache(t.TempDir())
	get := func(key string) string {
		path, err := c.get(t.Context(), "kind", key, func(*os.File) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
	used, unused := get("used"), get("unused")
	long := time.Now().Add(-cacheLife - time.Hour)
	if err := errors.Join(os.Chtimes(used, long, long), os.Chtimes(unused, long, long)); err != nil {
		t.Fatal(err)
	}
	get("used")
	get("new")
	for path, want := range map[string]bool{used: true, unused: false} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v, want it kept: %t", filepath.Base(path), err, want)
		}
	}
}
