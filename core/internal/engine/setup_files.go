package engine

import (
	"context"
	"io"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// copySetupFiles puts a set-up script's files in a sandbox's working directory. It fails if they
// are not what was hashed, since the result would be cached for contents that did not make it.
func copySetupFiles(ctx context.Context, source *control.SetupArchive, files control.Files) error {
	var copied string
	archive := control.Upload{Send: func(w io.Writer) (err error) {
		copied, err = source.Pack(w)
		return err
	}}
	if err := files.Unpack(ctx, wire.UnpackRequest{Target: wire.Target{Path: "."}}, archive, ""); err != nil {
		return err
	}
	if copied != source.Hash {
		return fault.WithHint(fault.Unavailable.Errorf("its files changed while they were being read"), "try again")
	}
	return nil
}
