package docker

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/portable"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// This file caches a snapshot's layers as an image on the daemon, so that only the first
// sandbox to start from them pays for their size.

const (
	// maxImageLayers is within what Docker's storage drivers take.
	maxImageLayers     = 120
	preparedRepository = "tiffin-prepared"
	// manifestName lists the files of an archive that `docker save` writes.
	manifestName = "manifest.json"
)

var _ driver.Pruner = (*dockerDriver)(nil)

// prepared returns the id of an image that is base with the first of some layers on top,
// and how many those are.
func (d *dockerDriver) prepared(
	ctx context.Context, daemon *daemon, base *storedImage, layers []driver.Layer,
) (id string, stacked int, err error) {
	if !isWorthAnImage(base, layers) {
		return base.ID, 0, nil
	}
	if img, err := d.api.ImageInspect(ctx, d.preparedTag(base, layers)); !errdefs.IsNotFound(err) {
		return img.ID, len(layers), failed("inspect a snapshot's image", err)
	}
	if layers, err = portable.Prefix(layers); err != nil || !isWorthAnImage(base, layers) {
		return base.ID, 0, err
	}

	tag := d.preparedTag(base, layers)
	// Of many sandboxes that start at once, one makes the image.
	lock, err := filelock.LockTransient(ctx, filepath.Join(d.host.Home, name, strings.ReplaceAll(tag, ":", "-")))
	if err != nil {
		return "", 0, err
	}
	defer lock.Remove()
	img, err := d.stored(ctx, tag, func() error {
		return d.load(ctx, func(w io.Writer) error { return d.writePrepared(ctx, w, daemon, base, layers) })
	})
	return img.ID, len(layers), err
}

func isWorthAnImage(base *storedImage, layers []driver.Layer) bool {
	return portable.AreWorthAnImage(layers) && len(base.RootFS.Layers)+len(layers) <= maxImageLayers
}

func (d *dockerDriver) preparedTag(base *storedImage, layers []driver.Layer) string {
	key := sha256.Sum256(fmt.Appendln(nil, d.owner, base.ID, portable.Digests(layers)))
	return fmt.Sprintf("%s:%x", preparedRepository, key)
}

// writePrepared writes a prepared image in the form that `docker load` takes.
func (d *dockerDriver) writePrepared(
	ctx context.Context, w io.Writer, daemon *daemon, base *storedImage, layers []driver.Layer,
) error {
	archive := tar.NewWriter(w)
	// The classic image store opens no layer that it has already. That of containerd must
	// be given them all.
	files := slices.Repeat([]string{"present"}, len(base.RootFS.Layers))
	if daemon.usesContainerdStore() {
		var err error
		if files, err = d.copyLayers(ctx, archive, base); err != nil {
			return err
		}
	}
	for i, layer := range layers {
		file := fmt.Sprintf("prepared-%d.tar", i)
		files = append(files, file)
		if err := archive.WriteHeader(&tar.Header{Name: file, Size: layer.Size, Mode: 0o644}); err != nil {
			return err
		}
		if err := layer.CopyTo(archive); err != nil {
			return err
		}
	}

	digests := portable.Digests(layers)
	settings := *base.Config
	settings.Labels = map[string]string{labelOwner: d.owner, labelLayers: strings.Join(digests, " ")}
	config := map[string]any{
		"architecture": base.Architecture, "variant": base.Variant, "os": base.Os, "config": settings,
		"rootfs": map[string]any{"type": "layers", "diff_ids": slices.Concat(base.RootFS.Layers, digests)},
	}
	entry := tarball.Descriptor{Config: "prepared.json", RepoTags: []string{d.preparedTag(base, layers)}, Layers: files}
	return errors.Join(
		addJSON(archive, entry.Config, config),
		addJSON(archive, manifestName, tarball.Manifest{entry}),
		archive.Close(),
	)
}

// copyLayers copies an image's layers from the daemon to an archive, and returns their names.
func (d *dockerDriver) copyLayers(ctx context.Context, archive *tar.Writer, img *storedImage) ([]string, error) {
	saved, err := d.api.ImageSave(ctx, []string{img.ID})
	if err != nil {
		return nil, failed("read the image", err)
	}
	defer saved.Close()
	var manifest tarball.Manifest
	for entries := tar.NewReader(saved); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF) && len(manifest) > 0:
			return manifest[0].Layers, nil
		case err != nil:
		case header.Name == manifestName:
			err = json.NewDecoder(entries).Decode(&manifest)
		case strings.HasPrefix(header.Name, "blobs/"):
			if err = archive.WriteHeader(header); err == nil {
				_, err = io.Copy(archive, entries)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("read the image: %w", err)
		}
	}
}

func addJSON(archive *tar.Writer, name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o644}); err != nil {
		return err
	}
	_, err = archive.Write(data)
	return err
}

// Prune removes the prepared images whose layers nothing refers to any more.
func (d *dockerDriver) Prune(ctx context.Context) error {
	prepared, err := d.api.ImageList(ctx, image.ListOptions{Filters: d.owned()})
	if err != nil || len(prepared) == 0 {
		return failed("list images", err)
	}
	held, err := d.host.Layers()
	if err != nil {
		return err
	}
	isGone := func(digest string) bool { return !held[digest] }
	var errs []error
	for _, img := range prepared {
		if !slices.ContainsFunc(strings.Fields(img.Labels[labelLayers]), isGone) {
			continue
		}
		// An image that somebody has committed from a sandbox has these labels too.
		for _, tag := range img.RepoTags {
			if !strings.HasPrefix(tag, preparedRepository+":") {
				continue
			}
			_, err := d.api.ImageRemove(ctx, tag, image.RemoveOptions{})
			if !errdefs.IsNotFound(err) && !errdefs.IsConflict(err) { // A container may still have it.
				errs = append(errs, failed("remove an image", err))
			}
		}
	}
	return errors.Join(errs...)
}
