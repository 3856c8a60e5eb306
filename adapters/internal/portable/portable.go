// Package portable picks the layers that a backend may hand to another program to unpack.
package portable

import (
	"cmp"
	"errors"
	"io"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/layers"
)

// Prefix returns as many of the first layers as any unpacker restores exactly. The guest
// must be given the others. It reads the layers, and fails if one is damaged.
func Prefix(list []driver.Layer) ([]driver.Layer, error) {
	for i, layer := range list {
		err := check(layer)
		if errors.Is(err, layers.ErrNotPortable) {
			return list[:i], nil
		}
		if err != nil {
			return nil, err
		}
	}
	return list, nil
}

// check is layers.CheckPortable, but also fails if a layer that may be portable is damaged.
func check(layer driver.Layer) error {
	content, err := layer.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	err = layers.CheckPortable(content)
	if errors.Is(err, layers.ErrNotPortable) {
		return err
	}
	_, damage := io.Copy(io.Discard, content) // The last read compares the digest.
	return cmp.Or(damage, err)
}

// AreWorthAnImage reports whether layers are large enough that it pays to make an image of
// them. Less is quicker to stream.
func AreWorthAnImage(list []driver.Layer) bool {
	const minSize = 8 << 20
	var size int64
	for _, layer := range list {
		size += layer.Size
	}
	return size >= minSize
}

// Digests returns the digests of layers.
func Digests(list []driver.Layer) []string {
	digests := make([]string, len(list))
	for i, layer := range list {
		digests[i] = layer.Digest
	}
	return digests
}
