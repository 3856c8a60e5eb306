package docker

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
)

// maxDocuments bounds the manifests and configurations of one archive, together.
const maxDocuments = 32 << 20

// catalogues are the files that name an archive's images.
var catalogues = []string{"manifest.json", "repositories", "index.json", "oci-layout"}

// fromArchive returns the image in a `docker save` or OCI archive. The daemon keeps
// it under a tag that follows from its contents, and never sees the archive's own
// names, which could displace the user's images.
func (d *dockerDriver) fromArchive(ctx context.Context, file, arch string) (image.InspectResponse, error) {
	docs, err := readDocuments(file)
	if err != nil {
		return image.InspectResponse{}, err
	}
	entry, err := docs.choose(arch)
	if err == nil && docs[path.Clean(entry.Config)] == nil {
		err = errors.New("the image's configuration is missing")
	}
	if err != nil {
		return image.InspectResponse{}, fault.Mark(fault.Invalid, err)
	}
	tag := fmt.Sprintf("tiffin-archive:%x", sha256.Sum256(docs[path.Clean(entry.Config)]))
	entry.RepoTags = []string{tag}

	return d.stored(ctx, tag, func() error {
		d.host.Logger.Info("loading an image", "archive", file)
		r, w := io.Pipe()
		defer r.Close()
		go func() { w.CloseWithError(rewrite(w, file, entry)) }()
		loaded, err := d.api.ImageLoad(ctx, r, client.ImageLoadWithQuiet(true))
		if err == nil {
			err = await(loaded.Body)
		}
		return failed("load it", err)
	})
}

// rewrite copies an archive as one that every daemon loads, and that lists only entry.
func rewrite(to io.Writer, file string, entry tarball.Descriptor) error {
	w := tar.NewWriter(to)
	err := eachEntry(file, func(header *tar.Header, content io.Reader) error {
		if slices.Contains(catalogues, path.Clean(header.Name)) {
			return nil
		}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		_, err := io.Copy(w, content)
		return err
	})
	if err != nil {
		return err
	}
	manifest, _ := json.Marshal(tarball.Manifest{entry}) // cannot fail for this type
	err = w.WriteHeader(&tar.Header{Name: "manifest.json", Mode: 0o644, Size: int64(len(manifest))})
	_, writeErr := w.Write(manifest)
	return errors.Join(err, writeErr, w.Close())
}

// eachEntry reads a tar file, which may be gzipped.
func eachEntry(name string, fn func(*tar.Header, io.Reader) error) error {
	file, err := os.Open(name)
	if errors.Is(err, os.ErrNotExist) {
		return fault.Mark(fault.NotFound, err)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	var content io.Reader
	if content, err = gzip.NewReader(file); err != nil {
		content = file // in which tar seeks past what is not read
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return err
		}
	}
	for r := tar.NewReader(content); ; {
		header, err := r.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return fault.Invalid.Errorf("it is not a whole tar file: %w", err)
		}
		if err := fn(header, r); err != nil {
			return err
		}
	}
}

// documents are an archive's JSON files, by name.
type documents map[string][]byte

func readDocuments(file string) (documents, error) {
	docs, room := make(documents), int64(maxDocuments)
	err := eachEntry(file, func(header *tar.Header, content io.Reader) error {
		start := make([]byte, 1)
		if n, _ := content.Read(start); n == 0 || header.Size > room || !bytes.ContainsAny(start, "[{") {
			return nil
		}
		rest, err := io.ReadAll(content)
		docs[path.Clean(header.Name)], room = append(start, rest...), room-header.Size
		return err
	})
	return docs, err
}

// choose returns the archive's one image, or its one image for an architecture.
func (docs documents) choose(arch string) (tarball.Descriptor, error) {
	var found tarball.Manifest
	if manifest := docs["manifest.json"]; manifest != nil {
		if err := json.Unmarshal(manifest, &found); err != nil {
			return tarball.Descriptor{}, fmt.Errorf("read manifest.json: %w", err)
		}
	} else {
		found = docs.imagesIn("index.json")
	}
	if len(found) == 0 {
		return tarball.Descriptor{}, errors.New("it holds no image: make it with `docker save`, or as an OCI archive")
	}
	if total := len(found); total > 1 {
		found = slices.DeleteFunc(found, func(entry tarball.Descriptor) bool {
			var config v1.ConfigFile
			return json.Unmarshal(docs[path.Clean(entry.Config)], &config) != nil || config.OS != "linux" || config.Architecture != arch
		})
		if len(found) != 1 {
			return tarball.Descriptor{}, fmt.Errorf("it holds %d images, %d of them for linux/%s: save one by itself", total, len(found), arch)
		}
	}
	return found[0], nil
}

// imagesIn returns the images that an OCI index or manifest leads to. It takes each
// document out of docs, so that none counts twice.
func (docs documents) imagesIn(name string) (found tarball.Manifest) {
	var doc struct {
		Manifests, Layers []v1.Descriptor
		Config            *v1.Descriptor
	}
	err := json.Unmarshal(docs[name], &doc)
	if delete(docs, name); err != nil { // an archive may leave out other platforms
		return nil
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	for _, child := range doc.Manifests {
		found = append(found, docs.imagesIn(blob(child))...)
	}
	if doc.Config != nil {
		entry := tarball.Descriptor{Config: blob(*doc.Config)}
		for _, layer := range doc.Layers {
			entry.Layers = append(entry.Layers, blob(layer))
		}
		found = append(found, entry)
	}
	return found
}
