package core

import (
	"context"
	"io"
	"io/fs"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// ChangeKind says what happened to a path.
type ChangeKind string

// The kinds of change.
const (
	Added    ChangeKind = wire.Added
	Modified ChangeKind = wire.Modified
	Deleted  ChangeKind = wire.Deleted
)

// A Change is a path that differs from what it was.
type Change struct {
	// Path is absolute.
	Path string     `json:"path"`
	Kind ChangeKind `json:"kind"`
	// Mode is the file's type and permissions: as they are, or if deleted as they were.
	Mode fs.FileMode `json:"mode"`
}

// Diff lists what has changed, outside mounts, since the sandbox was created. A
// folder comes before what it holds, and a deleted one stands for all that it held.
// A file that was written or touched is Modified, whatever its content; a folder is
// only if its mode or owner changed. In the copy of Spec.Repo, it leaves out .git and
// what has been applied.
func (s *Sandbox) Diff(ctx context.Context) ([]Change, error) {
	changes, err := s.handle.Diff(ctx)
	if err != nil {
		return nil, s.failed("diff", err)
	}
	return convertAll(changes, changeOf), nil
}

// PatchOptions adjust [Sandbox.Patch].
type PatchOptions struct {
	// NoBinary only names each binary file, for a patch that is to be read.
	NoBinary bool
	// Skip, if not nil, leaves out the changes for which it returns true.
	Skip func(Change) bool
	// OnIgnored, if not nil, gets the path in the checkout of each new file that is left out.
	OnIgnored func(path string)
}

// Patch writes what has changed in the copy of Spec.Repo to w, as a patch that
// `git apply` takes in the checkout. It leaves out what has been applied, new files that
// git would ignore, and new virtual environments.
// With no changes it writes nothing. The patch is the workload's work: read it
// before you apply it.
func (s *Sandbox) Patch(ctx context.Context, w io.Writer, opts PatchOptions) error {
	converted := control.PatchOptions{NoBinary: opts.NoBinary, OnIgnored: opts.OnIgnored}
	if opts.Skip != nil {
		converted.Skip = func(change control.Change) bool { return opts.Skip(changeOf(change)) }
	}
	return s.failed("make a patch of", s.handle.Patch(ctx, w, converted))
}

func changeOf(from control.Change) Change {
	return Change{Path: from.Path, Kind: ChangeKind(from.Kind), Mode: from.Mode}
}
