package driver

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"slices"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A Layer is a set of changes that goes on top of an image: an uncompressed OCI layer in
// depth-first order, with each directory before its entries.
type Layer struct {
	// Digest is "sha256:" and the hash in hexadecimal.
	Digest string
	Size   int64
	// Path is its file, which nobody has checked against the digest.
	Path string
	// Source, if not nil, has the layer when there is no file at Path. That is so only
	// for the replicas of the Kubernetes backend.
	Source LayerSource
}

// A LayerSource reads layers that are not on this machine.
type LayerSource interface {
	// OpenLayer opens the layer with a digest. It need not check what is read.
	OpenLayer(digest string) (io.ReadCloser, error)
}

// Open opens the layer. The last Read fails if it is damaged.
func (l Layer) Open() (io.ReadCloser, error) {
	var file io.ReadCloser
	file, err := os.Open(l.Path)
	if errors.Is(err, os.ErrNotExist) && l.Source != nil {
		file, err = l.Source.OpenLayer(l.Digest)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, fault.NotFound.Errorf(
			"the layer %.19s is not in this state folder: it was removed, or is on the machine that made the sandbox",
			l.Digest)
	}
	if err != nil {
		return nil, err
	}
	return &verifier{file: file, hash: sha256.New(), want: l.Digest}, nil
}

// CopyTo writes the layer to w, and fails at the end if it is damaged.
func (l Layer) CopyTo(w io.Writer) error {
	content, err := l.Open()
	if err != nil {
		return err
	}
	// The wrapper hides ReadFrom, which would use a small buffer of its own.
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, content, make([]byte, 256<<10))
	return errors.Join(err, content.Close())
}

// Verify reads the layer, and fails if it is damaged.
func (l Layer) Verify() error { return l.CopyTo(io.Discard) }

// Stackable returns as many of the first layers as one overlay file system takes. That has
// no folder twice, and each folder slows its search for a missing file.
func Stackable(layers []Layer) []Layer {
	const maxStacked = 48
	for i, layer := range layers {
		if i == maxStacked || slices.Contains(layers[:i], layer) {
			return layers[:i]
		}
	}
	return layers
}

type verifier struct {
	file io.ReadCloser
	hash hash.Hash
	want string
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.file.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && fmt.Sprintf("sha256:%x", v.hash.Sum(nil)) != v.want {
		return n, &fault.Error{
			Class:  fault.Invalid,
			Reason: fmt.Sprintf("the layer %.19s is damaged", v.want),
			Hint:   "remove the snapshot and make it again",
		}
	}
	return n, err
}

func (v *verifier) Close() error { return v.file.Close() }
