package changes

import (
	"crypto/rand"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
)

// MakeMovable lets a folder be renamed. An overlay refuses that, as if it were a move to
// another disk, for one that is in its read-only layers. So this puts in its place a folder
// that is wholly in the writable one, with the same files. It does nothing to anything else.
func (t *Tracker) MakeMovable(parent int, name string) error {
	if !isInLayers(parent, name) {
		return nil
	}
	t.moving.Lock()
	defer t.moving.Unlock()
	temp := ".tiffin-" + rand.Text()
	if err := confine.Rename(parent, name, parent, temp); !errors.Is(err, unix.EXDEV) {
		if err != nil {
			return err
		}
		return confine.Rename(parent, temp, parent, name)
	}
	// All that needs room on the disk is done before anything moves.
	if err := copyUp(parent, name, 0); err != nil {
		return err
	}
	if err := moveTree(parent, name, parent, temp); err != nil {
		return errors.Join(err, moveTree(parent, temp, parent, name))
	}
	return confine.Rename(parent, temp, parent, name)
}

// isInLayers reports whether a name may be a folder of an overlay's read-only layers.
// Once such a folder is also in the writable one, the overlay gives it one link.
func isInLayers(parent int, name string) bool {
	var stat unix.Stat_t
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return false
	}
	var system unix.Statfs_t
	if unix.Fstatfs(parent, &system) != nil || system.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return false
	}
	return setTimes(parent, name, &stat) == nil &&
		unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Nlink == 1
}

// setTimes gives a file the times in stat, which also copies it to the writable folder.
func setTimes(parent int, name string, stat *unix.Stat_t) error {
	return unix.UtimesNanoAt(parent, name, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

// copyUp has the overlay copy a tree to the writable folder. It fails at a mount.
func copyUp(parent int, name string, depth int) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	var extended unix.Statx_t
	err := unix.Statx(parent, name, unix.AT_SYMLINK_NOFOLLOW, 0, &extended)
	switch {
	case err == nil && extended.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return unix.EBUSY
	case depth > maxDepth:
		return errTooDeep
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		return setTimes(parent, name, &stat)
	}
	dir, err := openDir(parent, name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	children, err := readNames(dir)
	for _, child := range children {
		if err := copyUp(dir, child, depth+1); err != nil {
			return err
		}
	}
	return errors.Join(err, setTimes(parent, name, &stat))
}

// moveTree renames a file or a folder. A folder that cannot be renamed is made anew at
// its destination, unless it is there, and its entries are moved one by one.
func moveTree(fromParent int, from string, toParent int, to string) error {
	err := confine.Rename(fromParent, from, toParent, to)
	if !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	source, err := openDir(fromParent, from)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	var stat unix.Stat_t
	if err := unix.Fstat(source, &stat); err != nil {
		return err
	}
	target, err := makeLike(toParent, to, &stat)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	children, err := readNames(source)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := moveTree(source, child, target, child); err != nil {
			return err
		}
	}
	return errors.Join(setTimes(toParent, to, &stat), unix.Unlinkat(fromParent, from, unix.AT_REMOVEDIR))
}

// makeLike opens a folder, which it makes if need be, with the owner and the mode in stat.
func makeLike(parent int, name string, stat *unix.Stat_t) (int, error) {
	if err := unix.Mkdirat(parent, name, 0o700); err != nil && err != unix.EEXIST {
		return -1, err
	}
	dir, err := openDir(parent, name)
	if err != nil {
		return -1, err
	}
	err = unix.Fchown(dir, int(stat.Uid), int(stat.Gid))
	if err == nil {
		err = unix.Fchmod(dir, stat.Mode&^unix.S_IFMT)
	}
	if errors.Is(err, unix.EPERM) { // A sandbox with a writable mount may have no setgid files.
		err = unix.Fchmod(dir, stat.Mode&^(unix.S_IFMT|unix.S_ISUID|unix.S_ISGID))
	}
	if err != nil {
		unix.Close(dir)
		return -1, err
	}
	return dir, nil
}
