package steps

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A Visit is given each entry of a tree, with a file's contents.
type Visit func(header *tar.Header, content io.Reader) error

// A Tree is a file or a folder to copy.
type Tree struct {
	// Name is what a file is called, if it is copied into a folder.
	Name string
	// Walk visits the root, whose name is ".", and then what is in it.
	Walk func(Visit) error
}

// A Copy puts trees in a sandbox as a Dockerfile's COPY does: a folder gives its contents.
type Copy struct {
	Trees []Tree
	// Dest is absolute. It is a folder if it ends in a slash, or is one already.
	Dest string
	// Owner, if not empty, takes the place of the entries' owners; see FindOwner.
	Owner string
	// Mode, if not empty, takes the place of their modes. It is in octal.
	Mode string
}

// To does the copy.
func (c Copy) To(ctx context.Context, sb *core.Sandbox) error {
	owner, err := FindOwner(ctx, sb, c.Owner)
	if err != nil {
		return err
	}
	mode, err := strconv.ParseUint(cmp.Or(c.Mode, "0"), 8, 12)
	if err != nil {
		return fault.Unsupported.Errorf("the mode %.40q is not an octal number such as 755", c.Mode)
	}
	missing, err := MissingDirs(ctx, sb, c.Dest)
	if err != nil {
		return err
	}
	info, _ := sb.Files.Stat(ctx, c.Dest) // MissingDirs has reported any failure.
	isFolder := strings.HasSuffix(c.Dest, "/") || info.Mode.IsDir()
	if len(c.Trees) > 1 && !isFolder {
		return fault.Invalid.Errorf("several files cannot all become %s: end it with a slash", c.Dest)
	}

	reader, writer := io.Pipe()
	p := &copier{Copy: c, archive: tar.NewWriter(writer), owner: owner, mode: int64(mode), missing: missing}
	p.isFolder = isFolder
	written := make(chan error, 1)
	go func() {
		err := p.write()
		writer.CloseWithError(err)
		written <- err
	}()
	err = errors.Join(sb.Files.RestoreArchive(ctx, "/", reader), reader.Close())
	if writeErr := <-written; !errors.Is(writeErr, io.ErrClosedPipe) {
		return cmp.Or(writeErr, err)
	}
	return err
}

// MissingDirs returns the paths from the root to dir that do not exist, outermost first.
func MissingDirs(ctx context.Context, sb *core.Sandbox, dir string) ([]string, error) {
	var missing []string
	for dir = path.Clean(dir); dir != "/"; dir = path.Dir(dir) {
		_, err := sb.Files.Stat(ctx, dir)
		if !errors.Is(err, core.ErrNotFound) {
			return missing, err
		}
		missing = slices.Insert(missing, 0, dir)
	}
	return missing, nil
}

// Mkdir returns the step that makes a folder and those above it, for an owner.
func Mkdir(dir, owner string) Step {
	nothing := Tree{Walk: func(Visit) error { return nil }}
	folder := Copy{Trees: []Tree{nothing}, Dest: strings.TrimSuffix(dir, "/") + "/", Owner: owner}
	return Step{Inputs: []any{"mkdir", dir, owner}, Apply: folder.To}
}

// A copier writes a Copy as an archive to be unpacked at the root.
type copier struct {
	Copy
	archive  *tar.Writer
	owner    Owner
	mode     int64
	isFolder bool
	missing  []string // the folders that have yet to be made, the last of which is Dest
}

func (c *copier) write() error {
	if c.isFolder {
		if err := c.makeMissing(); err != nil {
			return err
		}
	}
	for _, tree := range c.Trees {
		add := func(header *tar.Header, content io.Reader) error { return c.add(tree, header, content) }
		if err := tree.Walk(add); err != nil {
			return err
		}
	}
	return c.archive.Close()
}

func (c *copier) makeMissing() error {
	for _, dir := range c.missing {
		header := &tar.Header{
			Typeflag: tar.TypeDir, Name: dir[1:], Mode: 0o755, Uid: c.owner.UID, Gid: c.owner.GID, ModTime: time.Now(),
		}
		if err := c.archive.WriteHeader(header); err != nil {
			return err
		}
	}
	c.missing = nil
	return nil
}

func (c *copier) add(tree Tree, from *tar.Header, content io.Reader) error {
	// An entry's name may be hostile, and cannot climb out of a path from the root.
	within := func(name string) string { return strings.TrimPrefix(path.Join(c.Dest, path.Join("/", name)), "/") }
	header := &tar.Header{
		Typeflag: from.Typeflag, Name: within(from.Name), Linkname: from.Linkname, Mode: from.Mode & 0o7777,
		Uid: from.Uid, Gid: from.Gid, ModTime: from.ModTime, Format: tar.FormatPAX,
	}
	isRoot := path.Join("/", from.Name) == "/"
	switch {
	case isRoot && from.Typeflag == tar.TypeDir:
		return c.makeMissing()
	case isRoot && c.isFolder:
		header.Name = within(tree.Name)
	case isRoot && len(c.missing) > 0:
		c.missing = c.missing[:len(c.missing)-1] // The file itself becomes Dest.
	}
	if err := c.makeMissing(); err != nil {
		return err
	}

	switch from.Typeflag {
	case tar.TypeDir, tar.TypeSymlink:
	case tar.TypeLink:
		header.Linkname = within(from.Linkname)
	case tar.TypeReg, tar.TypeGNUSparse:
		header.Typeflag, header.Size = tar.TypeReg, from.Size
	default:
		return nil // A sandbox can have no devices, and a pipe holds nothing.
	}
	if c.Owner != "" {
		header.Uid, header.Gid = c.owner.UID, c.owner.GID
	}
	if c.Mode != "" {
		header.Mode = c.mode
	}
	if err := c.archive.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	_, err := io.CopyN(c.archive, content, header.Size)
	return err
}
