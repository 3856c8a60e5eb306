package apple

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tiffin-sandbox/tiffin/core/driver"
)

var (
	_ driver.Restarter = (*appleDriver)(nil)
	_ driver.Measurer  = (*appleDriver)(nil)
)

// Stop has the service end the container, which unmounts its disk.
func (d *appleDriver) Stop(ctx context.Context, id string) error {
	info, err := d.inspect(ctx, id)
	if err != nil || info.Status.State == "stopped" {
		return err
	}
	// The guest ignores every other signal.
	_, err = d.call(ctx, "stop", "--signal", "SIGKILL", namePrefix+id)
	return err
}

func (d *appleDriver) Start(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	size, err := machineSize(spec.Limits, spec.Required, runtime.NumCPU())
	if err != nil {
		return nil, err
	}
	if err := d.Stop(ctx, spec.ID); err != nil {
		return nil, err
	}
	// The container keeps its shares. Making them again checks the mounts, and brings
	// the guest and each single file up to date.
	if err := os.RemoveAll(d.sandboxDir(spec.ID)); err != nil {
		return nil, err
	}
	if _, err := d.mountFlags(ctx, spec); err != nil {
		return nil, err
	}
	if _, err := d.call(ctx, "start", namePrefix+spec.ID); err != nil {
		return nil, err
	}
	conn, err := d.Dial(ctx, spec.ID)
	if err != nil {
		return nil, fmt.Errorf("reach the guest: %w", err)
	}
	return &driver.Machine{
		Conn: conn, Image: spec.Image, Isolation: driver.VirtualMachine, Enforced: size, KeepsDisk: true,
	}, nil
}

// DiskUsage measures only volumes. The service does not say how large one container is.
func (d *appleDriver) DiskUsage(
	ctx context.Context, _, volumes []string,
) (bySandbox, byVolume map[string]int64, err error) {
	byVolume = make(map[string]int64)
	for _, name := range volumes {
		// A folder that cannot be read is skipped.
		_ = filepath.WalkDir(d.volumeDir(name), func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return ctx.Err()
			}
			if info, err := entry.Info(); err == nil {
				byVolume[name] += info.Size()
			}
			return ctx.Err()
		})
	}
	return nil, byVolume, ctx.Err()
}
