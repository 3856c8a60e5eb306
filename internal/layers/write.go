package layers

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const xattrPrefix = "SCHILY.xattr."

// Write writes, as one layer, what the stack's layers change from the one at
// index from on. With from zero that is the whole file system, with no whiteouts.
//
// The stream is in depth-first order. Each name is clean and relative, appears once, and
// comes after its directory, so none passes through a link.
// A hard link names an earlier file.
// There are only folders, files, links and pipes: devices are left out.
func (s *Stack) Write(ctx context.Context, w io.Writer, from int) error {
	const bufferSize = 256 << 10
	buffered := bufio.NewWriterSize(w, bufferSize)
	out := &writer{
		ctx: ctx, stack: s, from: from, tar: tar.NewWriter(buffered), buffer: make([]byte, bufferSize),
		written: make(map[*inode]string),
	}
	defer out.closeLayer()
	if err := out.children(&s.root, "", from > 0 || s.Partial); err != nil {
		return err
	}
	return errors.Join(out.tar.Close(), buffered.Flush())
}

// ContentSize returns the bytes in the files that the stack shows.
func (s *Stack) ContentSize() int64 { return s.root.contentSize() }

func (n *node) contentSize() (size int64) {
	for _, child := range n.children {
		size += child.header.Size + child.contentSize()
	}
	return size
}

// A writer is one call of Write.
type writer struct {
	ctx     context.Context
	stack   *Stack
	from    int
	tar     *tar.Writer
	buffer  []byte
	written map[*inode]string // the first name of each file
	layer   *os.File          // the last one read
}

// children writes what changed in dir. merged says that older layers' files
// show through there, and so need whiteouts.
func (w *writer) children(dir *node, prefix string, merged bool) error {
	for _, name := range slices.Sorted(maps.Keys(dir.removed)) {
		if merged && dir.removed[name] >= w.from && dir.children[name] == nil {
			if err := w.marker(prefix + whiteoutPrefix + name); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dir.children)) {
		var err error
		switch child := dir.children[name]; {
		case child.touched < w.from:
		case w.ctx.Err() != nil:
			err = context.Cause(w.ctx)
		case child.isDir():
			err = w.dir(child, prefix+name+"/", merged)
		case !child.isDevice():
			err = w.file(child.inode, prefix+name)
		case merged:
			err = w.marker(prefix + whiteoutPrefix + name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) dir(dir *node, name string, merged bool) error {
	if err := w.tar.WriteHeader(dir.cleanHeader(name)); err != nil {
		return err
	}
	isNew := dir.born >= w.from
	if w.stack.Partial {
		isNew = dir.replaces // Otherwise the layers beneath may have it too.
	}
	if merged && isNew && dir.replaces {
		if err := w.marker(name + wire.OpaqueName); err != nil {
			return err
		}
	}
	return w.children(dir, name, merged && !isNew)
}

func (w *writer) marker(name string) error {
	return w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name})
}

func (w *writer) file(file *inode, name string) error {
	header := file.cleanHeader(name)
	if first, ok := w.written[file]; ok {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
	} else {
		w.written[file] = name
	}
	if err := w.tar.WriteHeader(header); err != nil {
		return err
	}
	if header.Size == 0 {
		return nil
	}
	content, err := w.content(file)
	if err == nil {
		_, err = io.CopyBuffer(w.tar, content, w.buffer)
	}
	return err
}

func (w *writer) content(file *inode) (_ io.Reader, err error) {
	if path := w.stack.files[file.layer]; w.layer == nil || w.layer.Name() != path {
		w.closeLayer()
		if w.layer, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	if !file.isSparse() {
		return io.NewSectionReader(w.layer, file.offset, file.header.Size), nil
	}
	// Only the reader that met its header knows where a sparse file's holes are.
	if _, err := w.layer.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	entries := tar.NewReader(w.layer)
	for range file.index + 1 {
		if _, err := entries.Next(); err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, err
		}
	}
	return entries, nil
}

func (w *writer) closeLayer() {
	if w.layer != nil {
		// The file was only read, so its close cannot lose data.
		_ = w.layer.Close()
	}
}

// cleanHeader returns what is safe and of use in a file's header.
func (i *inode) cleanHeader(name string) *tar.Header {
	from := i.header
	header := &tar.Header{
		Typeflag: from.Typeflag, Name: name, Mode: from.Mode & 0o7777,
		Uid: max(from.Uid, 0), Gid: max(from.Gid, 0), ModTime: from.ModTime,
	}
	if from.ModTime.Nanosecond() != 0 {
		// In any other format, the writer would round the time to a whole second.
		header.Format = tar.FormatPAX
	}
	switch from.Typeflag {
	case tar.TypeDir, tar.TypeFifo:
	case tar.TypeSymlink:
		header.Linkname = from.Linkname
	default:
		// POSIX says to read every other type as a plain file.
		header.Typeflag, header.Size = tar.TypeReg, from.Size
	}
	for key, value := range from.PAXRecords {
		attr, isXattr := strings.CutPrefix(key, xattrPrefix)
		if isXattr && keepsXattr(attr) || key == wire.LiteralRecord || key == wire.SparseRecord {
			if header.PAXRecords == nil {
				header.PAXRecords = make(map[string]string)
			}
			header.PAXRecords[key] = value
		}
	}
	return header
}

// keepsXattr leaves out the attributes that steer an overlay or the host's policy.
func keepsXattr(name string) bool {
	return name == "security.capability" ||
		strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.")
}

func (i *inode) isDevice() bool {
	return i.header.Typeflag == tar.TypeChar || i.header.Typeflag == tar.TypeBlock
}

func (i *inode) isSparse() bool {
	for key := range i.header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return i.header.Typeflag == tar.TypeGNUSparse
}
