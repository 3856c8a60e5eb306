package tree

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

const (
	maxEntries = 2_000_000
	maxName    = 4096
)

// Unpack makes dst a copy of what r holds, and writes at most maxBytes. It takes
// an entry only inside a folder that the stream itself made or merged into just
// before, so no link, old or new, is ever written through. skip may be nil.
func Unpack(r io.Reader, dst string, skip func(string) bool, maxBytes int64) (Summary, error) {
	u := unpacker{archive: tar.NewReader(r), skip: skip, room: maxBytes}
	err := u.unpack(dst)
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fault.Protocol.Errorf("the archive is damaged: %w", err)
	}
	if err != nil {
		return u.Summary, printableError{err}
	}
	return u.Summary, nil
}

// A printableError is safe to print, though the host's system calls repeat the
// archive's names in their errors.
type printableError struct{ error }

func (e printableError) Error() string { return safetext.Printable(e.error.Error()) }
func (e printableError) Unwrap() error { return e.error }

type unpacker struct {
	Summary
	archive *tar.Reader
	root    *os.Root
	skip    func(string) bool
	room    int64 // bytes that may still be written
}

func (u *unpacker) unpack(dst string) error {
	first, err := u.archive.Next()
	if errors.Is(err, io.EOF) || err == nil && first.Name != "." {
		err = fault.Protocol.Errorf("the archive does not start with its root")
	}
	if err != nil {
		return err
	}

	dir, name := dst, "."
	if first.Typeflag != tar.TypeDir {
		dir, name = filepath.Dir(dst), filepath.Base(dst)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if u.root, err = os.OpenRoot(dir); err != nil {
		return err
	}
	defer u.root.Close()

	switch first.Typeflag {
	case tar.TypeDir:
		return u.tree()
	case tar.TypeReg:
		return u.file(name, first)
	}
	return fault.Invalid.Errorf("it is not a regular file or a folder")
}

// tree unpacks the entries beneath the root, which come depth first.
func (u *unpacker) tree() error {
	current, skipped := ".", ""
	for range maxEntries {
		header, err := u.archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		name := strings.TrimSuffix(header.Name, "/")
		if skipped != "" && within(name, skipped) {
			continue
		}
		if !local(name) || !within(current, path.Dir(name)) {
			return fault.Protocol.Errorf("the archive has an entry out of place: %.200q", name)
		}
		current = path.Dir(name)
		switch {
		case u.skip != nil && u.skip(name):
			skipped = name
		case header.Typeflag == tar.TypeDir:
			current, err = name, u.folder(name, header)
		case header.Typeflag == tar.TypeReg:
			err = u.file(name, header)
		case header.Typeflag == tar.TypeSymlink && u.staysInside(name, header.Linkname):
			u.Files++
			err = u.replace(name, func(tmp string) error { return u.root.Symlink(header.Linkname, tmp) })
		default:
			u.refuse(name)
		}
		if err != nil {
			return err
		}
	}
	return fault.Limit.Errorf("there are more than %d entries", maxEntries)
}

func (u *unpacker) folder(name string, header *tar.Header) error {
	err := u.root.Mkdir(name, permissions(header)|0o700)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if info, err := u.root.Lstat(name); err != nil || !info.IsDir() {
		return fault.NotDir.Errorf("%q is a folder in the sandbox and something else on the host", name)
	}
	return nil
}

func (u *unpacker) file(name string, header *tar.Header) error {
	u.room -= header.Size
	if u.room < 0 {
		return fault.InField("CopyOptions.MaxBytes", fault.Limit.Errorf("%q takes the copy past its limit", name))
	}
	return u.replace(name, func(tmp string) error {
		file, err := u.root.OpenFile(tmp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions(header))
		if err != nil {
			return err
		}
		_, err = io.Copy(file, u.archive)
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
		u.Files++
		u.Bytes += header.Size
		_ = u.root.Chtimes(tmp, header.ModTime, header.ModTime) // not every time fits every file system
		return nil
	})
}

// replace has create make a file beside name, and then renames it, so that a
// failed copy leaves the old file whole.
func (u *unpacker) replace(name string, create func(tmp string) error) error {
	tmp := path.Join(path.Dir(name), ".tiffin-"+rand.Text())
	err := create(tmp)
	if err == nil {
		err = u.root.Rename(tmp, name)
	}
	if err != nil {
		_ = u.root.Remove(tmp)
	}
	return err
}

// staysInside reports whether a link at name leads somewhere beneath the root.
// It allows ".." only at the start of target: after another link, it could climb
// from anywhere.
func (u *unpacker) staysInside(name, target string) bool {
	rest := target
	for strings.HasPrefix(rest, "../") || strings.HasPrefix(rest, "./") {
		_, rest, _ = strings.Cut(rest, "/")
	}
	rest = strings.TrimSuffix(rest, "/")
	if rest != "" && rest != "." && rest != ".." && !local(rest) {
		return false
	}
	resolved := path.Join(path.Dir(name), target)
	if target == "" || path.IsAbs(target) || !filepath.IsLocal(resolved) {
		return false
	}
	// The host may have had a link of its own that leads out.
	_, err := u.root.Stat(resolved)
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

// local reports whether name is a clean relative path that means the same on
// the host's system.
func local(name string) bool {
	return name != "." && len(name) <= maxName && path.Clean(name) == name && filepath.IsLocal(name) &&
		filepath.ToSlash(name) == name
}

// within reports whether name is dir or beneath it.
func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

func permissions(header *tar.Header) fs.FileMode { return fs.FileMode(header.Mode & 0o755) }
