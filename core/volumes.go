package core

import (
	"context"
	"fmt"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
)

// A Volume is a folder that a backend keeps, and that outlives the sandboxes that
// mount it. See [Mount].
type Volume = driver.Volume

// CreateVolume makes an empty volume on the client's backend, as the first mount
// of its name also does. A name is up to 63 lower-case letters, digits and inner
// hyphens. One that is taken is of class ErrExists.
func (c *Client) CreateVolume(ctx context.Context, name string) error {
	if err := validate.VolumeName(name); err != nil {
		return err
	}
	if err := c.control.CreateVolume(ctx, name); err != nil {
		return fmt.Errorf("create volume %s: %w", name, err)
	}
	return nil
}

// Volumes returns the volumes of the client's backend, by name.
func (c *Client) Volumes(ctx context.Context) ([]Volume, error) {
	volumes, err := c.control.Volumes(ctx)
	if err != nil {
		return nil, fmt.Errorf("list volumes: %w", err)
	}
	return append([]Volume{}, volumes...), nil // An empty one is still a list in JSON.
}

// RemoveVolume removes a volume and its files. One that does not exist is of class
// ErrNotFound, and one that a sandbox mounts, even a stopped one, of class ErrInvalid.
func (c *Client) RemoveVolume(ctx context.Context, name string) error {
	if err := validate.VolumeName(name); err != nil {
		return err
	}
	if err := c.control.RemoveVolume(ctx, name); err != nil {
		return fmt.Errorf("remove volume %s: %w", name, err)
	}
	return nil
}
