package layers

import (
	"archive/tar"
	"errors"
	"io"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// ErrNotPortable is a layer that only Tiffin's own guest would unpack as it was.
var ErrNotPortable = errors.New("the layer has a file with holes, or one that is named like a whiteout")

// CheckPortable returns ErrNotPortable if another program would lose part of a layer.
func CheckPortable(layer io.Reader) error {
	for entries := tar.NewReader(layer); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.PAXRecords[wire.LiteralRecord] != "" || header.PAXRecords[wire.SparseRecord] != "":
			return ErrNotPortable
		}
	}
}
