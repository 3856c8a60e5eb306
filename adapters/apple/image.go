package apple

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
)

// repository is on a host that cannot exist, so that nothing is ever pulled in
// place of an image that has gone.
const repository = "tiffin.invalid/image"

// load gives the service an image, unless it has it, and returns its name there.
func (d *appleDriver) load(ctx context.Context, img *images.Image) (string, error) {
	ref := repository + ":" + strings.TrimPrefix(img.ID, "sha256:")
	unlock, err := filelock.Exclusive(ctx, filepath.Join(d.dir, "load.lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := d.call(ctx, "image", "inspect", ref); !errors.Is(err, fault.NotFound) {
		return ref, err
	}
	d.host.Logger.Info("handing the image to Apple's service, once", "image", img.Name)
	_, err = d.cli.Slow().Run(ctx, func(w io.Writer) error { return writeLayout(w, img, ref) }, "image", "load")
	return ref, explain("image load", err)
}

// writeLayout writes an image as a tar file of an OCI layout.
func writeLayout(w io.Writer, img *images.Image, ref string) error {
	oci, err := img.OCI()
	if err != nil {
		return err
	}
	descriptor, descriptorErr := partial.Descriptor(oci)
	manifest, manifestErr := oci.RawManifest()
	config, configErr := oci.RawConfigFile()
	if err := errors.Join(descriptorErr, manifestErr, configErr); err != nil {
		return err
	}
	descriptor.Platform = &v1.Platform{OS: "linux", Architecture: img.Arch}
	descriptor.Annotations = map[string]string{"io.containerd.image.name": ref, "org.opencontainers.image.ref.name": ref}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{*descriptor}})

	layout := layoutWriter{tar: tar.NewWriter(w), written: make(map[string]bool), err: err}
	layout.bytes("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`))
	layout.bytes("index.json", index)
	layout.bytes(blobName(descriptor.Digest.String()), manifest)
	layout.bytes(blobName(img.ID), config)
	for _, layer := range img.Layers {
		content, err := layer.Open()
		if err != nil {
			return err
		}
		layout.file(blobName(layer.DiffID), layer.Size, content)
		_ = content.Close()
	}
	return errors.Join(layout.err, layout.tar.Close())
}

func blobName(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }

// A layoutWriter writes each name once, and keeps its first error.
type layoutWriter struct {
	tar     *tar.Writer
	written map[string]bool
	err     error
}

func (w *layoutWriter) bytes(name string, content []byte) {
	w.file(name, int64(len(content)), bytes.NewReader(content))
}

func (w *layoutWriter) file(name string, size int64, content io.Reader) {
	if w.err != nil || w.written[name] {
		return
	}
	w.written[name] = true
	if w.err = w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: size}); w.err == nil {
		_, w.err = io.Copy(w.tar, content)
	}
}
