package docker

import (
	"context"
	"io"
	"strings"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
)

// fromArchive returns the image in a `docker save` or OCI archive. The daemon keeps
// it under a tag that follows from its contents, and never sees the archive's own
// names, which could displace the user's images.
func (d *dockerDriver) fromArchive(ctx context.Context, file, arch string) (img image.InspectResponse, err error) {
	err = images.Store{Home: d.host.Home, Arch: arch}.Peek(ctx, file, func(found images.Archived) error {
		tag := "tiffin-archive:" + strings.TrimPrefix(found.ID, "sha256:")
		img, err = d.stored(ctx, tag, func() error {
			d.host.Logger.Info("loading an image", "archive", file)
			return d.load(ctx, func(w io.Writer) error { return found.Save(w, tag) })
		})
		return err
	})
	return img, err
}

// load gives the daemon the archive that write produces.
func (d *dockerDriver) load(ctx context.Context, write func(io.Writer) error) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(write(w)) }()
	loaded, err := d.api.ImageLoad(ctx, r, client.ImageLoadWithQuiet(true))
	if err == nil {
		err = await(loaded.Body)
	}
	return failed("load it", err)
}
