package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/google/go-containerregistry/pkg/authn"
	ociname "github.com/google/go-containerregistry/pkg/name"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/registryauth"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

const defaultImage = "python:3.13-slim"

// A storedImage is one that the daemon has. Its Config is not nil.
type storedImage struct {
	image.InspectResponse
	name string // what the user calls it
}

// image returns the image that a Spec names, and fetches it only if the daemon lacks it.
func (d *dockerDriver) image(ctx context.Context, spec driver.Spec, arch string) (*storedImage, error) {
	ref := spec.ImageRef()
	if ref.Kind == driver.DefaultImage {
		ref = driver.ParseImage(defaultImage)
	}
	var img image.InspectResponse
	var err error
	if spec.ImageID != "" {
		img, err = d.api.ImageInspect(ctx, spec.ImageID)
	}
	if spec.ImageID == "" || errdefs.IsNotFound(err) {
		img, err = d.findImage(ctx, ref, arch)
	}
	if err == nil && img.Os != "linux" {
		err = fault.Unsupported.Errorf("it is for %q, not Linux", img.Os)
	}
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", ref, err)
	}
	img.Config = cmp.Or(img.Config, new(dockerspec.DockerOCIImageConfig))
	return &storedImage{InspectResponse: img, name: ref.String()}, nil
}

// findImage describes an image, and first loads or pulls it if the daemon lacks it.
func (d *dockerDriver) findImage(ctx context.Context, ref driver.ImageRef, arch string) (image.InspectResponse, error) {
	switch ref.Kind {
	case driver.ArchiveImage:
		return d.fromArchive(ctx, ref.Path, arch)
	case driver.HostImage, driver.DirImage:
		return image.InspectResponse{}, &fault.Error{
			Class:  fault.Unsupported,
			Reason: "it is for the local backend",
			Hint:   "name an image in a registry, or archive:PATH",
		}
	}
	if _, err := reference.ParseAnyReference(ref.Name); err != nil {
		return image.InspectResponse{}, fault.Mark(fault.Invalid, err)
	}
	return d.stored(ctx, ref.Name, func() error { return d.pull(ctx, ref.Name) })
}

// stored describes an image in the daemon's store, which fetch can put there.
func (d *dockerDriver) stored(ctx context.Context, ref string, fetch func() error) (image.InspectResponse, error) {
	img, err := d.api.ImageInspect(ctx, ref)
	if errdefs.IsNotFound(err) {
		if err := fetch(); err != nil {
			return img, err
		}
		img, err = d.api.ImageInspect(ctx, ref)
	}
	return img, failed("inspect it", err)
}

func (d *dockerDriver) pull(ctx context.Context, ref string) error {
	parsed, err := ociname.ParseReference(ref)
	if err != nil {
		return fault.Mark(fault.Invalid, err)
	}
	credentials := registryauth.Find(ctx, parsed.Context())
	auth, err := encodeCredentials(ctx, credentials.Authenticator)
	if err != nil {
		return fmt.Errorf("read Docker's credentials: %w", err)
	}
	d.host.Logger.Info("pulling an image", "image", ref)
	progress, err := d.api.ImagePull(ctx, ref, image.PullOptions{RegistryAuth: auth})
	if err == nil {
		err = await(progress)
	}
	return credentials.Explain(failed("pull it (check its name, and `docker login` if it is private)", err))
}

// encodeCredentials returns a registry's credentials in the form that the daemon takes.
func encodeCredentials(ctx context.Context, authenticator authn.Authenticator) (string, error) {
	auth, err := authn.Authorization(ctx, authenticator)
	if err != nil {
		return "", err
	}
	return registry.EncodeAuthConfig(registry.AuthConfig{
		Username:      auth.Username,
		Password:      auth.Password,
		IdentityToken: auth.IdentityToken,
		RegistryToken: auth.RegistryToken,
	})
}

// await reads and closes the progress of a pull or a load, where its failure shows.
func await(progress io.ReadCloser) error {
	defer progress.Close()
	for messages := json.NewDecoder(progress); ; {
		var message struct{ ErrorDetail *struct{ Message string } }
		switch err := messages.Decode(&message); {
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case message.ErrorDetail != nil:
			return errors.New(safetext.Printable(message.ErrorDetail.Message))
		}
	}
}
