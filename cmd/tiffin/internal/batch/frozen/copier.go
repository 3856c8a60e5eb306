package frozen

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// A filter reports whether to copy an entry. The name has slashes, and begins at the source.
type filter func(name string, isDir bool) (bool, error)

// A copier copies files into one folder, and hashes their names, modes and contents. Times
// and folders count for nothing: a fresh clone is the same input, and so is a folder in
// which the results have since been given a folder of their own.
type copier struct {
	opts   Options
	dir    string
	hash   hash.Hash
	buffer []byte
	// files are the names of the files and links that were copied.
	files []string
}

func (s *Store) newCopier() (*copier, error) {
	dir, err := s.newFolder()
	if err != nil {
		return nil, err
	}
	return &copier{opts: s.opts, dir: dir, hash: sha256.New(), buffer: make([]byte, 128<<10)}, nil
}

func (c *copier) sum() string { return fmt.Sprintf("%x", c.hash.Sum(nil)) }

// add copies a file or a folder to a name. It follows source if that is a link, and no
// other. wanted may be nil.
func (c *copier) add(ctx context.Context, source, name string, wanted filter) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(filepath.Join(c.dir, name)), 0o755); err != nil {
		return err
	}
	return filepath.WalkDir(source, func(from string, entry fs.DirEntry, err error) error {
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return err
		}
		inner, _ := filepath.Rel(source, from) // The walk stays beneath the source.
		inner = filepath.ToSlash(inner)
		info, err := c.admit(entry, inner, wanted)
		switch {
		case err != nil:
			return err
		case info != nil:
			return c.addEntry(from, path.Join(name, inner), info)
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
}

// admit describes an entry that is to be copied, and returns nil for any other.
func (c *copier) admit(entry fs.DirEntry, name string, wanted filter) (fs.FileInfo, error) {
	if name == "." {
		return entry.Info()
	}
	if wanted != nil {
		if isWanted, err := wanted(name, entry.IsDir()); !isWanted {
			return nil, err
		}
	}
	info, err := entry.Info()
	if err != nil || isAmong(c.opts.Omitted, info) {
		return nil, err
	}
	return info, nil
}

func (c *copier) addEntry(from, name string, info fs.FileInfo) error {
	to, mode := filepath.Join(c.dir, name), info.Mode()
	switch {
	case mode.IsDir():
		// Without its owner's rights, the copy could be neither filled nor removed.
		return errors.Join(os.MkdirAll(to, 0o700), os.Chmod(to, mode.Perm()|0o700))
	case mode.IsRegular():
		c.files = append(c.files, name)
		return c.addFile(from, name, info)
	case mode&fs.ModeSymlink != 0:
		c.files = append(c.files, name)
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		fmt.Fprintf(c.hash, "link %q %q\n", name, target)
		return os.Symlink(target, to)
	}
	c.opts.OnSpecial(from)
	return nil
}

func (c *copier) addFile(from, name string, info fs.FileInfo) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	to := filepath.Join(c.dir, name)
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	contents := sha256.New()
	// The limit ends the copy of a file that is still growing.
	_, err = io.CopyBuffer(io.MultiWriter(target, contents), io.LimitReader(source, info.Size()), c.buffer)
	if err := errors.Join(err, target.Chmod(info.Mode().Perm()|0o400), target.Close()); err != nil {
		return err
	}
	if !isAmong(c.opts.Unhashed, info) {
		fmt.Fprintf(c.hash, "file %q %o %x\n", name, info.Mode().Perm(), contents.Sum(nil))
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

func isAmong(files []fs.FileInfo, info fs.FileInfo) bool {
	return slices.ContainsFunc(files, func(file fs.FileInfo) bool { return os.SameFile(file, info) })
}
