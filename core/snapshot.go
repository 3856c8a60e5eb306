package core

import (
	"context"
	"io"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// A Snapshot is a sandbox's file system at one moment: an image, and layers of
// changes to it. It holds no mounts or processes, nor the sandbox's variables. Its ID
// or Name is a Spec.Image, on any backend that has the image.
type Snapshot struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Sandbox and Backend say where it was taken.
	Sandbox   string    `json:"sandbox"`
	Backend   string    `json:"backend"`
	CreatedAt time.Time `json:"created_at"`

	// Image is what lies beneath Layers. ImageLayers are the digests of its own
	// uncompressed layers, if the backend knew them.
	Image       string   `json:"image"`
	ImageLayers []string `json:"image_layers,omitempty"`
	// Layers are oldest first. Snapshots share those that they have in common.
	Layers []Layer `json:"layers"`
	// Size is that of all the Layers, in bytes.
	Size int64 `json:"size"`

	// Workdir and User are the defaults of a sandbox that starts from it.
	Workdir string `json:"workdir,omitempty"`
	User    string `json:"user,omitempty"`
	// Config, if not nil, takes the place of the image's settings.
	Config *ImageConfig `json:"config,omitempty"`
	// GitDir is the .git of its sandbox's copy of Spec.Repo, or empty. It holds the files as
	// they were copied, even if they have been deleted since.
	GitDir string `json:"git_dir,omitempty"`
}

// An ImageConfig holds an image's settings, such as those that a Dockerfile gives it.
type ImageConfig = driver.ImageConfig

// An Image is what a sandbox started from.
type Image struct {
	// Fingerprint is the same for sandboxes of one backend that started with the same files.
	Fingerprint string
	Config      ImageConfig
}

// A Layer is an uncompressed OCI layer, which [Client.OpenLayer] reads.
type Layer struct {
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

// SnapshotOptions adjust [Sandbox.Snapshot].
type SnapshotOptions struct {
	// Name is optional: lower-case letters and digits, with ".", "_" or "-" between.
	// One that is taken is of class ErrExists. It hides an image of the same name.
	Name string
	// Replace removes the snapshot that has the Name, once this one is whole.
	Replace bool
	// Config, if not nil, holds the settings of sandboxes that start from the snapshot.
	Config *ImageConfig
}

// Validate reports the first thing wrong with the options. Snapshot calls it.
func (o SnapshotOptions) Validate() error {
	if o.Name != "" {
		if err := state.CheckSnapshotName(o.Name); err != nil {
			return err
		}
	}
	return validate.ImageConfig(o.Config)
}

// Image describes the image or the snapshot that the sandbox started from.
func (s *Sandbox) Image(ctx context.Context) (Image, error) {
	image, err := s.handle.Image(ctx)
	if err != nil {
		return Image{}, s.failed("describe the image of", err)
	}
	return Image(image), nil
}

// Snapshot saves the sandbox's file system in the client's Home, where it stays
// until [Client.RemoveSnapshot]. The sandbox's processes stand still meanwhile.
func (s *Sandbox) Snapshot(ctx context.Context, opts SnapshotOptions) (Snapshot, error) {
	if err := opts.Validate(); err != nil {
		return Snapshot{}, s.failed("snapshot", err)
	}
	snapshot, err := s.handle.Snapshot(ctx, control.SnapshotOptions(opts))
	if err != nil {
		return Snapshot{}, s.failed("snapshot", err)
	}
	return snapshotOf(snapshot), nil
}

// Snapshots lists the snapshots in the client's Home, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]Snapshot, error) {
	snapshots, err := c.control.Snapshots(ctx)
	return convertAll(snapshots, snapshotOf), err
}

// Snapshot describes the snapshot with an id or a name.
func (c *Client) Snapshot(ctx context.Context, ref string) (Snapshot, error) {
	snapshot, err := c.control.Snapshot(ctx, ref)
	if err != nil {
		return Snapshot{}, err
	}
	return snapshotOf(snapshot), nil
}

// RemoveSnapshot removes the snapshot with an id or a name. Sandboxes that started
// from it, and their snapshots, are not affected.
func (c *Client) RemoveSnapshot(ctx context.Context, ref string) error {
	return c.control.RemoveSnapshot(ctx, ref)
}

// OpenLayer opens one of a snapshot's layers. The last Read fails if it is damaged.
func (c *Client) OpenLayer(ctx context.Context, ref string, layer Layer) (io.ReadCloser, error) {
	return c.control.OpenLayer(ctx, ref, control.Layer(layer))
}

func snapshotOf(from control.Snapshot) Snapshot {
	snapshot := Snapshot{
		ID:          from.ID,
		Name:        from.Name,
		Sandbox:     from.Sandbox,
		Backend:     from.Backend,
		CreatedAt:   from.CreatedAt,
		Image:       from.Image.String(),
		ImageLayers: from.ImageLayers,
		Workdir:     from.Workdir,
		User:        from.User,
		Config:      from.Config,
		GitDir:      from.GitDir,
	}
	for _, layer := range from.Layers {
		snapshot.Layers = append(snapshot.Layers, Layer(layer))
		snapshot.Size += layer.Size
	}
	return snapshot
}
