package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// An importer writes the commands by which `git fast-import` makes a tree.
type importer struct {
	*bufio.Writer
	store *store
}

// build returns the tree that fill describes.
func (s *store) build(ctx context.Context, fill func(importer) error) (*Tree, error) {
	const ref = "refs/heads/import"
	r, w := io.Pipe()
	filled := make(chan error, 1)
	go func() {
		in := importer{bufio.NewWriter(w), s}
		fmt.Fprintf(in, "reset %s\ncommit %[1]s\ncommitter - <-> 0 +0000\ndata 0\n", ref)
		err := fill(in)
		if err == nil {
			err = in.Flush()
		}
		filled <- errors.Join(err, w.Close())
	}()
	_, err := s.run(ctx, r, "fast-import", "--quiet", "--force", "--depth=0")
	_ = r.Close()
	if fillErr := <-filled; fillErr != nil && !errors.Is(fillErr, io.ErrClosedPipe) && ctx.Err() == nil {
		return nil, fillErr
	}
	if err != nil {
		return nil, err
	}
	id, err := s.word(ctx, "rev-parse", ref+"^{tree}")
	if err != nil {
		return nil, err
	}
	return s.tree(ctx, id)
}

// valid reports whether git would check out a path.
func valid(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." || strings.EqualFold(part, ".git") {
			return false
		}
	}
	return true
}

// quote writes a path as git reads it.
func quote(name string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(name) + `"`
}

func (in importer) known(name string, e entry) {
	fmt.Fprintf(in, "M %s %s %s\n", e.mode, e.id, quote(name))
}

func (in importer) file(name, mode string, size int64, content io.Reader) error {
	fmt.Fprintf(in, "M %s inline %s\ndata %d\n", mode, quote(name), size)
	if _, err := io.CopyN(in, content, size); err != nil {
		return fmt.Errorf("copy %s: %w", name, err)
	}
	return in.WriteByte('\n')
}

// commit adds, beneath prefix, a commit of the repository at top.
func (in importer) commit(ctx context.Context, top, id, prefix string) error {
	entries, err := theirs(top).list(ctx, id)
	if err != nil {
		return err
	}
	return in.entries(ctx, top, entries, prefix)
}

func (in importer) entries(ctx context.Context, top string, entries map[string]entry, prefix string) error {
	blobs, err := theirs(top).objects(ctx)
	if err != nil {
		return err
	}
	defer blobs.close()
	for name, e := range entries {
		full, sub := path.Join(prefix, name), filepath.Join(top, name)
		switch {
		case !valid(name):
			err = fmt.Errorf("the repository has the path %q, which git would not check out", name)
		case e.mode == modeSubmodule && hasCommit(ctx, sub, e.id):
			err = in.commit(ctx, sub, e.id, full)
		case e.mode == modeSubmodule || in.store.has[e.id]:
			in.known(full, e)
		default:
			err = blobs.read(e.id, func(size int64, r io.Reader) error { return in.file(full, e.mode, size, r) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isWorkTree(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

func hasCommit(ctx context.Context, top, id string) bool {
	if !isWorkTree(top) {
		return false
	}
	_, err := theirs(top).commit(ctx, id)
	return err == nil
}

// workTree adds, beneath prefix, the files at top that git tracks or does not
// ignore. It reads them itself, since git would run the repository's filters.
func (in importer) workTree(ctx context.Context, top, prefix string) error {
	out, err := theirs(top).run(ctx, nil, "ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()

	notOnDisk := make(map[string]entry)
	for _, record := range records(out) {
		var staged entry
		tag, name, _ := strings.Cut(record, " ")
		if tag != "?" {
			var about string
			about, name, _ = strings.Cut(name, "\t")
			_, _ = fmt.Sscan(about, &staged.mode, &staged.id) // git's own format
		}
		if name = strings.TrimSuffix(name, "/"); !valid(name) {
			continue
		}
		info, err := root.Lstat(name)
		switch full := path.Join(prefix, name); {
		case err != nil && tag == "S": // outside a sparse checkout
			notOnDisk[name], err = staged, nil
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), underLink(root, name):
			err = nil // deleted
		case err != nil:
		case info.IsDir() && isWorkTree(filepath.Join(top, name)):
			err = in.workTree(ctx, filepath.Join(top, name), full)
		case info.IsDir() && staged.mode == modeSubmodule:
			notOnDisk[name] = staged
		case info.Mode().Type() == fs.ModeSymlink:
			var target string
			if target, err = root.Readlink(name); err == nil {
				err = in.file(full, modeLink, int64(len(target)), strings.NewReader(filepath.ToSlash(target)))
			}
		case info.Mode().IsRegular():
			mode := modeOf(info.Mode())
			if runtime.GOOS == "windows" && staged.mode != "" { // which keeps no modes
				mode = staged.mode
			}
			var f *os.File
			if f, err = root.Open(name); err == nil {
				err = errors.Join(in.file(full, mode, info.Size(), f), f.Close())
			}
		}
		if err != nil {
			return err
		}
	}
	return in.entries(ctx, top, notOnDisk, prefix)
}

// underLink reports whether a link has replaced a folder on the way to name.
func underLink(root *os.Root, name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := root.Lstat(dir); err == nil && info.Mode().Type() == fs.ModeSymlink {
			return true
		}
	}
	return false
}

func modeOf(mode fs.FileMode) string {
	switch {
	case mode.Type() == fs.ModeSymlink:
		return modeLink
	case mode&0o100 != 0:
		return modeProgram
	}
	return modeFile
}
