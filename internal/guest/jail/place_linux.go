package jail

import (
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// place attaches a bind, and covers what it must hide.
func place(tree int, b Bind) error {
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	if err := makeMountPoint(b.Target, stat.Mode&unix.S_IFMT == unix.S_IFDIR); err != nil {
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
