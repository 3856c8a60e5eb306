// Package tree turns the host's files into a tar stream, and a hostile tar stream
// into the host's files. The entry named "." is the root of the copy, and may be
// a file.
package tree

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

const maxRefused = 1000

// Summary is what a copy did.
type Summary struct {
	Files   int
	Bytes   int64
	Refused []string
}

func (s *Summary) refuse(name string) {
	if len(s.Refused) < maxRefused {
		s.Refused = append(s.Refused, name)
	}
}

// Pack writes the file or folder at root to w. It follows root if that is a
// link, and no other. skip may be nil.
func Pack(w io.Writer, root string, skip func(string) bool) (Summary, error) {
	p := packer{archive: tar.NewWriter(w), hash: io.Discard}
	if err := p.addTree(root, ".", skip); err != nil {
		return p.Summary, err
	}
	return p.Summary, p.archive.Close()
}

type packer struct {
	Summary
	archive *tar.Writer
	hash    io.Writer // is given all but the times
}

// addTree adds the file or folder at root, under a name.
func (p *packer) addTree(root, rootName string, skip func(string) bool) error {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(root, path)
		if err != nil {
			return err
		}
		switch name = filepath.ToSlash(filepath.Join(rootName, name)); {
		case name == "." || skip == nil || !skip(name):
			return p.add(path, name, entry)
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
}

func (p *packer) writeHeader(header *tar.Header) error {
	fmt.Fprintf(p.hash, "%q %q %c %o %d\n", header.Name, header.Linkname, header.Typeflag, header.Mode, header.Size)
	return p.archive.WriteHeader(header)
}

func (p *packer) add(path, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	if runtime.GOOS == "windows" {
		header.Mode = 0o755 // Windows does not say what is a program
	}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return p.writeHeader(header)
	case info.Mode().IsRegular():
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		return p.addFile(path, header)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(target)
		p.Files++
		return p.writeHeader(header)
	}
	p.refuse(name)
	return nil
}

func (p *packer) addFile(path string, header *tar.Header) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := p.writeHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(io.MultiWriter(p.archive, p.hash), file, header.Size); err != nil {
		return &fs.PathError{Op: "copy", Path: path, Err: err}
	}
	p.Files++
	p.Bytes += header.Size
	return nil
}
