package state

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/maphash"
	"io"
	"io/fs"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

const (
	bufferSize = 256 << 10
	// maxEntries is as many files as a guest keeps track of.
	maxEntries = 4 << 20
)

// copyLayer copies a guest's layer of at most limit bytes to w, checks it on the way,
// and returns its digest and size.
func copyLayer(w io.Writer, r io.Reader, limit int64) (control.Layer, error) {
	digester := &digestWriter{w: w, hash: sha256.New(), limit: limit}
	source := &errorRecorder{r: io.TeeReader(r, digester)}
	err := inspect(source)
	if source.err != nil {
		return control.Layer{}, source.err
	}
	if err != nil {
		return control.Layer{}, fault.Protocol.Errorf("received a malformed layer: %s", safetext.Printable(err.Error()))
	}
	return control.Layer{Digest: digestOf(digester.hash), Size: digester.size}, nil
}

// inspect reads a layer to its end, and checks that nothing in it can be reached
// through a link. Each entry must be in a directory that the layer has just named,
// nothing may replace a directory or a link, and a hard link must name an earlier entry.
func inspect(r io.Reader) error {
	archive := tar.NewReader(r)
	buf := make([]byte, bufferSize)
	checker := entryChecker{types: make(map[uint64]byte), seed: maphash.MakeSeed()}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := checker.check(header); err != nil {
			return err
		}
		// The wrapper hides ReadFrom, which would use a small buffer of its own.
		if _, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, archive, buf); err != nil {
			return err
		}
	}
	if n, _ := io.ReadFull(r, buf[:1]); n > 0 {
		return errors.New("it goes on after its end")
	}
	return nil
}

// An entryChecker applies inspect's rules to a layer's entries, in order.
type entryChecker struct {
	// dir is the directory of the last entry, with a final slash unless it is the root.
	dir string
	// types holds the type of each entry by the hash of its name, since names can be long.
	types map[uint64]byte
	seed  maphash.Seed
}

func (c *entryChecker) check(header *tar.Header) error {
	if len(c.types) == maxEntries {
		return fmt.Errorf("it has over %d entries", maxEntries)
	}
	name := strings.TrimSuffix(header.Name, "/")
	parent := name[:strings.LastIndexByte(name, '/')+1]
	key := maphash.String(c.seed, name)

	// A whiteout and a real file may share a name, so a regular file may be replaced.
	replacesOther := c.types[key] != 0 && c.types[key] != tar.TypeReg
	linksToUnknown := header.Typeflag == tar.TypeLink && c.types[maphash.String(c.seed, header.Linkname)] == 0
	if !isRelative(name) || !strings.HasPrefix(c.dir, parent) || replacesOther || linksToUnknown {
		return fmt.Errorf("%.200q is out of place", header.Name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		c.dir = name + "/"
	case tar.TypeReg, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo:
		c.dir = parent
	default:
		return fmt.Errorf("%.200q is of type %q", header.Name, header.Typeflag)
	}
	c.types[key] = header.Typeflag

	// A sparse file could unpack to any size.
	if header.PAXRecords["GNU.sparse.major"] != "" || header.PAXRecords["GNU.sparse.map"] != "" {
		return fmt.Errorf("%.200q is sparse", header.Name)
	}
	return nil
}

// isRelative is fs.ValidPath for names that need not be UTF-8.
func isRelative(name string) bool { return name != "." && fs.ValidPath(strings.ToValidUTF8(name, "?")) }

// A digestWriter hashes and counts what passes through it, up to a limit.
type digestWriter struct {
	w     io.Writer
	hash  hash.Hash
	size  int64
	limit int64
}

func (d *digestWriter) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	if d.size > d.limit {
		return 0, &fault.Error{
			Class: fault.Limit,
			Reason: fmt.Sprintf("the changes are over %d MiB, which is more than the sandbox's disk limit",
				d.limit>>20),
			Hint: "remove large or sparse files",
		}
	}
	d.hash.Write(p)
	return d.w.Write(p)
}

// An errorRecorder tells a failure to read from something wrong with what was read.
type errorRecorder struct {
	r   io.Reader
	err error
}

func (e *errorRecorder) Read(p []byte) (int, error) {
	n, err := e.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		e.err = err
	}
	return n, err
}

func digestOf(h hash.Hash) string { return "sha256:" + hex.EncodeToString(h.Sum(nil)) }
