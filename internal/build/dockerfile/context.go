package dockerfile

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/textfile"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	defaultName = "Dockerfile"
	ignoreName  = ".dockerignore"
)

// A buildContext is the folder whose files a Dockerfile may copy. No link leads out of it.
type buildContext struct {
	root    *os.Root
	ignored *patternmatcher.PatternMatcher
}

func openContext(request Request) (*buildContext, error) {
	root, err := os.OpenRoot(cmp.Or(request.Dir, "."))
	if err != nil {
		return nil, fault.NotFound.Errorf("the folder to build: %w", err)
	}
	c := &buildContext{root: root}
	// The rules that are named after the Dockerfile take the place of the folder's.
	rules, err := c.readBeside(request, ignoreName)
	if errors.Is(err, fs.ErrNotExist) {
		rules, err = readText(root.Open(ignoreName))
	}
	var patterns []string
	if err == nil {
		patterns, err = ignorefile.ReadAll(strings.NewReader(rules))
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		c.ignored, err = patternmatcher.New(patterns)
	}
	if err != nil {
		return nil, errors.Join(fault.Invalid.Errorf("%s: %w", ignoreName, err), root.Close())
	}
	return c, nil
}

func (c *buildContext) dockerfile(request Request) (string, error) {
	if request.Text != "" {
		return request.Text, nil
	}
	text, err := c.readBeside(request, "")
	if errors.Is(err, fs.ErrNotExist) {
		return "", fault.NotFound.Errorf("there is no %s", cmp.Or(request.File, defaultName+" in "+c.root.Name()))
	}
	return text, err
}

// readBeside reads the file whose name is the Dockerfile's and a suffix.
func (c *buildContext) readBeside(request Request, suffix string) (string, error) {
	if request.File != "" {
		return readText(os.Open(request.File + suffix))
	}
	return readText(c.root.Open(defaultName + suffix))
}

// readText takes the result of an Open.
func readText(file *os.File, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxSize+1))
	if len(text) > maxSize {
		return "", fault.Limit.Errorf("%s is over %d MiB: move its data to other files", file.Name(), maxSize>>20)
	}
	return string(text), err
}

// find returns the files that patterns name, and reads them to work out their key.
func (c *buildContext) find(ctx context.Context, patterns []string) (*source, error) {
	names, err := matchAll(c.root.FS(), patterns, func(name string) bool { return c.has(ctx, name) })
	if err != nil {
		return nil, fmt.Errorf("%w in the folder that is being built, or %s leaves it out", err, ignoreName)
	}
	key, err := c.hash(ctx, names)
	use := func(ctx context.Context, with func([]steps.Tree) error) error {
		var trees []steps.Tree
		for _, name := range names {
			walk := func(visit steps.Visit) error { return c.walk(ctx, name, visit) }
			trees = append(trees, steps.Tree{Name: path.Base(name), Walk: walk})
		}
		if err := with(trees); err != nil {
			return err
		}
		// Otherwise the result would be cached for contents that did not make it.
		if now, err := c.hash(ctx, names); err != nil || now != key {
			return cmp.Or(err, fault.Unavailable.Errorf("its files changed while they were being read: try again"))
		}
		return nil
	}
	return &source{key: key, use: use}, err
}

// has reports whether the ignore rules leave anything of a file or a folder.
func (c *buildContext) has(ctx context.Context, name string) bool {
	errFound := errors.New("found")
	// Any other error shows when the files are read.
	return c.walk(ctx, name, func(*tar.Header, io.Reader) error { return errFound }) != nil
}

// hash covers all of some files but their times.
func (c *buildContext) hash(ctx context.Context, names []string) (string, error) {
	hash := sha256.New()
	buffer := make([]byte, 64<<10)
	for _, name := range names {
		err := c.walk(ctx, name, func(h *tar.Header, content io.Reader) (err error) {
			fmt.Fprintf(hash, "%q %q %q %c %o %d\n", name, h.Name, h.Linkname, h.Typeflag, h.Mode, h.Size)
			if h.Size > 0 {
				_, err = io.CopyBuffer(hash, io.LimitReader(content, h.Size), buffer)
			}
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// walk visits what is not ignored of a file or a folder. It follows name if that is a link.
func (c *buildContext) walk(ctx context.Context, name string, visit steps.Visit) error {
	info, err := c.root.Stat(name)
	if err != nil {
		return err
	}
	return c.walkFrom(ctx, name, ".", info, visit)
}

// walkFrom visits the file at name as the entry with another.
func (c *buildContext) walkFrom(ctx context.Context, name, entry string, info fs.FileInfo, visit steps.Visit) error {
	isIgnored, err := c.ignored.MatchesOrParentMatches(name)
	isIgnored = isIgnored && name != "."
	// An exception may bring back something in a folder that is ignored.
	mayHoldException := info.IsDir() && c.ignored.Exclusions()
	if err := cmp.Or(context.Cause(ctx), err); err != nil || isIgnored && !mayHoldException {
		return err
	}
	header := &tar.Header{Name: entry, Mode: int64(wire.UnixMode(info.Mode())), ModTime: info.ModTime()}
	if runtime.GOOS == "windows" {
		header.Mode = 0o755 // Windows does not say what is a program.
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return c.walkFolder(ctx, name, header, isIgnored, visit)
	case fs.ModeSymlink:
		target, err := c.root.Readlink(name)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(target)
		return visit(header, nil)
	case 0:
		file, err := c.root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		return visit(header, file)
	}
	return nil
}

// walkFolder visits a folder and what is in it. One that is ignored is visited only if
// something in it is.
func (c *buildContext) walkFolder(
	ctx context.Context, name string, header *tar.Header, isIgnored bool, visit steps.Visit,
) error {
	visitSelf := sync.OnceValue(func() error { return visit(header, nil) })
	visitChild := func(child *tar.Header, content io.Reader) error {
		if err := visitSelf(); err != nil {
			return err
		}
		return visit(child, content)
	}
	if !isIgnored {
		if err := visitSelf(); err != nil {
			return err
		}
	}
	folder, err := c.root.Open(name)
	var children []fs.FileInfo
	if err == nil {
		children, err = folder.Readdir(-1)
		_ = folder.Close() // It was only read.
	}
	if err != nil && !isIgnored {
		return err
	}
	slices.SortFunc(children, func(a, b fs.FileInfo) int { return cmp.Compare(a.Name(), b.Name()) })
	for _, child := range children {
		err := c.walkFrom(ctx, path.Join(name, child.Name()), path.Join(header.Name, child.Name()), child, visitChild)
		if err != nil {
			return err
		}
	}
	return nil
}
