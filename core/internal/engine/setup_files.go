package engine

import (
	"cmp"
	"context"
	"io"

	"github.com/tiffin-sandbox/tiffin/core/internal/tree"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// setupFiles are the host's files that a set-up script sees.
type setupFiles struct {
	selection tree.Selection
	// hash is of their contents, and empty if there are none.
	hash string
}

// findSetupFiles reads what a Spec's SetupFiles name.
func findSetupFiles(spec control.Spec) (setupFiles, error) {
	if len(spec.SetupFiles) == 0 {
		return setupFiles{}, nil
	}
	selection, err := tree.Select(spec.SetupFiles, cmp.Or(spec.Repo, "."), ".")
	if err != nil {
		return setupFiles{}, err
	}
	hash, err := selection.Pack(io.Discard)
	return setupFiles{selection: selection, hash: hash}, err
}

// copyTo puts the files in a sandbox's working directory. It fails if they are not what
// was hashed, since the result would be cached for contents that did not make it.
func (s setupFiles) copyTo(ctx context.Context, files control.Files) error {
	var copied string
	archive := control.Upload{Send: func(w io.Writer) (err error) {
		copied, err = s.selection.Pack(w)
		return err
	}}
	if err := files.Unpack(ctx, wire.UnpackRequest{Target: wire.Target{Path: "."}}, archive, ""); err != nil {
		return err
	}
	if copied != s.hash {
		return fault.WithHint(fault.Unavailable.Errorf("its files changed while they were being read"), "try again")
	}
	return nil
}
