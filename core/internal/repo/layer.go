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

// Size returns how many files and folders the checkout has, and the bytes in them.
func (c *Checkout) Size() (files int, bytes int64) {
	for _, e := range c.entries {
		if e.info.Mode().IsRegular() {
			bytes += e.info.Size()
		}
	}
	return len(c.entries), bytes
}

// Fingerprint returns a name that changes whenever the checkout's layer would. It is empty
// if a change could go unseen, as it can in the moment after another.
func (c *Checkout) Fingerprint() string {
	hash := sha256.New()
	hash.Write(bootID()) // A layer from before a power cut may not be whole.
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

// WriteLayer writes the layer that puts the checkout at a site, as its user's.
func (c *Checkout) WriteLayer(ctx context.Context, w io.Writer, site wire.Site) error {
	top, err := os.Stat(c.Dir)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, 256<<10)
	archive := tar.NewWriter(buffered)
	prefix := ""
	for _, dir := range site.Dirs {
		prefix += string(dir.Name) + "/"
		header := &tar.Header{
			Typeflag: tar.TypeDir, Name: prefix, Mode: int64(dir.Mode), Uid: dir.UID, Gid: dir.GID,
			ModTime: top.ModTime(), Format: tar.FormatPAX,
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
	}
	buffer := make([]byte, 64<<10)
	for _, e := range c.entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		header := &tar.Header{
			Name: prefix + e.name, Mode: int64(e.info.Mode().Perm()), Uid: site.UID, Gid: site.GID,
			ModTime: e.info.ModTime(), Format: tar.FormatPAX,
		}
		if runtime.GOOS == "windows" {
			header.Mode = 0o755 // Windows does not say what is a program.
		}
		if strings.HasPrefix(e.info.Name(), wire.WhiteoutPrefix) {
			header.PAXRecords = map[string]string{wire.LiteralRecord: "1"}
		}
		if err := c.writeEntry(archive, e, header, buffer); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

func (c *Checkout) writeEntry(archive *tar.Writer, e entry, header *tar.Header, buffer []byte) error {
	name := filepath.Join(c.Dir, e.name)
	switch e.info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		target, err := os.Readlink(name)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(target)
		return archive.WriteHeader(header)
	}

	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	// The file may have been saved again since it was listed.
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	copied, err := io.CopyBuffer(archive, io.LimitReader(file, header.Size), buffer)
	if err == nil && copied < header.Size {
		return fmt.Errorf("%s shrank while it was being copied", name)
	}
	return err
}
