package changes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// unchanged is the kind of a folder that is reported for what changed beneath it.
const unchanged = ""

// A change is a file as it is now, or if deleted as it was.
type change struct {
	*node
	kind string
	path string // absolute
	dir  int    // the folder that holds it, open during the visit, or noDir
}

// A stack is the same folder in several read-only layers, topmost first.
type stack []int

// stat returns the entry that the layers show under a name, or nil.
func (s stack) stat(name string) *node {
	for _, dir := range s {
		var stat unix.Stat_t
		if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			n := newNode(name, &stat)
			return &n
		}
	}
	return nil
}

// open returns the layers of a subfolder, which the caller closes.
func (s stack) open(name string) (sub stack) {
	for _, dir := range s {
		fd, err := openDir(dir, name)
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		// A file or a whiteout hides the layers below.
		if err != nil {
			break
		}
		sub = append(sub, fd)
		if isOpaque(fd) {
			break
		}
	}
	return sub
}

func (s stack) close() {
	for _, dir := range s {
		unix.Close(dir)
	}
}

// A view is a folder in one state: a scan of it, over the layers or not.
type view struct {
	*node
	merged bool
}

// enter returns the view of an entry. What is not a folder looks like an empty one.
func (v view) enter(n *node) view {
	if n == nil || !n.isDir() {
		return view{node: new(node)}
	}
	return view{n, v.merged && !n.opaque}
}

// noDir stands for the open folders in a comparison that only lists.
const noDir = -1

// A comparison reports how two states differ, a folder before what it holds.
type comparison struct {
	ctx     context.Context
	tracker *Tracker
	mounts  mountSet
	// lower picks the layers of an overlay that both states lie over.
	lower func(Overlay) stack
	// withTimes reports a folder whose time alone has changed.
	withTimes bool

	visit   func(change) error
	pending []change // unchanged folders above this point, not yet reported
}

// run calls visit with each change. top is the open writable folder, or noDir.
func (c *comparison) run(before, after *node, top int, visit func(change) error) error {
	c.visit = visit
	return c.folder(view{before, true}, view{after, true}, top, c.lower(c.tracker.root.Overlays[""]), "")
}

// compareFiles is run for a visit that reads the files in the writable folder.
func (s *scanner) compareFiles(before, after *node, visit func(change) error) error {
	top, err := s.tracker.openTop()
	if err != nil {
		return err
	}
	defer unix.Close(top)
	c := comparison{ctx: s.ctx, tracker: s.tracker, mounts: s.mounts, lower: Overlay.allLayers, withTimes: true}
	return c.run(before, after, top, visit)
}

func (c *comparison) folder(before, after view, dir int, lower stack, path string) error {
	var names []string
	for _, children := range [][]node{before.children, after.children} {
		for i := range children {
			names = append(names, children[i].name)
		}
	}
	// Such a directory was removed and made again.
	if before.merged && !after.merged {
		for _, layer := range lower {
			hidden, err := readNames(layer)
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			names = append(names, hidden...)
		}
	}
	slices.Sort(names)

	for _, name := range slices.Compact(names) {
		was, is := c.find(before, lower, name), c.find(after, lower, name)
		found := change{node: is, path: path + "/" + name, dir: dir}
		switch {
		case c.ctx.Err() != nil:
			return c.ctx.Err()
		case c.mounts[found.path], was == nil && is == nil:
			continue
		case is == nil:
			found.node, found.kind = was, wire.Deleted
		case was == nil:
			found.kind = wire.Added
		case was.stamp != is.stamp, c.withTimes && was.mtime != 0 && was.mtime != is.mtime:
			found.kind = wire.Modified
		case !is.isDir():
			continue
		}
		if err := c.entry(found, before.enter(was), after.enter(is), lower); err != nil {
			return err
		}
	}
	return nil
}

// entry reports a change, and those beneath it.
func (c *comparison) entry(found change, before, after view, lower stack) error {
	depth := len(c.pending)
	defer func() { c.pending = c.pending[:min(depth, len(c.pending))] }()
	c.pending = append(c.pending, found)
	if found.kind != unchanged {
		for _, due := range c.pending {
			if err := c.visit(due); err != nil {
				return err
			}
		}
		c.pending = c.pending[:0]
	}
	if found.kind == wire.Deleted || !found.isDir() {
		return nil
	}
	if overlay, ok := c.tracker.overlayAt(found.path, c.mounts); ok {
		return c.overlay(overlay, found, before, after)
	}
	lower = lower.open(found.name)
	defer lower.close()
	if found.dir == noDir {
		return c.folder(before, after, noDir, lower, found.path)
	}
	dir, err := openDir(found.dir, found.name)
	if vanished(err) || errors.Is(err, unix.EACCES) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", found.path, err)
	}
	defer unix.Close(dir)
	return c.folder(before, after, dir, lower, found.path)
}

// overlay reports the changes in an overlay that is mounted below the root.
func (c *comparison) overlay(overlay Overlay, found change, before, after view) error {
	before.merged, after.merged = true, true
	if found.dir == noDir {
		return c.folder(before, after, noDir, c.lower(overlay), found.path)
	}
	upper, err := openDir(c.tracker.root.Scratch, overlay.Upper)
	if err != nil {
		return fmt.Errorf("%s: %w", found.path, err)
	}
	defer unix.Close(upper)
	return c.folder(before, after, upper, c.lower(overlay), found.path)
}

// find returns the file that a view shows under a name, or nil.
func (c *comparison) find(v view, lower stack, name string) *node {
	n := v.child(name)
	if n == nil && v.merged {
		n = lower.stat(name)
	}
	if n == nil || !n.portable() {
		return nil
	}
	return n
}
