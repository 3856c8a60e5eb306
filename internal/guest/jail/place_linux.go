package jail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// place attaches a bind, and covers what it must hide. The later binds are yet to be placed.
func place(tree int, b Bind, later []Bind) error {
	if err := makeMountPoint(b.Target, b.isDir); err != nil {
		return err
	}
	if b.Access == CopyOnWrite {
		// This puts the mount point in the root's writable folder, where a scan finds it.
		if err := unix.Chmod(b.Target, 0o755); err != nil {
			return err
		}
	}
	if err := attach(tree, unix.AT_FDCWD, b.Target); err != nil {
		return err
	}
	if b.Access == ReadOnly {
		if err := addMountPoints(b.Target, later); err != nil {
			return err
		}
	}
	for _, name := range b.Hidden {
		if err := hide(path.Join(b.Target, name)); err != nil {
			return err
		}
	}
	return nil
}

func makeMountPoint(target string, isDir bool) error {
	switch info, err := os.Stat(target); {
	case err == nil && info.IsDir() != isDir:
		return fault.Invalid.Errorf("a file and a folder cannot stand for each other: " +
			"name the whole path in the sandbox")
	case err == nil:
		return nil
	case isDir:
		return os.MkdirAll(target, 0o755)
	}
	if err := os.MkdirAll(path.Dir(target), 0o755); err != nil {
		return err
	}
	return unix.Mknod(target, unix.S_IFREG|0o644, 0)
}

// addMountPoints makes room in a read-only mount for the binds that go inside it. It lays
// the missing names over the folders that lack them.
func addMountPoints(mount string, binds []Bind) error {
	var missing []Bind
	var folders []string
	for _, b := range binds {
		if !strings.HasPrefix(b.Target, mount+"/") || exists(b.Target) {
			continue
		}
		folder := path.Dir(b.Target)
		for !exists(folder) {
			folder = path.Dir(folder)
		}
		missing, folders = append(missing, b), append(folders, folder)
	}
	slices.Sort(folders)
	for _, folder := range slices.Compact(folders) {
		if err := extend(folder, missing); err != nil {
			return fmt.Errorf("add a mount point to %s: %w", folder, err)
		}
	}
	return nil
}

// extend covers a folder with a read-only overlay that also has the mount points of some binds.
func extend(folder string, binds []Bind) error {
	points, err := os.MkdirTemp("/dev", ".mounts-")
	if err != nil {
		return err
	}
	if err := os.Chmod(points, 0o755); err != nil {
		return err
	}
	for _, b := range binds {
		if name, inside := strings.CutPrefix(b.Target, folder+"/"); inside {
			if err := makeMountPoint(path.Join(points, name), b.isDir); err != nil {
				return err
			}
		}
	}
	// From inside the folder, its name needs no escapes.
	if err := unix.Chdir(folder); err != nil {
		return err
	}
	const flags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
	options := "userxattr,lowerdir=" + points + ":."
	return errors.Join(unix.Mount("overlay", folder, "overlay", flags, options), unix.Chdir("/"))
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// cloneSubfolder returns a detached mount of a folder beneath an open one. Sandboxes may
// have written there, so it follows no link.
func cloneSubfolder(dir int, subPath string) (int, error) {
	for name := range strings.SplitSeq(subPath, "/") {
		// Like the volume itself, a new folder is for every user.
		mask := unix.Umask(0)
		_ = unix.Mkdirat(dir, name, 0o777) // If it is not there now, the next call says so.
		unix.Umask(mask)
		next, err := unix.Openat(dir, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
		defer unix.Close(next)
		dir = next
	}
	return unix.OpenTree(dir, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
}
