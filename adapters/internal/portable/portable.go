// Package portable picks the layers that a backend may hand to another program to unpack.
package portable

import (
	"cmp"
	"errors"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/layers"
)

// Prefix returns as many of the first layers as any unpacker restores exactly. The guest
// must be given the others. It reads the layers, and fails if one is damaged.
func Prefix(list []driver.Layer) ([]driver.Layer, error) {
	for i, layer := range list {
		err := layers.CheckPortable(layer.Path)
		if errors.Is(err, layers.ErrNotPortable) {
			return list[:i], nil
		}
		if err := cmp.Or(layer.Verify(), err); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// Digests returns the digests of layers.
func Digests(list []driver.Layer) []string {
	digests := make([]string, len(list))
	for i, layer := range list {
		digests[i] = layer.Digest
	}
	return digests
}
