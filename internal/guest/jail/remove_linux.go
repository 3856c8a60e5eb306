package jail

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxRemoveDepth bounds the descriptors that a removal holds.
const maxRemoveDepth = 64

const taskRemove = "remove"

// entryCost is the size of a file that takes about as long to remove as an empty one.
const entryCost = 64 << 10

var errOverBudget = errors.New("there is much to remove")

// RemoveAll removes a tree that a sandbox wrote, whatever its modes, owners and
// depth. It calls guest only if it needs that program for other users' files.
func RemoveAll(ctx context.Context, dir string, guest func() (Guest, error)) error {
	err := removeTree(dir)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	program, err := guest()
	if err != nil {
		return err
	}
	return RunTask(ctx, program, nil, taskRemove, dir)
}

func removeTree(dir string) error { return removeWithin(dir, math.MaxInt64) }

// removeWithin is removeTree, but gives up with errOverBudget before it has removed files
// of more than so many bytes. Each counts for at least entryCost.
func removeWithin(dir string, budget int64) error {
	top, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		r := remover{top: top, emptied: []int{top}, budget: budget}
		defer r.release()
		for moved := -1; err == nil && moved != r.moved; {
			moved = r.moved
			err = r.empty(top, ".", 0)
		}
	}
	if err == nil {
		err = unix.Rmdir(dir)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "remove", Path: dir, Err: err}
	}
	return nil
}

// A remover moves what is too deep up to the top, for another pass.
type remover struct {
	top    int
	moved  int
	budget int64
	// emptied holds folders open. A folder that is open loses its name at once, but
	// its blocks only when it is closed, and that can mean a wait for the disk.
	emptied []int
}

// release leaves that wait to the background, or to the end of the process.
func (r *remover) release() {
	go func() {
		for _, fd := range r.emptied {
			unix.Close(fd)
		}
	}()
}

// empty removes what is in a folder.
func (r *remover) empty(parent int, name string, depth int) error {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return err
	}
	for _, child := range names {
		if err := r.remove(fd, child, depth+1); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

func (r *remover) remove(parent int, name string, depth int) error {
	if r.budget != math.MaxInt64 {
		var stat unix.Stat_t
		_ = unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) // The unlink reports a failure.
		if r.budget -= max(stat.Size, entryCost); r.budget < 0 {
			return errOverBudget
		}
	}
	if err := unix.Unlinkat(parent, name, 0); err != unix.EISDIR {
		return err
	}
	if len(r.emptied) < maxRemoveDepth {
		if fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			r.emptied = append(r.emptied, fd)
		}
	}
	if err := unix.Unlinkat(parent, name, unix.AT_REMOVEDIR); err != unix.ENOTEMPTY {
		return err
	}
	if unix.Geteuid() != 0 {
		// If the file is another user's, the next call says so.
		_ = unix.Fchmodat(parent, name, 0o700, 0)
	}
	if depth > maxRemoveDepth {
		r.moved++
		return unix.Renameat(parent, name, r.top, "deep-"+strconv.Itoa(os.Getpid())+"-"+strconv.Itoa(r.moved))
	}
	if err := r.empty(parent, name, depth); err != nil {
		return err
	}
	return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
}
