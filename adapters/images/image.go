package images

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/tiffin-sandbox/tiffin/internal/layers"
)

// An Image is an image in a Store.
type Image struct {
	// Name is its reference in the usual short form, such as "python:3.13-slim",
	// or "archive:" and an absolute path.
	Name string `json:"name"`
	// ID is the digest of its configuration, which Docker also calls its id.
	ID string `json:"id"`
	// Arch is its architecture, as GOARCH spells it.
	Arch     string    `json:"arch"`
	StoredAt time.Time `json:"stored_at"`
	// Layers are oldest first.
	Layers []Layer `json:"layers"`
	// Config holds its ENV, USER, WORKDIR and the like.
	Config v1.Config `json:"-"`

	rawConfig []byte
	rawRecord []byte
	stamp     string
}

// A Layer is one set of changes to a file system.
type Layer struct {
	// DiffID is the digest of the file at Path, such as "sha256:2c38...".
	DiffID string `json:"diff_id"`
	Size   int64  `json:"size"`
	// Path is an uncompressed tar file, which must not be changed. Its entries are
	// as the image's author wrote them: see [Flatten] for safe ones.
	Path string `json:"-"`
}

// Open returns the layer's uncompressed tar stream.
func (l Layer) Open() (io.ReadCloser, error) { return os.Open(l.Path) }

// DiffIDs returns the digests of the image's layers, oldest first.
func (img *Image) DiffIDs() []string {
	ids := make([]string, len(img.Layers))
	for i, layer := range img.Layers {
		ids[i] = layer.DiffID
	}
	return ids
}

// RawSettings returns Config as the image's author wrote it, for driver.Machine.
func (img *Image) RawSettings() json.RawMessage {
	var file struct{ Config json.RawMessage }
	_ = json.Unmarshal(img.rawConfig, &file) // It was parsed when the image was read.
	return file.Config
}

// Size returns the size of the image's layers, some of which others may share.
func (img *Image) Size() (size int64) {
	for _, layer := range img.Layers {
		size += layer.Size
	}
	return size
}

// Flatten writes the file system that a list of layers makes, oldest first, as
// one tar stream. It needs only each layer's Path, so a caller may add its own.
//
// The stream is safe to unpack whatever the layers hold: each name is clean and
// relative, appears once, comes after its folder and passes through no link. A
// hard link names an earlier file. There are no whiteouts and no devices.
func Flatten(ctx context.Context, w io.Writer, list []Layer) error {
	var stack layers.Stack
	for _, layer := range list {
		if err := stack.Apply(ctx, layer.Path); err != nil {
			return err
		}
	}
	return stack.Write(ctx, w, 0)
}
