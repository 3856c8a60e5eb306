package files

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
)

// Mkdir makes a folder and its missing parents, and reports whether it was missing.
func (f *FS) Mkdir(name string) (made bool, err error) {
	name = f.abs(name)
	info, err := f.Stat(name, true)
	if err == nil && info.Mode.IsDir() {
		return false, nil
	}
	e, err := f.locateNew(name)
	if err != nil {
		return false, err
	}
	defer e.close()
	err = unix.Mkdirat(e.dir, e.name, 0o755)
	if errors.Is(err, unix.EEXIST) {
		// Another process may have made the directory meanwhile.
		info, err := f.Stat(name, true)
		if err == nil && info.Mode.IsDir() {
			return false, nil
		}
	}
	return err == nil, err
}

// Chmod sets the mode of a file, or of what a link leads to.
func (f *FS) Chmod(name string, mode uint32) error {
	return f.withPath(name, func(fd int) error { return unix.Chmod(fdPath(fd), mode) })
}

// Chown sets the owner of a file, or of what a link leads to.
func (f *FS) Chown(name string, uid, gid uint32) error {
	return f.withPath(name, func(fd int) error { return unix.Chown(fdPath(fd), int(uid), int(gid)) })
}

func (f *FS) withPath(name string, fn func(fd int) error) error {
	fd, err := f.open(unix.AT_FDCWD, f.abs(name), unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return fn(fd)
}

// Remove removes a file or an empty folder. With all it removes a tree, and
// accepts one that is missing.
func (f *FS) Remove(ctx context.Context, name string, all bool) error {
	e, err := f.locate(f.abs(name))
	if err == nil {
		defer e.close()
		err = f.remove(ctx, e, all, 0)
	}
	if all && errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (f *FS) remove(ctx context.Context, e entry, all bool, depth int) error {
	if err := unix.Unlinkat(e.dir, e.name, 0); err != unix.EISDIR {
		return err
	}
	err := unix.Unlinkat(e.dir, e.name, unix.AT_REMOVEDIR)
	if !all || !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	err = f.eachChild(ctx, e, depth, func(child entry) error { return f.remove(ctx, child, true, depth+1) })
	if err != nil {
		return err
	}
	return unix.Unlinkat(e.dir, e.name, unix.AT_REMOVEDIR)
}

// Move renames a file or folder, and makes the missing parents of its new name.
func (f *FS) Move(ctx context.Context, from, to string) error {
	from, to = f.abs(from), f.abs(to)
	if strings.HasPrefix(to, from+"/") {
		return fault.Invalid.Errorf("a folder cannot move into itself")
	}
	src, err := f.locate(from)
	if err != nil {
		return err
	}
	defer src.close()
	info, err := src.describe()
	if err != nil {
		return err
	}
	dst, err := f.locateNew(to)
	if err != nil {
		return err
	}
	defer dst.close()
	if err := confine.Rename(src.dir, src.name, dst.dir, dst.name); !errors.Is(err, unix.EXDEV) {
		return err
	}

	// Another mount, or a folder of the image: copy, and then remove.
	if err := unix.Faccessat(src.dir, ".", unix.W_OK, unix.AT_EACCESS); err == unix.EROFS {
		return err
	}
	if leadsTo(dst, src) {
		return fault.Invalid.Errorf("both paths lead to the same file")
	}
	if info.Mode.IsDir() {
		if err := unix.Unlinkat(dst.dir, dst.name, unix.AT_REMOVEDIR); err != nil && err != unix.ENOENT {
			return err
		}
	}
	u := unpacker{fs: f, root: to}
	err = f.archive(ctx, src, func(header *tar.Header, data io.Reader) error {
		if header.Typeflag == tar.TypeFifo {
			return fault.Invalid.Errorf("%s is a special file, which cannot move to another mount", header.Name)
		}
		return u.add(header, data)
	})
	if err = errors.Join(err, u.finish()); err != nil {
		return err
	}
	return f.remove(ctx, src, true, 0)
}

// leadsTo reports whether from is, or links to, the file at to.
func leadsTo(from, to entry) bool {
	var a, b unix.Stat_t
	return unix.Fstatat(from.dir, from.name, &a, 0) == nil &&
		unix.Fstatat(to.dir, to.name, &b, unix.AT_SYMLINK_NOFOLLOW) == nil &&
		a.Dev == b.Dev && a.Ino == b.Ino
}
