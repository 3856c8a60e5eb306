// Package layers applies OCI layers by the image specification, in memory.
//
// A layer is untrusted: its names may climb out of the root, pass through links,
// repeat, or leave their folders out. A [Stack] settles all that on a tree of
// headers, where no mistake can reach a real file, and then writes a tar stream
// that the simplest unpacker handles safely.
package layers

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	whiteoutPrefix = ".wh."

	// Linux's limits on a name, a path and the links followed in one path.
	maxName  = 255
	maxPath  = 4095
	maxLinks = 40
)

// A Stack is the file system that some layers make. The zero value has none.
type Stack struct {
	// Partial says that the layers will lie over others, which the stack does not have.
	// It then keeps every deletion, since that may be of their files.
	Partial bool

	files []string // the layers' paths, oldest first
	root  node
}

// A node is a name in the tree. Its numbers are places in Stack.files.
type node struct {
	*inode
	parent  *node
	pathLen int
	born    int // the layer that made it
	touched int // the last layer that changed it, or anything beneath it
	// replaces says that something else had this name before.
	replaces bool

	children map[string]*node
	removed  map[string]int // by name, the layer that last removed a child
}

// An inode is a file, which hard links share.
type inode struct {
	header *tar.Header
	layer  int
	index  int   // of its entry in the layer
	offset int64 // of its content in the layer
}

// Apply puts a layer, an uncompressed tar file, on top. The file must stay as it
// is while the stack is used. After an error the stack is of no further use.
func (s *Stack) Apply(ctx context.Context, layer string) error {
	file, err := os.Open(layer)
	if err != nil {
		return err
	}
	defer file.Close()
	if s.files == nil {
		s.root.inode = impliedDir()
	}
	s.files = append(s.files, layer)

	entries := tar.NewReader(file)
	for index := 0; ctx.Err() == nil; index++ {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fault.Invalid.Errorf("layer %d is not a whole tar file: %w", len(s.files), err)
		}
		offset, err := file.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		if err := s.add(&inode{header: header, layer: s.top(), index: index, offset: offset}); err != nil {
			return fault.Invalid.Errorf("layer %d: %.200q: %w", len(s.files), header.Name, err)
		}
	}
	return context.Cause(ctx)
}

// Remove deletes a file or a tree as if by one more layer. One that is missing is no error.
func (s *Stack) Remove(name string) error {
	s.files = append(s.files, "")
	dir, base := path.Split(name)
	return s.whiteOut(dir, whiteoutPrefix+base)
}

func (s *Stack) top() int { return len(s.files) - 1 }

// add applies one entry of the top layer.
func (s *Stack) add(entry *inode) error {
	header := entry.header
	dirName, name := path.Split(path.Clean("/" + header.Name))
	isLiteral := header.PAXRecords[wire.LiteralRecord] != ""
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader, strings.Contains(dirName, "/"+whiteoutPrefix) && !s.Partial:
		// The entry is not a file, or is one of AUFS's own records.
		return nil
	case name == "":
		// The root directory belongs to the sandbox, not to the image.
		return nil
	case strings.HasPrefix(name, whiteoutPrefix) && (!isLiteral || !s.Partial):
		return s.whiteOut(dirName, name)
	}

	switch header.Typeflag {
	case tar.TypeLink:
		entry = s.linked(header.Linkname)
		if entry == nil {
			return fmt.Errorf("it is a hard link to %.200q, which is not a file of the image", header.Linkname)
		}
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) > maxPath {
			return errors.New("the link's target is empty or too long")
		}
	}
	dir, err := s.resolve(dirName, true)
	if err != nil {
		return err
	}
	if old := dir.children[name]; old != nil && old.isDir() && entry.isDir() {
		old.inode = entry
		s.touch(old)
		return nil
	}
	_, err = s.create(dir, name, entry)
	return err
}

// linked returns the file that a hard link names, or nil.
func (s *Stack) linked(target string) *inode {
	dirName, name := path.Split(path.Clean("/" + target))
	dir, _ := s.resolve(dirName, false)
	if dir == nil || dir.children[name] == nil || dir.children[name].isDir() {
		return nil
	}
	return dir.children[name].inode
}

func (s *Stack) whiteOut(dirName, marker string) error {
	dir, err := s.resolve(dirName, false)
	switch {
	case dir == nil:
		return err
	case marker != wire.OpaqueName:
		s.hide(dir, strings.TrimPrefix(marker, whiteoutPrefix))
		return nil
	}
	for name := range dir.children {
		s.hide(dir, name)
	}
	dir.replaces = dir.replaces || s.Partial
	return nil
}

// hide removes what older layers put at a name. What the top layer itself has
// put there stays, since a whiteout may come anywhere in its layer.
func (s *Stack) hide(dir *node, name string) {
	switch child := dir.children[name]; {
	case child == nil && !s.Partial:
	case child == nil || child.touched < s.top():
		delete(dir.children, name)
		if dir.removed == nil {
			dir.removed = make(map[string]int)
		}
		dir.removed[name] = s.top()
		s.touch(dir)
	default:
		for name := range child.children {
			s.hide(child, name)
		}
	}
}

// resolve returns the folder at a path, following links as a process whose root
// is the tree's would. If there is none, it makes one or returns nil.
func (s *Stack) resolve(dirName string, create bool) (dir *node, err error) {
	dir = &s.root
	for links := 0; dirName != ""; {
		var name string
		name, dirName, _ = strings.Cut(dirName, "/")
		switch child := dir.children[name]; {
		case name == "" || name == "." || name == ".." && dir.parent == nil:
		case name == "..":
			dir = dir.parent
		case child != nil && child.isDir():
			dir = child
		case child != nil && child.header.Typeflag == tar.TypeSymlink:
			links++
			if links > maxLinks {
				return nil, errors.New("its path has a loop of links")
			}
			dirName = child.header.Linkname + "/" + dirName
			if dirName[0] == '/' {
				dir = &s.root
			}
		case !create:
			return nil, nil
		default:
			if dir, err = s.create(dir, name, impliedDir()); err != nil {
				return nil, err
			}
		}
	}
	return dir, nil
}

// create puts a file in dir, in place of whatever has that name.
func (s *Stack) create(dir *node, name string, file *inode) (*node, error) {
	child := &node{inode: file, parent: dir, pathLen: dir.pathLen + 1 + len(name), born: s.top()}
	switch {
	case len(name) > maxName || child.pathLen > maxPath:
		return nil, errors.New("its name is too long for Linux")
	case strings.HasPrefix(name, whiteoutPrefix) && !s.Partial:
		// A link has led to a whiteout's name.
		return nil, errors.New("its path leads into a whiteout")
	}
	if dir.children == nil {
		dir.children = make(map[string]*node)
	}
	_, wasRemoved := dir.removed[name]
	child.replaces = wasRemoved || dir.children[name] != nil
	dir.children[name] = child
	s.touch(child)
	return child, nil
}

func (s *Stack) touch(n *node) {
	for ; n != nil && n.touched != s.top(); n = n.parent {
		n.touched = s.top()
	}
}

func impliedDir() *inode { return &inode{header: &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}} }

func (i *inode) isDir() bool { return i.header.Typeflag == tar.TypeDir }
