package core

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/tree"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// CopyOptions adjust CopyIn and CopyOut.
type CopyOptions struct {
	// Skip, if not nil, leaves out each entry for which it is true, with all
	// beneath it. The path has slashes and is relative to the source.
	Skip func(path string) bool
	// MaxBytes bounds what CopyOut writes to the host. The default is 10 GiB.
	MaxBytes int64
}

// CopyResult is what a copy did.
type CopyResult struct {
	// Files counts regular files and links, and Bytes their contents.
	Files int
	Bytes int64
	// Refused lists, relative to the source, up to 1,000 entries that were left
	// out: sockets, pipes and devices, and for CopyOut links that lead out of the
	// destination.
	Refused []string
}

// CopyIn makes dst in the sandbox a copy of the host's file or folder src, with
// its permissions and times, owned by the sandbox's user. A folder is merged into
// an existing one. Links beneath src are copied as links.
func (f *Files) CopyIn(ctx context.Context, src, dst string, opts CopyOptions) (CopyResult, error) {
	if err := f.check("copy", dst); err != nil {
		return CopyResult{}, err
	}
	if _, err := os.Stat(src); errors.Is(err, fs.ErrNotExist) {
		return CopyResult{}, pathError("copy", src, ErrNotFound)
	}
	var summary tree.Summary
	archive := control.Upload{Send: func(w io.Writer) (err error) {
		summary, err = tree.Pack(w, src, opts.Skip)
		return err
	}}
	err := f.files.Unpack(ctx, wire.UnpackRequest{Target: f.target(dst)}, archive, src)
	return CopyResult(summary), pathError("copy to", dst, err)
}

// CopyOut makes dst on the host a copy of the sandbox's file or folder src. A
// folder is merged into an existing one. Whatever the sandbox sends, nothing is
// written outside dst, and no file is setuid or writable by others.
func (f *Files) CopyOut(ctx context.Context, src, dst string, opts CopyOptions) (CopyResult, error) {
	if err := f.check("copy", src); err != nil {
		return CopyResult{}, err
	}
	maxBytes := cmp.Or(opts.MaxBytes, DefaultLimits().Disk)
	var summary tree.Summary
	archive := control.Download{Receive: func(r io.Reader) (err error) {
		summary, err = tree.Unpack(r, dst, opts.Skip, maxBytes)
		return err
	}}
	err := f.files.Pack(ctx, f.target(src), archive)
	return CopyResult(summary), pathError("copy from", src, err)
}
