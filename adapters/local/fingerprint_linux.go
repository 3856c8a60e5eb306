package local

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// installedPackages match, within a toolchain's folder, the folders that change when a
// package is installed or removed. Its caches change all the time, and shape no result.
var installedPackages = []string{
	"bin", "site-packages", "lib/python*/site-packages", "lib/node_modules",
	"versions", "versions/*/lib/python*/site-packages", "versions/node/*/lib/node_modules", "toolchains",
}

var _ driver.Fingerprinter = (*localDriver)(nil)

func (d *localDriver) Fingerprint(ctx context.Context, spec driver.Spec) (string, error) {
	hash := sha256.New()
	switch ref := spec.ImageRef(); {
	case ref.Kind == driver.DirImage:
		describeTree(ctx, hash, ref.Path)
	case spec.Toolchains:
		found := findToolchains(os.Getenv, d.host.Home)
		fmt.Fprintf(hash, "%q %q\n", found.env, found.path)
		for _, bind := range found.binds {
			describeToolchain(ctx, hash, bind)
		}
	default:
		return "", nil
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), ctx.Err()
}

func describeToolchain(ctx context.Context, w io.Writer, bind jail.Bind) {
	if bind.Path == filepath.Clean(os.Getenv("VIRTUAL_ENV")) {
		describeTree(ctx, w, bind.Path)
		return
	}
	for _, pattern := range installedPackages {
		names, _ := fs.Glob(os.DirFS(bind.Path), pattern)
		for _, name := range names {
			entries, _ := os.ReadDir(filepath.Join(bind.Path, name))
			for _, entry := range entries {
				if entry.Name() != "__pycache__" {
					fmt.Fprintf(w, "%q %q %q\n", bind.Path, name, entry.Name())
				}
			}
		}
	}
}

// describeTree writes a line for each file beneath a folder, which changes when the file
// does. It leaves out what it cannot read, and Python's compiled files.
func describeTree(ctx context.Context, w io.Writer, root string) {
	// The slash has the walk follow a root that is a link.
	_ = filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return ctx.Err()
		}
		if entry.Name() == "__pycache__" && entry.IsDir() {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return ctx.Err()
		}
		stat := info.Sys().(*syscall.Stat_t)
		fmt.Fprintf(w, "%q %d %d %d", path, stat.Mode, stat.Uid, stat.Gid)
		if !info.IsDir() {
			fmt.Fprint(w, " ", stat.Size, stat.Mtim, stat.Ctim)
		}
		fmt.Fprintln(w)
		return ctx.Err()
	})
}
