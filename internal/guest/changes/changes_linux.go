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
	"path/filepath"
	"slices"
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
	// RuntimeFiles are written afresh each time that a container starts, so they are left out.
	RuntimeFiles []string
}

// An Overlay is a writable folder over read-only layers.
type Overlay struct {
	// Upper is the writable folder's name in Root.Scratch.
	Upper string
	// Lower holds open folders, topmost first.
	Lower []int
	// Inherited is how many of the topmost Lower come after the baseline. They hold the
	// changes that a fork or a rollback has started with.
	Inherited int
}

// beneathChanges returns the layers that are part of the baseline.
func (o Overlay) beneathChanges() stack { return o.Lower[o.Inherited:] }

func (o Overlay) allLayers() stack { return o.Lower }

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
	// inherited is the scan of the root's inherited layers, or nil until it is needed.
	inherited *node
	// captures are the states at the last captures, from which the next may count.
	captures map[string]*node

	// moving is held while the guest itself has a folder half moved, or reads the files.
	moving sync.RWMutex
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
	before, err := t.baseline()
	if err != nil {
		return errUnknownBaseline(err)
	}
	t.moving.RLock()
	s := scanner{ctx: ctx, tracker: t}
	after, err := s.scanWithInherited()
	t.moving.RUnlock()
	if err != nil {
		return err
	}
	c := comparison{ctx: ctx, tracker: t, mounts: s.mounts, lower: Overlay.beneathChanges}
	return c.run(before, after, noDir, func(c change) error {
		scaffold := c.kind == wire.Added && c.isDir() && (within(workdir, c.path) || s.mounts.beneath(c.path)) ||
			c.kind == wire.Modified && c.isDir() && c.path == workdir // the guest may have given it to the user
		if c.kind == unchanged || scaffold {
			return nil
		}
		return yield(wire.Change{Path: wire.Text(c.path), Kind: c.kind, Mode: c.fileMode()})
	})
}

// Locate describes the folders that lead to one. It leaves the user to the caller.
func (t *Tracker) Locate(dir string) (wire.Site, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return wire.Site{}, err
	}
	mounts, err := t.readMounts()
	if err != nil {
		return wire.Site{}, err
	}
	site := wire.Site{OnMount: mounts.covers(dir)}
	for ; dir != "/"; dir = path.Dir(dir) {
		var stat unix.Stat_t
		if err := unix.Lstat(dir, &stat); err != nil {
			return wire.Site{}, err
		}
		site.Dirs = append(site.Dirs, wire.SiteDir{
			Name: wire.Text(path.Base(dir)), Mode: stat.Mode &^ unix.S_IFMT, UID: int(stat.Uid), GID: int(stat.Gid),
		})
	}
	slices.Reverse(site.Dirs)
	return site, nil
}

func errUnknownBaseline(cause error) error {
	return fmt.Errorf("the state that changes are counted from is not known: %w", cause)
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
	for _, name := range t.root.RuntimeFiles {
		mounts[name] = true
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
