package changes

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	maxDepth = 512
	// maxNodes bounds the guest's memory.
	maxNodes = 4 << 20
)

var (
	errTooDeep = fault.Limit.Errorf("folders are nested more than %d deep", maxDepth)
	errTooMany = fault.Limit.Errorf("there are over %d files to keep track of", maxNodes)
)

// A node is what a scan keeps of a file. It is small: an image has many.
type node struct {
	name     string
	children []node // by name
	stamp    uint64 // differs if the file does
	mtime    int64  // of a folder, unless it is from a saved baseline
	mode     uint32
	opaque   bool // the folder hides the entries of the layers beneath
}

func newNode(name string, stat *unix.Stat_t) node {
	n := node{name: name, mode: stat.Mode}
	facts := [7]int64{int64(stat.Mode), int64(stat.Uid), int64(stat.Gid)}
	// A directory's times follow its entries, which are compared themselves.
	if n.isDir() {
		n.mtime = stat.Mtim.Nano()
	} else {
		facts[3], facts[4], facts[5], facts[6] = stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), int64(stat.Ino)
	}
	// The stamp is part of the saved baseline's format.
	var data [8 * len(facts)]byte
	for i, fact := range facts {
		binary.LittleEndian.PutUint64(data[8*i:], uint64(fact))
	}
	hash := fnv.New64a()
	hash.Write(data[:])
	n.stamp = hash.Sum64()
	return n
}

func (n *node) kind() uint32 { return n.mode & unix.S_IFMT }
func (n *node) isDir() bool  { return n.kind() == unix.S_IFDIR }

// portable reports whether a layer can hold the file. Sockets and devices mean
// nothing without what is behind them, and an overlay's whiteout is a device.
func (n *node) portable() bool {
	return n.isDir() || n.kind() == unix.S_IFREG || n.kind() == unix.S_IFLNK || n.kind() == unix.S_IFIFO
}

func (n *node) fileMode() fs.FileMode {
	mode := wire.GoMode(n.mode)
	switch n.kind() {
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	case unix.S_IFIFO:
		mode |= fs.ModeNamedPipe
	}
	return mode
}

func (n *node) child(name string) *node {
	i, found := slices.BinarySearchFunc(n.children, name, func(c node, name string) int {
		return strings.Compare(c.name, name)
	})
	if !found {
		return nil
	}
	return &n.children[i]
}

// A scanner reads the writable folder, or a layer.
type scanner struct {
	inLayer bool
	ctx     context.Context
	tracker *Tracker
	mounts  mountSet
	count   int
	newest  int64 // the latest ctime
}

// scanSettled scans the state from which later changes will be counted.
func (t *Tracker) scanSettled() (*node, error) {
	s := scanner{ctx: context.Background(), tracker: t}
	root, err := s.scan()
	s.settle()
	return root, err
}

// settle waits for the clock that stamps files to tick. A file that was rewritten
// within the same tick as it was scanned would look unchanged.
func (s *scanner) settle() {
	// The wait is bounded: a tick is at most 10 ms, and an image may be dated in the future.
	for range 20 {
		var now unix.Timespec
		if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil || now.Nano() > s.newest {
			break
		}
		time.Sleep(time.Millisecond)
	}
}

func (s *scanner) scan() (_ *node, err error) {
	if s.mounts, err = s.tracker.readMounts(); err != nil {
		return nil, err
	}
	top, err := s.tracker.openTop()
	if err != nil {
		return nil, err
	}
	root := new(node)
	return root, s.fill(root, top, "", 0)
}

// fill reads the entries of a folder, and closes it.
func (s *scanner) fill(n *node, dir int, path string, depth int) error {
	defer unix.Close(dir)
	names, err := readNames(dir)
	s.count += len(names)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case depth > maxDepth:
		return errTooDeep
	case s.count > maxNodes:
		return errTooMany
	}
	n.opaque = !s.tracker.root.isContainer() && isOpaque(dir)
	n.children = make([]node, 0, len(names))
	for _, name := range names {
		var stat unix.Stat_t
		childPath := path + "/" + name
		parent, entry := dir, name
		if overlay, ok := s.tracker.overlayAt(childPath, s.mounts); ok && !s.inLayer {
			parent, entry = s.tracker.root.Scratch, overlay.Upper
		}
		if s.mounts[childPath] || unix.Fstatat(parent, entry, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
			continue
		}
		child := newNode(name, &stat)
		s.newest = max(s.newest, stat.Ctim.Nano())
		if child.isDir() {
			switch sub, err := openDir(parent, entry); {
			case err == nil:
				if err := s.fill(&child, sub, childPath, depth+1); err != nil {
					return err
				}
			case !errors.Is(err, unix.EACCES) && !vanished(err):
				// EACCES is let through, since the workload has no more rights than the guest.
				return fmt.Errorf("%s: %w", childPath, err)
			}
		}
		n.children = append(n.children, child)
	}
	return nil
}

// vanished reports whether a file was removed or replaced since it was listed.
func vanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func openDir(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// readNames returns the sorted names in a folder that has just been opened.
func readNames(dir int) (names []string, err error) {
	var buf [4 << 10]byte
	for len(names) <= maxNodes {
		n, err := unix.ReadDirent(dir, buf[:])
		if n <= 0 {
			slices.Sort(names)
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
	return nil, errTooMany
}

func readLink(dir int, name string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, buf[:])
	return string(buf[:max(n, 0)]), err
}

func isOpaque(dir int) bool {
	var value [1]byte
	n, _ := unix.Fgetxattr(dir, "user.overlay.opaque", value[:])
	return n == 1 && value[0] == 'y'
}
