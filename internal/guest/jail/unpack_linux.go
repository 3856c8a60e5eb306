package jail

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	taskUnpack = "unpack"

	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
)

// Unpack makes a layer of an overlay in dir, an empty folder of the sandbox's root.
// Each name in the tar stream must be new and come after its folder. Owners that a
// sandbox lacks become nobody, or root if it has no other.
func Unpack(ctx context.Context, guest Guest, stream io.Reader, dir string) error {
	return RunTask(ctx, guest, stream, taskUnpack, dir)
}

// An unpacker follows no link, so it stays in its folder whatever it is sent.
type unpacker struct {
	top     int
	hasIDs  bool // beyond root
	entries *tar.Reader
	buffer  []byte
}

func unpack(args []string) error {
	top, err := openPath(args[0]) // while the guest still has its caller's ids
	if err = errors.Join(err, becomeRoot()); err != nil {
		return err
	}
	const bufferSize = 256 << 10
	u := unpacker{
		top: top, hasIDs: isMapped(1, idCount-1),
		entries: tar.NewReader(bufio.NewReaderSize(os.Stdin, bufferSize)), buffer: make([]byte, bufferSize),
	}
	var dirs []*tar.Header
	for {
		header, err := u.entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = u.in(header.Name, func(dir int, name string) error { return u.place(dir, name, header) })
		}
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			dirs = append(dirs, header)
		}
	}
	for _, header := range dirs { // now that nothing more will change their times
		if err := u.in(header.Name, func(dir int, name string) error { return setTime(dir, name, header) }); err != nil {
			return err
		}
	}
	return nil
}

// in calls fn with the folder and the last part of a path.
func (u *unpacker) in(name string, fn func(dir int, name string) error) error {
	name = path.Clean("/" + name)[1:]
	dir, err := unix.Openat2(u.top, path.Dir(name), &unix.OpenHow{
		Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err == nil {
		defer unix.Close(dir)
		err = fn(dir, path.Base(name))
	}
	if err != nil {
		return fmt.Errorf("%.200q: %w", name, err)
	}
	return nil
}

func (u *unpacker) place(dir int, name string, header *tar.Header) (err error) {
	switch hidden, isWhiteout := strings.CutPrefix(name, whiteoutPrefix); {
	case name == opaqueName:
		return unix.Fsetxattr(dir, "user.overlay.opaque", []byte("y"), 0)
	case isWhiteout:
		return unix.Mknodat(dir, hidden, unix.S_IFCHR, 0)
	case header.Typeflag == tar.TypeLink:
		return u.in(header.Linkname, func(from int, first string) error { return unix.Linkat(from, first, dir, name, 0) })
	case header.Typeflag == tar.TypeDir:
		err = unix.Mkdirat(dir, name, 0o700)
	case header.Typeflag == tar.TypeSymlink:
		err = unix.Symlinkat(header.Linkname, dir, name)
	case header.Typeflag == tar.TypeFifo:
		err = unix.Mknodat(dir, name, unix.S_IFIFO, 0)
	default:
		err = u.writeFile(dir, name)
	}
	if err == nil {
		err = unix.Fchownat(dir, name, u.mapped(header.Uid), u.mapped(header.Gid), unix.AT_SYMLINK_NOFOLLOW)
	}
	if err == nil && header.Typeflag != tar.TypeSymlink {
		err = unix.Fchmodat(dir, name, uint32(header.Mode&0o7777), 0) // after chown, which clears setuid
	}
	if err != nil {
		return err
	}
	for key, value := range header.PAXRecords {
		if attr, ok := strings.CutPrefix(key, "SCHILY.xattr.user."); ok && !strings.HasPrefix(attr, "overlay.") {
			// Not every kind of file or file system takes them.
			_ = unix.Lsetxattr(fmt.Sprintf("/proc/self/fd/%d/%s", dir, name), "user."+attr, []byte(value), 0)
		}
	}
	return setTime(dir, name, header)
}

func (u *unpacker) writeFile(dir int, name string) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, u.entries, u.buffer) // File.ReadFrom would make a buffer each time
	return errors.Join(err, file.Close())
}

func (u *unpacker) mapped(id int) int {
	switch {
	case !u.hasIDs:
		return 0
	case id >= idCount:
		return nobody
	}
	return id
}

func setTime(dir int, name string, header *tar.Header) error {
	at := unix.Timespec{Sec: header.ModTime.Unix()}
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}
