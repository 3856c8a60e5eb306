// Package guestbin delivers the guest, the program that runs as PID 1 in every
// sandbox. It finds a built one, or builds one from the source that package
// internal embeds.
package guestbin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/tiffin-sandbox/tiffin/internal"
	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// prebuilt holds the guests that `make build` made, if it did.
//
//go:embed bin
var prebuilt embed.FS

// Version identifies the guest's source.
var Version = sync.OnceValue(func() string {
	hash := sha256.New()
	buf := make([]byte, 16<<10) // every command's start waits for this, so it allocates little
	_ = eachSource(func(name string, file io.Reader) error {
		size, err := io.CopyBuffer(hash, file, buf)
		fmt.Fprintf(hash, "\n%s %d\n", name, size)
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)[:8])
})

// A Locator finds the guest, and builds it if it must.
type Locator struct {
	home   string
	logger *slog.Logger
}

// NewLocator returns a Locator that caches in home if the user has no cache folder.
func NewLocator(home string, logger *slog.Logger) *Locator {
	return &Locator{home: home, logger: logger}
}

// Path returns the guest for a Linux architecture. In order it takes the file
// that $TIFFIN_GUEST names, the user's cache, a guest that `make build` embedded,
// and a build from the embedded source; the last two fill the cache.
func (l *Locator) Path(ctx context.Context, arch string) (string, error) {
	if arch != "amd64" && arch != "arm64" {
		return "", fault.Unsupported.Errorf("sandboxes run on amd64 and arm64, not %s", arch)
	}
	if path := os.Getenv("TIFFIN_GUEST"); path != "" {
		if err := checkProgram(path, arch); err != nil {
			return "", fault.Invalid.Errorf("TIFFIN_GUEST: %w: "+
				"unset it, or make the file with `tiffin guest --arch %s FILE`", err, arch)
		}
		return filepath.Abs(path)
	}

	dirs := []string{filepath.Join(l.home, "guest")}
	if cache, err := os.UserCacheDir(); err == nil {
		dirs = []string{filepath.Join(cache, "tiffin"), dirs[0]}
	}
	var errs []error
	for _, dir := range dirs {
		path := filepath.Join(dir, FileName(arch))
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
		err := os.MkdirAll(dir, 0o700)
		if err == nil {
			return path, l.fill(ctx, path, arch)
		}
		errs = append(errs, err)
	}
	return "", fmt.Errorf("cache the guest: %w", errors.Join(errs...))
}

// FileName is the name of this version's guest, wherever it is kept.
func FileName(arch string) string { return "tiffin-guest-" + Version() + "-" + arch }

// fill puts the guest at path. Concurrent callers share one build.
func (l *Locator) fill(ctx context.Context, path, arch string) error {
	lock := flock.New(filepath.Join(filepath.Dir(path), "build.lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("wait for another build of the guest: %w", cmp.Or(context.Cause(ctx), err))
	}
	defer lock.Close()
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	program, err := prebuilt.ReadFile("bin/" + FileName(arch))
	if err != nil {
		l.logger.Info("building the guest program, once", "arch", arch)
		if program, err = Build(ctx, arch); err != nil {
			return err
		}
	}
	return atomicfile.WriteDurably(path, program, 0o755)
}

// eachSource calls fn, in a fixed order, with each file that the build reads.
func eachSource(fn func(name string, file io.Reader) error) error {
	return fs.WalkDir(internal.GuestSource, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/") {
			return err
		}
		file, err := internal.GuestSource.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		return fn(name, file)
	})
}
