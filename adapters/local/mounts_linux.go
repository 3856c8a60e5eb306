package local

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

const (
	// quickScan is how many entries of a mount are searched for pipes where the
	// kernel guards its sockets. Elsewhere all are searched, for both.
	quickScan = 20_000
	maxHidden = 10_000
)

// channels are the files through which a sandbox could talk to the host's
// processes, even on a read-only mount.
const channels = fs.ModeSocket | fs.ModeNamedPipe

// bindsOf plans the user's mounts. home is Tiffin's state folder, which no mount
// may show: it leads to every other sandbox.
func bindsOf(ctx context.Context, mounts []driver.Mount, home string) ([]jail.Bind, error) {
	binds := make([]jail.Bind, len(mounts))
	for i, m := range mounts {
		var err error
		if binds[i], err = bindOf(ctx, m, home); err != nil {
			return nil, fmt.Errorf("mount %s: %w", m.Source, fault.Classify(err))
		}
	}
	return binds, nil
}

func bindOf(ctx context.Context, m driver.Mount, home string) (jail.Bind, error) {
	source, err := filepath.EvalSymlinks(m.Source)
	if err != nil {
		return jail.Bind{}, err
	}
	info, err := os.Stat(source)
	if err != nil {
		return jail.Bind{}, err
	}
	if home, err = filepath.EvalSymlinks(home); err != nil {
		return jail.Bind{}, err
	}
	bind := jail.Bind{Source: jail.Source{Path: source, Callers: true}, Target: m.Target}
	if m.Writable {
		bind.Access = jail.Writable
	}

	_, inHome := beneath(home, source)
	switch {
	case inHome:
		err = fault.Invalid.Errorf("it is in Tiffin's own state folder")
	case info.Mode()&fs.ModeDevice != 0:
		err = fault.Unsupported.Errorf("a sandbox cannot have the host's devices")
	case info.Mode()&channels != 0 && !m.Writable:
		err = fault.Invalid.Errorf("a socket or a pipe cannot be read-only: mount it writable (:rw) if the sandbox may use it")
	case info.IsDir():
		bind.Guarded = true
		bind.Hidden, err = findChannels(ctx, source, home)
		if rel, ok := beneath(source, home); ok {
			bind.Hidden = append(bind.Hidden, rel)
		}
	}
	return bind, err
}

// findChannels returns the sockets and pipes beneath dir, but for those in skip.
func findChannels(ctx context.Context, dir, skip string) (found []string, err error) {
	visited, quick := 0, jail.CanGuardSockets()
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch visited++; {
		case err != nil: // what this user cannot list, it seldom knows the names in
		case path == skip:
			return fs.SkipDir
		case quick && visited > quickScan:
			return fs.SkipAll
		case len(found) == maxHidden:
			return fault.Limit.Errorf("it holds over %d sockets and pipes: mount a smaller folder", maxHidden)
		case entry.Type()&channels != 0:
			rel, _ := beneath(dir, path)
			found = append(found, rel)
		}
		return ctx.Err()
	})
	return found, err
}

// beneath returns path relative to dir, and whether it is dir or within it.
func beneath(dir, path string) (string, bool) {
	rel, err := filepath.Rel(dir, path)
	return rel, err == nil && filepath.IsLocal(rel)
}
