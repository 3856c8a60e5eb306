package changes

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/sparse"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// addFile makes an entry that is not a directory. If its name is taken, it
// fails with EEXIST and has read nothing.
func (e *extractor) addFile(dir int, base string, header *tar.Header, data io.Reader) error {
	var err error
	switch header.Typeflag {
	case tar.TypeReg:
		err = e.writeFile(dir, base, header, data)
	case tar.TypeSymlink:
		err = unix.Symlinkat(header.Linkname, dir, base)
	case tar.TypeFifo:
		err = unix.Mknodat(dir, base, unix.S_IFIFO|0o600, 0)
	case tar.TypeLink:
		return e.link(path.Clean("/"+header.Linkname), dir, base)
	default:
		err = fault.Invalid.Errorf("a layer cannot hold a file of type %q", header.Typeflag)
	}
	if err != nil {
		return err
	}
	return setAttributes(dir, base, header)
}

func (e *extractor) writeFile(dir int, base string, header *tar.Header, data io.Reader) error {
	fd, err := unix.Openat(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	setXattrs(fd, header)
	if header.PAXRecords[wire.SparseRecord] == "" {
		_, err = io.CopyBuffer(descriptor(fd), data, e.buf)
		return errors.Join(err, unix.Close(fd))
	}
	file := os.NewFile(uintptr(fd), base)
	holes := sparse.NewWriter(file)
	_, err = io.CopyBuffer(holes, data, e.buf)
	return errors.Join(err, holes.Finish(), file.Close())
}

// A descriptor writes to a regular file, without the calls that an os.File makes first.
type descriptor int

func (fd descriptor) Write(p []byte) (int, error) {
	for written := 0; written < len(p); {
		n, err := unix.Write(int(fd), p[written:])
		if err != nil && err != unix.EINTR {
			return written, err
		}
		written += max(n, 0)
	}
	return len(p), nil
}

// link makes a hard link to the file at source.
func (e *extractor) link(source string, dir int, base string) error {
	if e.onMount(source) {
		return fault.Invalid.Errorf("it is a hard link to %s, which a mount covers here", source)
	}
	from, err := openDir(e.open[0].fd, ".")
	if err != nil {
		return err
	}
	for step := range strings.FieldsFuncSeq(path.Dir(source), func(r rune) bool { return r == '/' }) {
		parent := from
		from, err = openDir(parent, step)
		unix.Close(parent)
		if err != nil {
			return err
		}
	}
	defer unix.Close(from)
	return unix.Linkat(from, path.Base(source), dir, base, 0)
}

// setXattrs gives an open file the extended attributes in its header. It ignores
// errors, since not every file system has such attributes.
func setXattrs(fd int, header *tar.Header) {
	for record, value := range header.PAXRecords {
		name, ok := strings.CutPrefix(record, xattrRecord)
		if ok && portableXattr(name) {
			_ = unix.Fsetxattr(fd, name, []byte(value), 0)
		}
	}
}

// setAttributes gives its owner, mode and time to a file that an extractor made. No
// workload runs meanwhile, so the name still stands for that file.
func setAttributes(dir int, base string, header *tar.Header) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if int(stat.Uid) != header.Uid || int(stat.Gid) != header.Gid {
		err := unix.Fchownat(dir, base, header.Uid, header.Gid, unix.AT_SYMLINK_NOFOLLOW)
		// EINVAL comes from a sandbox that has no user but its root.
		if err != nil && err != unix.EINVAL {
			return fmt.Errorf("give it to user %d: %w", header.Uid, err)
		}
	}

	// The mode comes after the owner, since a change of owner clears the setuid bit.
	mode := uint32(header.Mode) &^ unix.S_IFMT
	if stat.Mode&unix.S_IFMT != unix.S_IFLNK && mode != stat.Mode&^unix.S_IFMT {
		err := unix.Fchmodat(dir, base, mode, 0)
		if err == unix.EPERM {
			// A sandbox with a writable mount may have no setuid files.
			err = unix.Fchmodat(dir, base, mode&^(unix.S_ISUID|unix.S_ISGID), 0)
		}
		if err != nil {
			return err
		}
	}

	at := unix.Timespec{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())}
	err := unix.UtimesNanoAt(dir, base, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	if err == unix.EPERM && header.Typeflag == tar.TypeDir {
		// The directory is another user's, as /tmp is for a guest that is not root.
		return nil
	}
	return err
}
