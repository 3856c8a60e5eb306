package wsl

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/distro"
)

// A wslDriver keeps everything in the distribution, and imports that only in order
// to make something.
type wslDriver struct {
	host   driver.Host
	home   string // names this state folder there
	images images.Store
	system system
}

var (
	_ driver.VolumeKeeper = (*wslDriver)(nil)
	_ driver.Restarter    = (*wslDriver)(nil)
	_ driver.Measurer     = (*wslDriver)(nil)
	_ driver.Pruner       = (*wslDriver)(nil)
)

func (d *wslDriver) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	stream, _, err := d.open(ctx, distro.Request{Op: distro.Dial, Name: id})
	if err != nil {
		return nil, unlessImported(err, fault.NotFound)
	}
	return stream, nil
}

func (d *wslDriver) List(ctx context.Context) (statuses []driver.Status, err error) {
	reply, err := d.call(ctx, distro.Request{Op: distro.List}, nil)
	for _, entry := range reply.Entries {
		statuses = append(statuses, driver.Status{ID: entry.Name, Running: entry.Running, CreatedAt: entry.CreatedAt})
	}
	return statuses, unlessImported(err, nil)
}

func (d *wslDriver) Destroy(ctx context.Context, id string) error {
	_, err := d.call(ctx, distro.Request{Op: distro.Destroy, Name: id}, nil)
	return unlessImported(err, nil)
}

func (d *wslDriver) Stop(ctx context.Context, id string) error {
	_, err := d.call(ctx, distro.Request{Op: distro.Stop, Name: id}, nil)
	return unlessImported(err, fault.NotFound)
}

func (d *wslDriver) DiskUsage(
	ctx context.Context, ids, volumes []string,
) (bySandbox, byVolume map[string]int64, err error) {
	reply, err := d.call(ctx, distro.Request{Op: distro.Measure, Sandboxes: ids, Volumes: volumes}, nil)
	return reply.SandboxSizes, reply.VolumeSizes, unlessImported(err, nil)
}

func (d *wslDriver) Close() error { return nil }

func (d *wslDriver) Capabilities() driver.Capabilities {
	return driver.Capabilities{
		DiskIsMemory: true, StacksLayers: true, VolumeSubPaths: true, RuntimeIdleTimeout: 15 * time.Second,
	}
}

func (d *wslDriver) Prune(ctx context.Context) error {
	stored, err := d.images.List()
	if err != nil {
		return err
	}
	digests, err := d.host.Layers()
	if err != nil {
		return err
	}
	request := distro.Request{Op: distro.Prune}
	for digest := range digests {
		request.Keep = append(request.Keep, layerKey(digest))
	}
	for _, img := range stored {
		request.Keep = append(request.Keep, keyOf(img))
	}
	_, err = d.call(ctx, request, nil)
	return errors.Join(unlessImported(err, nil), d.images.Unpin(d.host.Exists), d.images.Prune())
}

func (d *wslDriver) CreateVolume(ctx context.Context, name string) error {
	if err := d.system.ensure(ctx); err != nil {
		return err
	}
	_, err := d.call(ctx, distro.Request{Op: distro.CreateVolume, Name: name}, nil)
	return err
}

func (d *wslDriver) Volumes(ctx context.Context) (volumes []driver.Volume, err error) {
	reply, err := d.call(ctx, distro.Request{Op: distro.Volumes}, nil)
	for _, entry := range reply.Entries {
		volumes = append(volumes, driver.Volume{Name: entry.Name, CreatedAt: entry.CreatedAt})
	}
	return volumes, unlessImported(err, nil)
}

func (d *wslDriver) RemoveVolume(ctx context.Context, name string) error {
	_, err := d.call(ctx, distro.Request{Op: distro.RemoveVolume, Name: name}, nil)
	return unlessImported(err, fault.NotFound)
}

// unlessImported returns err, or instead if there is no distribution.
func unlessImported(err, instead error) error {
	if errors.Is(err, errNotImported) {
		return instead
	}
	return err
}
