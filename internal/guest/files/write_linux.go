package files

import (
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
)

// tempPrefix starts the name of a file that is about to replace another.
const tempPrefix = ".tiffin-tmp-"

// Content is what goes into a file.
type Content struct {
	Data io.Reader
	// Mode is zero to keep that of an existing file.
	Mode   uint32
	Append bool
	// ModTime is zero for now.
	ModTime time.Time
}

// Write makes or replaces a file, through links, and makes its missing parents.
// If it fails, an existing file is as it was, unless that had to be written in place.
func (f *FS) Write(name string, c Content) error {
	if strings.HasSuffix(name, "/") {
		return unix.EISDIR
	}
	e, err := f.destination(f.abs(name))
	if err != nil {
		return err
	}
	defer e.close()

	file, err := f.create(e.dir, e.name)
	if err == nil {
		if err = errors.Join(fill(file, c), file.Close()); err != nil {
			_ = unix.Unlinkat(e.dir, e.name, 0)
		}
		return stripPath(err)
	}
	if !errors.Is(err, unix.EEXIST) {
		return err
	}

	// Opening it proves the right to write it, which a rename would not ask for.
	flags := unix.O_WRONLY | unix.O_NOFOLLOW
	if c.Append {
		flags |= unix.O_APPEND
	}
	old, stat, err := f.openFile(e.dir, e.name, flags)
	if err != nil {
		return err
	}
	defer old.Close()
	if c.Append {
		if err = fill(old, c); err != nil {
			_ = old.Truncate(stat.Size)
		}
		return stripPath(err)
	}
	return stripPath(f.replace(e, old, stat, c))
}

// replace gives the open file at e new contents: by rename if it can.
func (f *FS) replace(e entry, old *os.File, stat *unix.Stat_t, c Content) error {
	if stat.Nlink > 1 {
		return overwrite(old, c)
	}
	name := tempPrefix + strconv.FormatUint(rand.Uint64(), 36)
	temp, err := f.create(e.dir, name)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.EROFS) {
		return overwrite(old, c)
	}
	if err != nil {
		return err
	}
	defer temp.Close()
	// The temporary file is removed if it is still there.
	defer func() { _ = unix.Unlinkat(e.dir, name, 0) }()
	if temp.Chown(int(stat.Uid), int(stat.Gid)) != nil || unix.Fchmod(int(temp.Fd()), stat.Mode&0o7777) != nil {
		return overwrite(old, c)
	}
	if err := fill(temp, c); err != nil {
		return err
	}
	if err := confine.Rename(e.dir, name, e.dir, e.name); !errors.Is(err, unix.EBUSY) {
		return err
	}
	// The file is a mount point, so it is overwritten in place.
	c.Data = io.NewSectionReader(temp, 0, 1<<63-1)
	return overwrite(old, c)
}

func overwrite(file *os.File, c Content) error {
	if err := file.Truncate(0); err != nil {
		return err
	}
	return fill(file, c)
}

func fill(file *os.File, c Content) error {
	// The wrapper keeps io.Copy from trying sendfile, which is of no use here.
	if _, err := io.Copy(struct{ io.Writer }{file}, c.Data); err != nil {
		return err
	}
	fd := int(file.Fd())
	if c.Mode != 0 {
		if err := unix.Fchmod(fd, c.Mode); err != nil {
			return err
		}
	}
	if !c.ModTime.IsZero() {
		at := unix.NsecToTimespec(c.ModTime.UnixNano())
		// Only a file's owner may set its times.
		_ = unix.UtimesNano(fdPath(fd), []unix.Timespec{at, at})
	}
	return nil
}

func (f *FS) create(dir int, name string) (*os.File, error) {
	fd, err := f.open(dir, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o644)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// destination locates the file that writing to name would change: it makes the
// missing parents and follows links.
func (f *FS) destination(name string) (entry, error) {
	if name == "/" {
		return entry{}, unix.EISDIR
	}
	e, err := f.locateNew(name)
	for hops := 0; err == nil; hops++ {
		target, notLink := e.readLink()
		if notLink != nil {
			return e, nil
		}
		from := e
		dir, base := path.Split(target)
		e.name = cmp.Or(base, ".")
		err = unix.ELOOP
		if hops < 40 {
			e.dir, err = f.open(from.dir, cmp.Or(dir, "."), unix.O_PATH|unix.O_DIRECTORY, 0)
		}
		from.close()
	}
	return entry{}, err
}

// locateNew is locate that makes the missing parents.
func (f *FS) locateNew(name string) (entry, error) {
	e, err := f.locate(name)
	if !errors.Is(err, unix.ENOENT) {
		return e, err
	}
	if _, err := f.Mkdir(path.Dir(name)); err != nil {
		return entry{}, err
	}
	return f.locate(name)
}

// fdPath names a descriptor, for the calls that take only paths.
func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
