package firecracker

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tiffin-sandbox/tiffin/adapters/firecracker/internal/disk"
	"github.com/tiffin-sandbox/tiffin/adapters/firecracker/internal/kernel"
	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/adapters/internal/portable"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/vm"
)

const (
	// cacheFormat is part of every entry's name.
	cacheFormat = 1
	// cacheLife is how long an entry that nothing boots from is kept.
	cacheLife = 14 * 24 * time.Hour
	// layersExt marks the file beside a disk that lists the snapshot's layers in it.
	layersExt = ".layers"
)

// A cache is a folder of what machines boot from, which processes share. A machine
// has hard links to its entries, so any may be removed while it runs.
type cache string

// kernel returns the uncompressed form of the kernel at source.
func (c cache) kernel(ctx context.Context, source string) (string, error) {
	return c.get(ctx, "kernel", stamp(source), func(file *os.File) error {
		data, err := os.ReadFile(source)
		if err == nil {
			data, err = kernel.Unpack(ctx, data, runtime.GOARCH)
		}
		if err != nil {
			return fault.Unavailable.Errorf("the kernel %s: %w (%s names another)", source, err, envKernel)
		}
		_, err = file.Write(data)
		return err
	})
}

// initrd returns the RAM disk for a kernel in the cache. modules may be empty.
func (c cache) initrd(ctx context.Context, vmlinux, guest, modules string) (string, error) {
	if modules == "" {
		release, err := c.release(ctx, vmlinux)
		if err != nil {
			return "", err
		}
		modules = filepath.Join("/lib/modules", release)
	}
	inputs := stamp(guest) + stamp(filepath.Join(modules, kernel.DependencyFile))
	return c.get(ctx, "initrd", inputs, func(file *os.File) error {
		w := bufio.NewWriter(file)
		if err := kernel.WriteInitrd(ctx, w, guest, modules); err != nil {
			return fmt.Errorf("pack the modules in %s: %w", modules, err)
		}
		return w.Flush()
	})
}

func (c cache) release(ctx context.Context, vmlinux string) (string, error) {
	path, err := c.get(ctx, "release", vmlinux, func(file *os.File) error {
		data, err := os.ReadFile(vmlinux)
		if err == nil {
			_, err = file.WriteString(kernel.Release(data))
		}
		return err
	})
	if err != nil {
		return "", err
	}
	release, err := os.ReadFile(path)
	return string(release), err
}

// disk returns an image as a read-only disk, with as many as it can of the layers that go
// on top, and says how many those are.
func (c cache) disk(ctx context.Context, img *images.Image, top []driver.Layer) (path string, stacked int, err error) {
	keyOf := func(top []driver.Layer) string {
		return strings.Join(append(img.DiffIDs(), portable.Digests(top)...), " ")
	}
	if path = c.path("image", keyOf(top)); markUsed(path) {
		return path, len(top), nil
	}
	if top, err = portable.Prefix(top); err != nil {
		return "", 0, err
	}
	all := slices.Clone(img.Layers)
	for _, layer := range top {
		all = append(all, images.Layer{Path: layer.Path})
	}
	path, err = c.get(ctx, "image", keyOf(top), func(file *os.File) error {
		err := disk.WriteImage(file, vm.ImageDir, func(w io.Writer) error { return images.Flatten(ctx, w, all) })
		if err != nil {
			return fmt.Errorf("make a disk of %s: %w", img.Name, err)
		}
		if len(top) == 0 {
			return nil
		}
		digests := strings.Join(portable.Digests(top), "\n")
		return os.WriteFile(c.path("image", keyOf(top))+layersExt, []byte(digests), 0o600)
	})
	return path, len(top), err
}

// prune removes the disks that have a layer in them which is not one of those held.
func (c cache) prune(held map[string]bool) error {
	lists, err := fs.Glob(os.DirFS(string(c)), "*"+layersExt)
	errs := []error{err}
	for _, name := range lists {
		list := filepath.Join(string(c), name)
		digests, _ := os.ReadFile(list) // Another prune may have taken it.
		if slices.ContainsFunc(strings.Fields(string(digests)), func(digest string) bool { return !held[digest] }) {
			errs = append(errs, os.RemoveAll(strings.TrimSuffix(list, layersExt)), os.RemoveAll(list))
		}
	}
	return errors.Join(errs...)
}

func (c cache) path(kind, key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(string(c), fmt.Sprintf("%s-v%d-%x", kind, cacheFormat, sum[:16]))
}

// markUsed reports whether an entry is there, and keeps it from eviction.
func markUsed(path string) bool { return os.Chtimes(path, time.Time{}, time.Now()) == nil }

// get returns the path of an entry, and has write make it if it is not there.
// Concurrent callers share one write.
func (c cache) get(ctx context.Context, kind, key string, write func(*os.File) error) (string, error) {
	path := c.path(kind, key)
	if markUsed(path) {
		return path, nil
	}
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return "", err
	}
	c.evict()
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	defer lock.Close()
	if markUsed(path) {
		return path, nil
	}

	// The lock makes the name this process's, and the next try reclaims a draft.
	draft, err := os.Create(path + ".draft")
	if err != nil {
		return "", err
	}
	err = write(draft)
	if err == nil {
		// A jailed Firecracker is another user, and may read only its own links.
		err = errors.Join(draft.Chmod(0o644), draft.Sync())
	}
	err = errors.Join(err, draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return path, nil
}

// evict removes the entries that have long been unused. The small files beside them stay.
func (c cache) evict() {
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		info, err := entry.Info()
		isSmall := slices.Contains([]string{".lock", layersExt}, filepath.Ext(entry.Name()))
		if err == nil && !isSmall && time.Since(info.ModTime()) > cacheLife {
			// If this fails, the next eviction tries again.
			_ = os.Remove(filepath.Join(string(c), entry.Name()))
		}
	}
}

// stamp returns a text that changes when a file does.
func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "none\n"
	}
	return fmt.Sprintf("%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
}
