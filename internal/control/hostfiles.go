package control

import (
	"context"
	"io"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// HostFiles are the files of the caller's machine that a Spec names. Package core finds
// them, so that whatever runs the sandbox need not be on that machine.
type HostFiles struct {
	// Checkout is Spec.Repo, or nil.
	Checkout *Checkout
	// Setup is Spec.SetupFiles, or nil.
	Setup *SetupArchive
}

// A Checkout is a folder that is to become a repository in a sandbox.
type Checkout struct {
	// Dir is the folder. Prefix, SHA256 and Ignores are as in a sandbox's record.
	Dir     string
	Prefix  string
	SHA256  bool
	Ignores map[string]string

	// Files and Bytes measure the work tree.
	Files      int
	Bytes      int64
	HasHistory bool
	// Fingerprint changes whenever the layer would. It is empty if that is not certain.
	Fingerprint string

	// WriteLayer writes the layer that puts the checkout at a site, and returns the
	// commit that is checked out there.
	WriteLayer func(ctx context.Context, w io.Writer, site wire.Site) (commit string, err error) `json:"-"`
	// UpdateLayer, if not nil, is a quicker WriteLayer for a caller that has an earlier layer
	// of the same folder.
	UpdateLayer func(
		ctx context.Context, w io.Writer, site wire.Site, earlier *io.SectionReader,
	) (commit string, err error) `json:"-"`
}

// A SetupArchive holds the files that a set-up script sees.
type SetupArchive struct {
	// Hash is of their contents.
	Hash string
	// Pack writes them as a tar archive, and returns the hash of what it wrote.
	Pack func(io.Writer) (hash string, err error) `json:"-"`
}

type hostFilesKey struct{}

// WithHostFiles returns the context for a create whose files are on a client's machine.
// They take the place of any that its Spec names.
func WithHostFiles(ctx context.Context, files HostFiles) context.Context {
	return context.WithValue(ctx, hostFilesKey{}, files)
}

// HostFilesOf returns what WithHostFiles was given, if it was called.
func HostFilesOf(ctx context.Context) (files HostFiles, ok bool) {
	files, ok = ctx.Value(hostFilesKey{}).(HostFiles)
	return files, ok
}
