package repo

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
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
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// An entry is a folder, a file or a link of a checkout.
type entry struct {
	name string
	info fs.FileInfo
}

// sortEntries puts what can be copied in depth-first order. It leaves out all that is
// behind a link, which git lists if the link has replaced a folder.
func (c *Checkout) sortEntries() {
	keys := make([]string, 0, len(c.wanted))
	for name := range c.wanted {
		keys = append(keys, strings.ReplaceAll(name, "/", "\x00"))
	}
	slices.Sort(keys)
	folders := map[string]bool{".": true}
	for _, key := range keys {
		name := strings.ReplaceAll(key, "\x00", "/")
		info := c.wanted[name]
		if info == nil || !folders[path.Dir(name)] || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			continue
		}
		if info.IsDir() {
			folders[name] = true
		}
		c.entries = append(c.entries, entry{name, info})
	}
}

// Describe returns the checkout as whatever runs a sandbox takes it.
func (c *Checkout) Describe() *control.Checkout {
	described := &control.Checkout{
		Dir: c.Dir, Prefix: c.Repo.Prefix, SHA256: c.Repo.SHA256, Ignores: c.Repo.Ignores,
		Files: len(c.entries), HasHistory: c.history != nil, Fingerprint: c.fingerprint(), WriteLayer: c.writeLayer,
	}
	for _, e := range c.entries {
		if e.info.Mode().IsRegular() {
			described.Bytes += e.info.Size()
		}
	}
	return described
}

// fingerprint returns a name that changes whenever the checkout's layer would. It is empty
// if a change could go unseen, as it can in the moment after another.
func (c *Checkout) fingerprint() string {
	hash := sha256.New()
	hash.Write(bootID()) // A layer from before a power cut may not be whole.
	fmt.Fprintf(hash, "%q %q %t %q", c.branch, c.outerIgnores(), c.Repo.SHA256, fmt.Sprint(c.history))
	var line []byte
	for _, e := range c.entries {
		changedAt, inode := changeStamp(e.info)
		// The kernel's clock for files ticks slowly, and some file systems keep only seconds.
		tick := 20 * time.Millisecond
		if changedAt.Nanosecond() == 0 {
			tick = 2 * time.Second
		}
		if changedAt.IsZero() || changedAt.Add(tick).After(c.listedAt) {
			return ""
		}
		line = append(append(line[:0], e.name...), 0)
		for _, number := range []int64{changedAt.UnixNano(), e.info.ModTime().UnixNano(), e.info.Size(), inode} {
			line = binary.AppendVarint(line, number)
		}
		hash.Write(line)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// A layerWriter writes the layer of a checkout.
type layerWriter struct {
	checkout *Checkout
	site     wire.Site
	archive  *tar.Writer
	buffer   []byte
	// scratch is a temporary folder.
	scratch string
	// prefix leads from the root to the copy.
	prefix string
	// modTime is the latest of the checkout, so that the same files make the same layer.
	modTime time.Time
	err     error

	// These collect the only commit of a copy that has no history, and are otherwise nil.
	pack  *packWriter
	index []indexEntry
}

// writeLayer writes the layer that puts the checkout at a site, as its user's. It returns
// the commit that the copy's repository has checked out.
func (c *Checkout) writeLayer(ctx context.Context, w io.Writer, site wire.Site) (commit string, err error) {
	scratch, err := os.MkdirTemp("", "tiffin-repo-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	buffered := bufio.NewWriterSize(w, 256<<10)
	l := &layerWriter{
		checkout: c, site: site, archive: tar.NewWriter(buffered), buffer: make([]byte, 64<<10), scratch: scratch,
	}
	if c.history == nil {
		objects, err := os.Create(filepath.Join(scratch, "objects"))
		if err != nil {
			return "", err
		}
		defer objects.Close()
		l.pack = newPackWriter(objects, c.Repo.SHA256)
	}

	if err := l.writeSite(); err != nil {
		return "", err
	}
	for _, e := range c.entries {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		if err := l.writeEntry(e); err != nil {
			return "", err
		}
	}
	if commit, err = l.writeGitDir(ctx); err != nil {
		return "", err
	}
	return commit, errors.Join(l.archive.Close(), buffered.Flush())
}

// writeSite writes the folders that lead to the copy.
func (l *layerWriter) writeSite() error {
	top, err := os.Stat(l.checkout.Dir)
	if err != nil {
		return err
	}
	l.modTime = top.ModTime()
	for _, dir := range l.site.Dirs {
		l.prefix += string(dir.Name) + "/"
		header := &tar.Header{
			Typeflag: tar.TypeDir, Name: l.prefix, Mode: int64(dir.Mode), Uid: dir.UID, Gid: dir.GID,
			ModTime: top.ModTime(), Format: tar.FormatPAX,
		}
		if err := l.archive.WriteHeader(header); err != nil {
			return err
		}
	}
	return nil
}

func (l *layerWriter) header(name string, mode fs.FileMode, modTime time.Time) *tar.Header {
	return &tar.Header{
		Name: l.prefix + name, Mode: int64(mode), Uid: l.site.UID, Gid: l.site.GID,
		ModTime: modTime, Format: tar.FormatPAX,
	}
}

func (l *layerWriter) writeEntry(e entry) (err error) {
	mode := e.info.Mode()
	if runtime.GOOS == "windows" {
		mode = mode.Type() | 0o755 // Windows does not say what is a program.
	}
	header := l.header(e.name, mode.Perm(), e.info.ModTime())
	if strings.HasPrefix(e.info.Name(), wire.WhiteoutPrefix) {
		header.PAXRecords = map[string]string{wire.LiteralRecord: "1"}
	}
	if header.ModTime.After(l.modTime) {
		l.modTime = header.ModTime
	}

	var id []byte
	switch name := filepath.Join(l.checkout.Dir, e.name); mode.Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		return l.archive.WriteHeader(header)
	case fs.ModeSymlink:
		id, err = l.copyLink(name, header)
	default:
		id, err = l.copyFile(name, header)
	}
	if l.pack != nil && !isGitsOwn(e.name) {
		l.index = append(l.index, indexEntry{name: e.name, mode: modeOf(mode), id: id})
	}
	return err
}

// copyLink and copyFile write an entry. If there is a pack, they add to it and return the id.
func (l *layerWriter) copyLink(name string, header *tar.Header) (id []byte, err error) {
	target, err := os.Readlink(name)
	if err != nil {
		return nil, err
	}
	header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(target)
	if err := l.archive.WriteHeader(header); err != nil || l.pack == nil {
		return nil, err
	}
	return l.pack.addBytes(blobObject, []byte(header.Linkname))
}

func (l *layerWriter) copyFile(name string, header *tar.Header) (id []byte, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// The file may have been saved again since it was listed.
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := l.archive.WriteHeader(header); err != nil {
		return nil, err
	}
	copyTo := func(w io.Writer) error {
		copied, err := io.CopyBuffer(w, io.LimitReader(file, header.Size), l.buffer)
		if err == nil && copied < header.Size {
			return fmt.Errorf("%s shrank while it was being copied", name)
		}
		return err
	}
	if l.pack == nil {
		return nil, copyTo(l.archive)
	}
	return l.pack.add(blobObject, header.Size, func(blob io.Writer) error {
		return copyTo(io.MultiWriter(l.archive, blob))
	})
}
