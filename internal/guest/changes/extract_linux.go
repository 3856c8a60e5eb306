package changes

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Apply applies a layer that WriteLayer wrote, where a whiteout deletes a file. It
// skips the entries that are on a mount.
func (t *Tracker) Apply(layer io.Reader) error { return t.applyTo("/", layer) }

func (t *Tracker) applyTo(root string, layer io.Reader) error {
	mounts, err := t.readMounts()
	if err != nil {
		return err
	}
	fd, err := openDir(unix.AT_FDCWD, root)
	if err != nil {
		return err
	}
	e := extractor{root: root, mounts: mounts}
	if err := e.extract(fd, layer); err != nil {
		return err
	}
	// The sender may yet find the layer damaged, and says so at the end of the stream.
	_, err = io.Copy(io.Discard, layer)
	return err
}

// Unpack turns the empty directory that is open as dir into a lower layer of an
// overlay, where whiteouts take the form that overlayfs reads. It passes each user
// and group id through mapID, and closes dir.
func Unpack(dir int, layer io.Reader, mapID func(int) int) error {
	// These must stay the folders on which the guest mounts its own.
	e := extractor{root: "/", mounts: mountSet{"/dev": true, "/proc": true}, forOverlay: true, mapID: mapID}
	return e.extract(dir, layer)
}

// An extractor writes the entries of a layer beneath a directory. The layer must be in
// depth-first order, with each directory before its entries. It is untrusted: the
// extractor follows no link, so it stays in its directory whatever it is sent.
type extractor struct {
	root       string   // The directory's path, which matters only if there are mounts.
	mounts     mountSet // The mounts to leave alone.
	forOverlay bool
	mapID      func(int) int // Nil leaves ids as they are.

	open []pendingDir // The directories from the root down to that of the last entry.
	buf  []byte
}

// A pendingDir is an open directory that gets its attributes once it has been filled.
type pendingDir struct {
	fd     int
	path   string // Empty for the root.
	header *tar.Header
}

// extract writes a layer beneath the directory that is open as root, and closes root.
func (e *extractor) extract(root int, layer io.Reader) (err error) {
	e.open = []pendingDir{{fd: root}}
	e.buf = make([]byte, 128<<10)
	defer func() { err = errors.Join(err, e.closeDirs(0)) }()

	archive := tar.NewReader(layer)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if e.mapID != nil {
			header.Uid = e.mapID(header.Uid)
			header.Gid = e.mapID(header.Gid)
		}
		if err := e.add(header, archive); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
}

// add writes one entry.
func (e *extractor) add(header *tar.Header, data io.Reader) error {
	parent, entryName := path.Split(path.Clean("/" + header.Name))
	base := entryName
	if header.PAXRecords[wire.LiteralRecord] == "" {
		base = strings.TrimPrefix(entryName, wire.WhiteoutPrefix)
	}
	isWhiteout := base != entryName
	name := parent + base
	if base == "" || base == "." || base == ".." || strings.Count(name, "/") > maxDepth+1 {
		return fault.Invalid.Errorf("a layer cannot hold that name")
	}
	isMountPoint := e.forOverlay && parent == "/" && header.Typeflag == tar.TypeDir && !isWhiteout
	if e.onMount(name) && !isMountPoint {
		return nil
	}
	dir, err := e.returnTo(strings.TrimSuffix(parent, "/"))
	if err != nil {
		return err
	}

	switch {
	case isWhiteout && entryName == wire.OpaqueName && !e.forOverlay:
		return e.removeContents(dir, strings.TrimSuffix(parent, "/"))
	case isWhiteout && !e.forOverlay:
		return e.remove(dir, base, name)
	case isWhiteout && entryName == wire.OpaqueName:
		return unix.Fsetxattr(dir, "user.overlay.opaque", []byte("y"), 0)
	case isWhiteout:
		return unix.Mknodat(dir, base, unix.S_IFCHR, 0)
	case header.Typeflag == tar.TypeDir:
		return e.addDir(dir, base, name, header)
	}
	// The name is usually free, and nothing is read before it is found taken.
	if err := e.addFile(dir, base, header, data); !errors.Is(err, unix.EEXIST) {
		return err
	}
	if err := e.remove(dir, base, name); err != nil {
		return err
	}
	return e.addFile(dir, base, header, data)
}

func (e *extractor) onMount(name string) bool {
	return e.mounts.covers(path.Join(e.root, name))
}

// returnTo returns an open directory, and closes those beneath it. Every parent is
// therefore a directory that was made or checked here.
func (e *extractor) returnTo(name string) (int, error) {
	for i, dir := range e.open {
		if dir.path == name {
			return dir.fd, e.closeDirs(i + 1)
		}
	}
	return -1, fault.Invalid.Errorf("the layer does not hold its directory")
}

// closeDirs sets the attributes of the open directories from a depth on, and closes them.
func (e *extractor) closeDirs(depth int) (err error) {
	for i := len(e.open) - 1; i >= depth; i-- {
		dir := e.open[i]
		if i > 0 && err == nil {
			err = setAttributes(e.open[i-1].fd, path.Base(dir.path), dir.header)
			if err != nil {
				err = fmt.Errorf("%.200q: %w", dir.path, err)
			}
		}
		unix.Close(dir.fd)
	}
	e.open = e.open[:depth]
	return err
}

// addDir opens a directory, which it first makes in place of any other kind of file.
func (e *extractor) addDir(dir int, base, name string, header *tar.Header) error {
	fd, err := openDir(dir, base)
	if vanished(err) {
		if err := e.remove(dir, base, name); err != nil {
			return err
		}
		if err := unix.Mkdirat(dir, base, 0o700); err != nil {
			return err
		}
		fd, err = openDir(dir, base)
	}
	if err != nil {
		return err
	}
	setXattrs(fd, header)
	e.open = append(e.open, pendingDir{fd, name, header})
	return nil
}

// remove removes a file or a tree, except for the mounts in it and their parents.
func (e *extractor) remove(dir int, base, name string) error {
	if e.onMount(name) {
		return nil
	}
	err := unix.Unlinkat(dir, base, 0)
	if err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	}
	if !errors.Is(err, unix.EISDIR) {
		return err
	}
	sub, err := openDir(dir, base)
	if err != nil {
		return err
	}
	defer unix.Close(sub)
	if err := e.removeContents(sub, name); err != nil {
		return err
	}
	if e.mounts.beneath(path.Join(e.root, name)) {
		return nil
	}
	return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR)
}

// removeContents is remove for each entry of a directory that has just been opened.
func (e *extractor) removeContents(dir int, name string) error {
	children, err := readNames(dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := e.remove(dir, child, name+"/"+child); err != nil {
			return err
		}
	}
	return nil
}
