package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// CreateVolume makes an empty volume on the primary backend.
func (e *Engine) CreateVolume(ctx context.Context, name string) error {
	keeper, err := e.primary.volumeKeeper()
	if err != nil {
		return err
	}
	return fault.DiskFull(keeper.CreateVolume(ctx, name))
}

// Volumes returns the volumes of the primary backend, by name.
func (e *Engine) Volumes(ctx context.Context) ([]driver.Volume, error) {
	keeper, err := e.primary.volumeKeeper()
	if err != nil {
		return nil, err
	}
	volumes, err := keeper.Volumes(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(volumes, func(a, b driver.Volume) int { return cmp.Compare(a.Name, b.Name) })
	return volumes, nil
}

// RemoveVolume removes a volume that no sandbox mounts, not even a stopped one.
func (e *Engine) RemoveVolume(ctx context.Context, name string) error {
	keeper, err := e.primary.volumeKeeper()
	if err != nil {
		return err
	}
	unlock, err := filelock.Exclusive(ctx, e.volumesLockPath())
	if err != nil {
		return err
	}
	defer unlock()

	infos, err := e.List(ctx, nil, true)
	if err != nil {
		return err
	}
	mountsIt := func(mount driver.Mount) bool { return mount.Volume == name }
	for _, info := range infos {
		if info.Backend == e.primary.name && slices.ContainsFunc(info.Mounts, mountsIt) {
			return fault.WithHint(fault.Invalid.Errorf("sandbox %s mounts it", info.ID), "kill that first")
		}
	}
	return keeper.RemoveVolume(ctx, name)
}

// reserveVolumes makes the volumes that mounts name, if they are missing. It keeps
// RemoveVolume waiting until release is called, by when the sandbox has its record.
func (e *Engine) reserveVolumes(ctx context.Context, b *backend, mounts []driver.Mount) (release func(), err error) {
	var names []string
	for _, mount := range mounts {
		if mount.Volume != "" {
			names = append(names, mount.Volume)
		}
	}
	if len(names) == 0 {
		return func() {}, nil
	}
	keeper, err := b.volumeKeeper()
	if err != nil {
		return nil, err
	}
	release, err = filelock.Shared(ctx, e.volumesLockPath())
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		err := keeper.CreateVolume(ctx, name)
		if err != nil && !errors.Is(err, fault.Exists) {
			release()
			return nil, fmt.Errorf("create volume %s: %w", name, err)
		}
	}
	return release, nil
}

func (e *Engine) volumesLockPath() string { return filepath.Join(e.opts.Home, "volumes.lock") }

func (b *backend) volumeKeeper() (driver.VolumeKeeper, error) {
	keeper, ok := b.Driver.(driver.VolumeKeeper)
	if !ok {
		none := fault.Unsupported.Errorf("the %s backend has no named volumes", b.name)
		return nil, fault.WithHint(none, "use another, or copy the files in and out")
	}
	return keeper, nil
}
