package core

import (
	"context"
	"io"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// ReadArchive writes a file or a tree to w as a tar archive whose root is named
// ".". The archive is the sandbox's work and is not checked: to put it on this
// machine's disk, use CopyOut.
func (f *Files) ReadArchive(ctx context.Context, name string, w io.Writer) error {
	if err := f.check("archive", name); err != nil {
		return err
	}
	var written int64
	archive := control.Download{
		Receive: func(r io.Reader) (err error) {
			written, err = io.Copy(w, r)
			return err
		},
		CanRestart: func() bool { return written == 0 },
	}
	return pathError("archive", name, f.files.Pack(ctx, f.target(name), archive))
}

// WriteArchive unpacks an uncompressed tar archive of folders, files and symbolic
// links into dir, owned by the sandbox's user. It survives a dropped connection if
// r is an io.Seeker.
func (f *Files) WriteArchive(ctx context.Context, dir string, r io.Reader) error {
	return f.unpack(ctx, dir, r, false)
}

// RestoreArchive is WriteArchive that also keeps the archive's owners and hard links, and
// sets the modes of folders that exist. It takes the sandbox's root; see [Files.As].
func (f *Files) RestoreArchive(ctx context.Context, dir string, r io.Reader) error {
	return f.unpack(ctx, dir, r, true)
}

func (f *Files) unpack(ctx context.Context, dir string, r io.Reader, preserve bool) error {
	if err := f.check("unpack", dir); err != nil {
		return err
	}
	request := wire.UnpackRequest{Target: f.target(dir), Preserve: preserve}
	return pathError("unpack into", dir, f.files.Unpack(ctx, request, uploadFrom(r), ""))
}
