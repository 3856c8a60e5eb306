package snapshots

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/layers"
)

// withImage calls use with the snapshot as an image, which can be read until use returns.
func withImage(ctx context.Context, client *core.Client, snapshot core.Snapshot, use func(v1.Image) error) error {
	return withLayer(ctx, client, snapshot, func(base *images.Image, open tarball.Opener) error {
		img, err := assemble(base, snapshot, open)
		if err != nil {
			return err
		}
		return use(img)
	})
}

// withLayer calls use with a snapshot's base image, and the one layer that goes on top of it.
func withLayer(
	ctx context.Context, client *core.Client, snapshot core.Snapshot, use func(*images.Image, tarball.Opener) error,
) error {
	base, err := baseOf(ctx, client, snapshot)
	if err != nil {
		return err
	}
	open := func() (io.ReadCloser, error) { return client.OpenLayer(ctx, snapshot.ID, snapshot.Layers[0]) }
	if len(snapshot.Layers) > 1 {
		// An older layer may hold a file, such as a credential, that a newer one deletes.
		scratch, err := os.MkdirTemp("", "tiffin-publish-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		stack, err := stackLayers(ctx, client, snapshot, base, scratch)
		if err != nil {
			return fmt.Errorf("merge its layers in %s: %w", os.TempDir(), err)
		}
		open = func() (io.ReadCloser, error) { return mergedLayer(ctx, stack, len(base.Layers)), nil }
	}
	return use(base, open)
}

// stackLayers applies a snapshot's layers over those of its base. The stack reads the
// copies that this leaves in the directory scratch.
func stackLayers(
	ctx context.Context, client *core.Client, snapshot core.Snapshot, base *images.Image, scratch string,
) (*layers.Stack, error) {
	var stack layers.Stack
	for _, layer := range base.Layers {
		if err := stack.Apply(ctx, layer.Path); err != nil {
			return nil, err
		}
	}
	for _, layer := range snapshot.Layers {
		content, err := client.OpenLayer(ctx, snapshot.ID, layer)
		if err != nil {
			return nil, err
		}
		path, err := saveIn(scratch, content)
		if err := errors.Join(err, content.Close()); err != nil {
			return nil, err
		}
		if err := stack.Apply(ctx, path); err != nil {
			return nil, err
		}
	}
	if snapshot.GitDir != "" {
		// It has files that were deleted since, and perhaps the checkout's whole history.
		if err := stack.Remove(snapshot.GitDir); err != nil {
			return nil, err
		}
	}
	return &stack, nil
}

// saveIn copies content to a new file in dir, and returns the file's path.
func saveIn(dir string, content io.Reader) (string, error) {
	file, err := os.CreateTemp(dir, "layer-")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, content)
	return file.Name(), errors.Join(err, file.Close())
}

// mergedLayer streams, as one layer, the stack's layers from an index on.
func mergedLayer(ctx context.Context, stack *layers.Stack, from int) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(stack.Write(ctx, writer, from)) }()
	return reader
}

// assemble returns base with the layer that open reads, and with the snapshot's settings.
func assemble(base *images.Image, snapshot core.Snapshot, open tarball.Opener) (v1.Image, error) {
	img, err := base.Gzipped()
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	created := v1.Time{Time: snapshot.CreatedAt.UTC()}
	history := v1.History{Created: created, CreatedBy: "tiffin snapshot"}
	img, err = mutate.Append(img, mutate.Addendum{Layer: layer, History: history})
	if err != nil {
		return nil, err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	config = config.DeepCopy()
	config.Created = created
	if snapshot.Config != nil {
		// The two types have the same form in JSON.
		settings, err := json.Marshal(snapshot.Config)
		config.Config = v1.Config{}
		if err := errors.Join(err, json.Unmarshal(settings, &config.Config)); err != nil {
			return nil, err
		}
	}
	config.Config.WorkingDir = snapshot.Workdir
	config.Config.User = snapshot.User
	return mutate.ConfigFile(img, config)
}

// baseOf returns the image that a snapshot was made on, and fetches it if need be.
func baseOf(ctx context.Context, client *core.Client, snapshot core.Snapshot) (*images.Image, error) {
	ref := driver.ParseImage(snapshot.Image)
	if ref.Kind == driver.HostImage || ref.Kind == driver.DirImage {
		err := fault.Unsupported.Errorf("it was made on %q, which is not an OCI image", snapshot.Image)
		return nil, fault.WithHint(err, "prepare it on one, such as debian:12")
	}
	const advice = "if only Docker has that image, run `docker save IMAGE | tiffin image load -`"
	base, err := images.Store{Home: client.Home()}.Get(ctx, snapshot.Image)
	if err != nil {
		return nil, fmt.Errorf("%w (%s)", err, advice)
	}
	if len(snapshot.ImageLayers) > 0 && !slices.Equal(base.DiffIDs(), snapshot.ImageLayers) {
		return nil, fault.Invalid.Errorf("%s is no longer the image that it was made on (%s)", snapshot.Image, advice)
	}
	return base, nil
}
