package files

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Pack writes a file or a tree to w as a tar archive whose root is named ".". It
// follows name if that is a link, and no other. Any special file shows as a FIFO.
func (f *FS) Pack(ctx context.Context, w io.Writer, name string) error {
	name = f.abs(name)
	if err := f.withPath(name, func(int) error { return nil }); err != nil {
		return err
	}
	root, err := f.folder(name)
	if errors.Is(err, unix.ENOTDIR) {
		root, err = f.destination(name)
	}
	if err != nil {
		return err
	}
	defer root.close()

	archive := tar.NewWriter(w)
	err = f.archive(ctx, root, func(header *tar.Header, data io.Reader) error {
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if data == nil {
			return nil
		}
		_, err := io.CopyN(archive, data, header.Size)
		if errors.Is(err, io.EOF) {
			return errors.New("the file shrank while it was being copied")
		}
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// archive passes each entry of the tree at root to add, with its data if it has any.
func (f *FS) archive(ctx context.Context, root entry, add func(*tar.Header, io.Reader) error) error {
	visit := func(e entry, rel string, info wire.FileInfo) error {
		header := &tar.Header{
			Name:    rel,
			Mode:    int64(wire.UnixMode(info.Mode)),
			Uid:     info.UID,
			Gid:     info.GID,
			ModTime: time.Unix(0, info.ModTime),
			Format:  tar.FormatPAX,
		}
		switch info.Mode.Type() {
		case fs.ModeDir:
			header.Typeflag = tar.TypeDir
		case fs.ModeSymlink:
			header.Typeflag, header.Linkname = tar.TypeSymlink, string(info.Link)
		case 0:
			file, stat, err := f.openFile(e.dir, e.name, unix.O_RDONLY|unix.O_NOFOLLOW)
			if err != nil {
				return fmt.Errorf("%s: %w", e.path, err)
			}
			defer file.Close()
			header.Typeflag, header.Size = tar.TypeReg, stat.Size
			return add(header, file)
		default:
			header.Typeflag = tar.TypeFifo
		}
		return add(header, nil)
	}
	info, err := root.describe()
	if err == nil {
		err = visit(root, ".", info)
	}
	if err != nil || !info.Mode.IsDir() {
		return err
	}
	return walker{fs: f, visit: visit}.walk(ctx, root, "", 0)
}

// Unpack unpacks the tar archive in r at the request's path. In a batch, each entry's
// name is a path of its own, and its time is ignored.
func (f *FS) Unpack(r io.Reader, req wire.UnpackRequest) error {
	u := unpacker{fs: f, root: f.abs(string(req.Path))}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return u.finish()
		case errors.Is(err, tar.ErrHeader), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.Join(fault.Invalid.Errorf("the archive is not an uncompressed tar, "+
				"or is cut short"), u.finish())
		case err != nil:
			return errors.Join(err, u.finish())
		case req.Preserve:
			err = u.addPreserving(header, archive)
		case req.Batch:
			err = f.Write(header.Name, Content{Data: archive, Mode: uint32(header.Mode)})
		default:
			err = u.add(header, archive)
		}
		if err != nil && header.Name != "." {
			err = fmt.Errorf("%s: %w", header.Name, err)
		}
		if err != nil {
			return errors.Join(err, u.finish())
		}
	}
}

// An unpacker makes a tree from its entries.
type unpacker struct {
	fs   *FS
	root string
	made []*tar.Header // the folders, whose modes wait until they are filled
}

func (u *unpacker) add(header *tar.Header, data io.Reader) error {
	name := path.Join(u.root, header.Name)
	switch header.Typeflag {
	case tar.TypeDir:
		made, err := u.fs.Mkdir(name)
		if made {
			u.made = append(u.made, header)
		}
		return err
	case tar.TypeSymlink:
		e, err := u.fs.locateNew(name)
		if err != nil {
			return err
		}
		defer e.close()
		if err := unix.Unlinkat(e.dir, e.name, 0); err != nil && err != unix.ENOENT {
			return err
		}
		return unix.Symlinkat(header.Linkname, e.dir, e.name)
	case tar.TypeXGlobalHeader:
		return nil
	case tar.TypeLink, tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return fault.Unsupported.Errorf("an archive may hold only folders, files and symbolic links")
	}
	if err := u.fs.Write(name, Content{Data: data, Mode: uint32(header.Mode), ModTime: header.ModTime}); err != nil {
		return err
	}
	if header.Mode != 0 {
		return nil
	}
	return u.fs.Chmod(name, 0)
}

// addPreserving is add, as `tar -xp` would do it for root.
func (u *unpacker) addPreserving(header *tar.Header, data io.Reader) error {
	name := path.Join(u.root, header.Name)
	if header.Typeflag == tar.TypeDir {
		if _, err := u.fs.Mkdir(name); err != nil {
			return err
		}
		u.made = append(u.made, header)
		return ignoreUnmapped(u.fs.Chown(name, uint32(header.Uid), uint32(header.Gid)))
	}
	e, err := u.fs.locateNew(name)
	if err != nil {
		return err
	}
	defer e.close()
	// A link is replaced, and not written through. What cannot be removed is overwritten.
	_ = unix.Unlinkat(e.dir, e.name, 0)
	if header.Typeflag == tar.TypeLink {
		return u.link(path.Join(u.root, header.Linkname), e)
	}
	if err := u.add(header, data); err != nil {
		return err
	}
	err = ignoreUnmapped(unix.Fchownat(e.dir, e.name, header.Uid, header.Gid, unix.AT_SYMLINK_NOFOLLOW))
	if err != nil || header.Typeflag == tar.TypeSymlink {
		return err
	}
	return u.fs.Chmod(name, uint32(header.Mode)) // A change of owner clears the setuid bit.
}

func (u *unpacker) link(source string, to entry) error {
	from, err := u.fs.locateNew(source)
	if err != nil {
		return err
	}
	defer from.close()
	return unix.Linkat(from.dir, from.name, to.dir, to.name, 0)
}

// ignoreUnmapped drops the error of a change of owner in a sandbox that has only a root.
func ignoreUnmapped(err error) error {
	if errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}

func (u *unpacker) finish() error {
	for _, header := range slices.Backward(u.made) {
		at := unix.NsecToTimespec(header.ModTime.UnixNano())
		err := u.fs.withPath(path.Join(u.root, header.Name), func(fd int) error {
			return errors.Join(
				unix.UtimesNano(fdPath(fd), []unix.Timespec{at, at}),
				unix.Chmod(fdPath(fd), uint32(header.Mode)),
			)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
