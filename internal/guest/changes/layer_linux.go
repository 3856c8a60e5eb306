package changes

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// xattrRecord starts the name of the PAX record that holds an extended attribute.
const xattrRecord = "SCHILY.xattr."

// WriteLayer writes the changes to w as an uncompressed OCI layer, while the workload is
// frozen. mapped returns the paths of the files that it can change through its memory,
// which leaves their times as they are, and whether those are all.
func (t *Tracker) WriteLayer(
	ctx context.Context, w io.Writer, req wire.LayerRequest, mapped func() ([]string, bool),
) error {
	before, err := t.stateAt(req.Since)
	if err != nil {
		return err
	}
	t.moving.RLock()
	defer t.moving.RUnlock()
	s := scanner{ctx: ctx, tracker: t}
	after, err := s.scan()
	if err != nil {
		return err
	}
	l := layerWriter{archive: tar.NewWriter(w), linked: make(map[[2]uint64]string), buf: make([]byte, 128<<10)}
	err = s.compareFiles(before, after, func(c change) error {
		if err := l.add(c); err != nil && !vanished(err) {
			return fmt.Errorf("%s: %w", c.path, err)
		}
		return nil
	})
	if err != nil {
		return err
	}

	if paths, areAll := mapped(); areAll && req.Name != "" && !t.isInMemory() {
		for _, path := range paths {
			after.distrust(path)
		}
		s.settle()
		t.remember(req, after)
	}
	return l.archive.Close()
}

// stateAt returns the state at a capture, or with no name the baseline.
func (t *Tracker) stateAt(capture string) (*node, error) {
	if capture == "" {
		mark, err := t.baseline()
		if err != nil {
			return nil, errUnknownBaseline(err)
		}
		return mark, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.captures[capture] == nil {
		return nil, fault.NotFound.Errorf("that capture is forgotten")
	}
	return t.captures[capture], nil
}

// remember keeps the state at a capture. It also keeps the one that this was counted
// from, since the host may yet fail to store the layer.
func (t *Tracker) remember(req wire.LayerRequest, state *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.captures = map[string]*node{req.Since: t.captures[req.Since], req.Name: state}
}

// isInMemory reports whether the files are on a tmpfs, where a write through a mapping
// that comes and goes between two captures can leave no trace.
func (t *Tracker) isInMemory() bool {
	var stat unix.Statfs_t
	return !t.root.isContainer() && unix.Fstatfs(t.root.Scratch, &stat) == nil && stat.Type == unix.TMPFS_MAGIC
}

// distrust makes the file at an absolute path differ from any later scan of it.
func (n *node) distrust(path string) {
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if n = n.child(name); n == nil {
			return
		}
	}
	n.stamp = 0
}

type layerWriter struct {
	archive *tar.Writer
	linked  map[[2]uint64]string // by device and inode, the first name of a file that has several
	buf     []byte
}

func (l *layerWriter) add(c change) (err error) {
	if c.kind == wire.Deleted {
		name := path.Join(path.Dir(c.path), wire.WhiteoutPrefix+c.name)
		return l.archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name[1:], Format: tar.FormatPAX})
	}
	var stat unix.Stat_t
	if err := unix.Fstatat(c.dir, c.name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	header := &tar.Header{
		Name: c.path[1:], Mode: int64(stat.Mode &^ unix.S_IFMT), Uid: int(stat.Uid), Gid: int(stat.Gid),
		ModTime: time.Unix(stat.Mtim.Unix()), Format: tar.FormatPAX, PAXRecords: make(map[string]string),
	}
	if strings.HasPrefix(c.name, wire.WhiteoutPrefix) {
		header.PAXRecords[wire.LiteralRecord] = "1"
	}
	inode := [2]uint64{stat.Dev, stat.Ino}
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
	case kind == unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case kind == unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = readLink(c.dir, c.name); err != nil {
			return err
		}
	case l.linked[inode] != "":
		header.Typeflag, header.Linkname = tar.TypeLink, l.linked[inode]
	default:
		if stat.Nlink > 1 {
			l.linked[inode] = header.Name
		}
		return l.addFile(c, header)
	}
	return l.archive.WriteHeader(header)
}

func (l *layerWriter) addFile(c change, header *tar.Header) error {
	fd, err := unix.Openat(c.dir, c.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), c.name)
	defer file.Close()
	// The file is examined again, since the host may have replaced it.
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if hole, err := unix.Seek(fd, 0, unix.SEEK_HOLE); err == nil && hole < header.Size {
		header.PAXRecords[wire.SparseRecord] = "1"
	}
	l.readXattrs(fd, header.PAXRecords)
	if err := l.archive.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.CopyBuffer(l.archive, io.NewSectionReader(file, 0, header.Size), l.buf)
	if err == nil && n < header.Size {
		return errors.New("the file shrank while it was being saved")
	}
	return err
}

func (l *layerWriter) readXattrs(fd int, records map[string]string) {
	n, err := unix.Flistxattr(fd, l.buf)
	// An error means that the file system has no extended attributes.
	if err != nil {
		return
	}
	for name := range strings.SplitSeq(string(l.buf[:n]), "\x00") {
		if !portableXattr(name) {
			continue
		}
		if n, err := unix.Fgetxattr(fd, name, l.buf); err == nil {
			records[xattrRecord+name] = string(l.buf[:n])
		}
	}
}

// portableXattr reports whether an attribute is the workload's own, and fits a layer.
func portableXattr(name string) bool {
	return strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.") && !strings.Contains(name, "=")
}
