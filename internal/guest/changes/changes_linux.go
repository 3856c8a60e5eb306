// Package changes finds what a workload has changed in the root file system, and
// writes and applies that as an OCI layer. Mounts are left out.
//
// A state of the file system is a scan of its writable folder, laid over the
// read-only layers beneath. Where the guest built the overlay, that folder holds
// only the changes, and the image is the empty scan. In a container it is the
// whole root with no layers beneath, and the image is a scan made at the start.
package changes

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A Root says what the root file system is made of. The zero value is a container's.
//
// Its descriptors may be of the host's folders, so no path of the workload's choosing
// is resolved in them: only single names from a listing, and never through a link.
type Root struct {
	// Overlays has, by the path at which it is mounted, each overlay that the guest made.
	// The root's path is empty. The others hold the user's toolchains.
	Overlays map[string]Overlay
	// Scratch is the open folder that holds the overlays' writable folders.
	Scratch int
	// Instance is set if the files outlast the guest. It tells this sandbox's saved
	// baseline from one that came with its image.
	Instance string
	// Baseline is the file for that baseline, if there is an Instance and there are Overlays.
	Baseline *os.File
}

// An Overlay is a writable folder over read-only layers.
type Overlay struct {
	// Upper is the writable folder's name in Root.Scratch.
	Upper string
	// Lower holds open folders, topmost first.
	Lower []int
}

func (r Root) isContainer() bool { return r.Overlays == nil }

// A Tracker knows the state from which changes are counted, which is its baseline. It
// is safe for concurrent use.
type Tracker struct {
	root Root

	mu   sync.Mutex // guards the fields below, and is held for the first scan
	mark *node      // nil until the saved baseline has been read
	err  error
	// isSaved says that an earlier guest had saved the baseline.
	isSaved bool
}

// NewTracker returns a tracker of the root. In a container it starts to scan, and
// nothing may be written until Wait has returned.
func NewTracker(root Root) *Tracker {
	t := &Tracker{root: root, mark: &node{}}
	if !root.isContainer() {
		return t
	}
	t.mu.Lock()
	go func() {
		defer t.mu.Unlock()
		saved, err := t.readSaved()
		if err == nil {
			t.mark, t.isSaved = saved, true
			return
		}
		t.mark, t.err = t.scanSettled()
	}()
	return t
}

// Wait returns once the image's own state is known.
func (t *Tracker) Wait() { _, _ = t.baseline() }

// Mark makes the present state the one from which changes are counted.
func (t *Tracker) Mark() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark, t.err = t.scanSettled()
	if t.err != nil {
		return t.err
	}
	return t.save()
}

// List passes each change to yield. It leaves out the folders that were made only
// to hold a mount or the working directory.
func (t *Tracker) List(ctx context.Context, workdir string, yield func(wire.Change) error) error {
	return t.compare(ctx, func(c change, mounts mountSet) error {
		scaffold := c.kind == wire.Added && c.isDir() && (within(workdir, c.path) || mounts.beneath(c.path)) ||
			c.kind == wire.Modified && c.isDir() && c.path == workdir // the guest may have given it to the user
		if c.kind == unchanged || scaffold {
			return nil
		}
		return yield(wire.Change{Path: wire.Text(c.path), Kind: c.kind, Mode: c.fileMode()})
	})
}

// Resolve returns a folder's path with no links in it, or "" if it is on a mount.
func (t *Tracker) Resolve(dir string) (string, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	if dir, err = readLink(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd)); err != nil {
		return "", err
	}
	mounts, err := t.readMounts()
	if err != nil || mounts.covers(dir) {
		return "", err
	}
	return dir, nil
}

func (t *Tracker) baseline() (*node, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mark == nil && t.err == nil {
		t.mark, t.err = t.readSaved()
	}
	return t.mark, t.err
}

// openTop opens the writable folder.
func (t *Tracker) openTop() (int, error) {
	if t.root.isContainer() {
		return openDir(unix.AT_FDCWD, "/")
	}
	return openDir(t.root.Scratch, t.root.Overlays[""].Upper)
}

// overlayAt returns the overlay that is mounted at a path below the root, if one is.
func (t *Tracker) overlayAt(path string, mounts mountSet) (Overlay, bool) {
	overlay, made := t.root.Overlays[path]
	if !made {
		return Overlay{}, false
	}
	_, mounted := mounts[path] // The workload may have moved a folder above it.
	return overlay, mounted
}

// within reports whether name is dir or beneath it.
func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// A mountSet holds the paths of all mounts but the root, and says of each whether its
// files are left out. Only those of the guest's own overlays are not.
type mountSet map[string]bool

func (t *Tracker) readMounts() (mountSet, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, fmt.Errorf("list the mounts: %w", err)
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	mounts := make(mountSet)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 4 && fields[4] != "/" {
			target := unescape.Replace(fields[4])
			_, isOwn := t.root.Overlays[target]
			mounts[target] = !isOwn
		}
	}
	if t.root.isContainer() && t.root.Instance != "" {
		// These are no mounts, but are left out in the same way.
		mounts[baselineFile], mounts[newBaselineFile] = true, true
	}
	return mounts, nil
}

// covers reports whether an absolute path is on a mount.
func (m mountSet) covers(name string) bool {
	for ; len(name) > 1; name = path.Dir(name) {
		if m[name] {
			return true
		}
	}
	return false
}

// beneath reports whether a folder leads to a mount.
func (m mountSet) beneath(dir string) bool {
	for mount := range m {
		if within(mount, dir) {
			return true
		}
	}
	return false
}
