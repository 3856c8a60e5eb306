package server

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/account"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
)

// prepareRename sees to it that a folder from a snapshot or a checkout can be renamed like
// any other. If it cannot, the workload's own call fails and says why.
func (s *server) prepareRename(rename confine.PendingRename) {
	process := fmt.Sprint("/proc/", rename.Thread)
	var owner unix.Stat_t
	if unix.Stat(process, &owner) != nil {
		return
	}
	// The name is looked up with the caller's rights, and must be one that it may change.
	var parent int
	var name string
	caller := account.User{UID: owner.Uid, GID: owner.Gid}
	err := caller.Do(func() (err error) {
		parent, name, err = s.openParent(process, rename)
		return err
	})
	if err == nil {
		_ = s.tracker.MakeMovable(parent, name)
		unix.Close(parent)
	}
}

// openParent opens the folder that holds the folder which a process is about to rename.
func (s *server) openParent(process string, rename confine.PendingRename) (parent int, name string, err error) {
	source, err := readString(process+"/mem", rename.Path)
	if err != nil {
		return -1, "", err
	}
	startLink := process + "/cwd"
	if rename.Dir != unix.AT_FDCWD {
		startLink = fmt.Sprint(process, "/fd/", rename.Dir)
	}
	start := unix.AT_FDCWD
	if !path.IsAbs(source) {
		if start, err = unix.Open(startLink, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
			return -1, "", err
		}
		defer unix.Close(start)
	}

	dir, name := path.Split(strings.TrimRight(source, "/"))
	if name == "" || name == "." || name == ".." {
		return -1, "", unix.EINVAL
	}
	parent, err = s.cfg.Seal.Open(start, cmp.Or(dir, "."), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return -1, "", err
	}
	if err := unix.Faccessat2(parent, ".", unix.W_OK, unix.AT_EACCESS); err != nil {
		unix.Close(parent)
		return -1, "", err
	}
	return parent, name, nil
}

// readString reads a path from the file of a process's memory.
func readString(memory string, address uint64) (string, error) {
	fd, err := unix.Open(memory, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var buf [unix.PathMax]byte
	n, err := unix.Pread(fd, buf[:], int64(address))
	text, _, isWhole := bytes.Cut(buf[:max(n, 0)], []byte{0})
	if !isWhole {
		return "", cmp.Or(err, error(unix.ENAMETOOLONG))
	}
	return string(text), nil
}
