package docker

import (
	"context"
	"errors"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

var (
	_ driver.Restarter = (*dockerDriver)(nil)
	_ driver.Measurer  = (*dockerDriver)(nil)
)

// Stop leaves the container's files to the daemon, which syncs them as it unmounts them.
func (d *dockerDriver) Stop(ctx context.Context, id string) error {
	err := d.api.ContainerStop(ctx, containerName(id), container.StopOptions{Timeout: new(0)})
	if errdefs.IsNotFound(err) {
		return fault.NotFound.Errorf("its container is gone")
	}
	return failed("stop the container", err)
}

func (d *dockerDriver) Start(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	daemon, err := d.describe(ctx)
	if err != nil {
		return nil, err
	}
	// The container keeps its settings. Planning them again checks that its mounts are
	// still safe, and that its limits still hold.
	p := d.newPlan(spec.ID, daemon)
	if err := d.addMounts(ctx, p, daemon, spec.Mounts); err != nil {
		return nil, err
	}
	enforced, err := p.addLimits(daemon, spec)
	if err != nil {
		return nil, err
	}
	if err := d.Stop(ctx, spec.ID); err != nil {
		return nil, err
	}
	if err := d.startContainer(ctx, spec.ID); err != nil {
		return nil, err
	}
	conn, err := d.dialNew(ctx, spec.ID)
	if err != nil {
		return nil, err
	}
	return &driver.Machine{
		Conn: conn, Image: spec.Image, Isolation: driver.SharedKernel, Enforced: enforced,
		KeepsDisk: true, KeepsGuest: true,
	}, nil
}

func (d *dockerDriver) DiskUsage(
	ctx context.Context, ids, volumes []string,
) (bySandbox, byVolume map[string]int64, err error) {
	bySandbox = make(map[string]int64)
	for _, id := range ids {
		info, _, err := d.api.ContainerInspectWithRaw(ctx, containerName(id), true)
		if err := failed("measure a container", err); err != nil && !errors.Is(err, fault.NotFound) {
			return nil, nil, err
		}
		if err == nil && info.SizeRw != nil {
			bySandbox[id] = *info.SizeRw
		}
	}
	if len(volumes) == 0 {
		return bySandbox, nil, nil
	}

	// The daemon measures all its volumes or none.
	usage, err := d.api.DiskUsage(ctx, types.DiskUsageOptions{Types: []types.DiskUsageObject{types.VolumeObject}})
	if err != nil {
		return nil, nil, failed("measure the volumes", err)
	}
	byVolume = make(map[string]int64)
	for _, v := range usage.Volumes {
		if v.Labels[labelOwner] == d.owner && v.UsageData != nil {
			byVolume[v.Labels[labelVolume]] = max(v.UsageData.Size, 0)
		}
	}
	return bySandbox, byVolume, nil
}
