package layers

import (
	"archive/tar"
	"errors"
	"io"
	"os"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// ErrNotPortable is a layer that only Tiffin's own guest would unpack as it was.
var ErrNotPortable = errors.New("the layer has a file with holes, or one that is named like a whiteout")

// CheckPortable returns ErrNotPortable if another program would lose part of a layer.
func CheckPortable(layer string) error {
	file, err := os.Open(layer)
	if err != nil {
		return err
	}
	defer file.Close()
	for entries := tar.NewReader(file); ; {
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
