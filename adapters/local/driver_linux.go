package local

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/enforce"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// localDriver keeps its state under Home/local: "sandboxes" has one folder for each,
// "layers" what it generates of images, and the rest is listed at unpackedDir.
type localDriver struct {
	layerSizes sync.Map // the bytes of each unpacked layer that has been measured, by path

	host              driver.Host
	system            system
	ids               jail.IDs
	sandboxes, layers string
	// installed is the guest that AppArmor lets make namespaces, if it takes one.
	installed string
}

func open(ctx context.Context, host driver.Host) (driver.Driver, error) {
	dir := filepath.Join(host.Home, name)
	d := &localDriver{
		host: host, system: readSystem(),
		sandboxes: filepath.Join(dir, "sandboxes"), layers: filepath.Join(dir, "layers"),
	}
	err := d.probe(ctx)
	if err == nil {
		d.ids, err = jail.FindIDs()
	}
	if err == nil {
		err = errors.Join(os.MkdirAll(d.sandboxes, 0o700), os.MkdirAll(d.layers, 0o700))
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *localDriver) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	return d.boot(ctx, spec, false)
}

// boot launches a sandbox's guest: on new files, or with restart on those that it has.
func (d *localDriver) boot(ctx context.Context, spec driver.Spec, restart bool) (*driver.Machine, error) {
	guest, err := d.guest(ctx)
	if err != nil {
		return nil, err
	}
	img, err := d.image(ctx, spec)
	if err != nil {
		return nil, err
	}
	if img.release != nil {
		defer img.release()
	}
	if restart && spec.Toolchains {
		if err := d.restoreBinds(spec.ID, img); err != nil {
			return nil, err
		}
	}
	mounts, err := d.bindsOf(ctx, spec.Mounts)
	if err != nil {
		return nil, err
	}

	stacked, err := d.stack(ctx, spec.Layers)
	if err != nil {
		return nil, err
	}

	limits := spec.Limits
	// Only files in memory can be bounded without root, and they count as memory.
	inMemory := spec.Required.Disk != 0
	if inMemory && spec.Required.Memory == 0 && limits.Disk > limits.Memory/2 {
		limits.Memory += limits.Disk
	}
	conn, report, err := jail.Launch(ctx, guest, jail.Plan{
		ID: spec.ID, Dir: d.dir(spec.ID), Binds: append(img.binds, mounts...),
		Layers:  slices.Concat(stacked, img.layers),
		Stacked: len(stacked), Inherited: max(len(stacked)-spec.Baseline, 0),
		Limits: cgroup.Limits{Memory: limits.Memory, CPUs: limits.CPUs, PIDs: limits.PIDs},
		Disk:   limits.Disk, InMemory: inMemory, Restart: restart,
	})
	if errors.Is(err, driver.ErrUnavailable) {
		if cause := d.tryNamespaces(ctx); cause != nil {
			err = cause
		}
	}
	if err != nil {
		return nil, err
	}
	enforced, err := enforce.Gaps(report.Gaps()).Apply(limits, spec.Required)
	if err == nil && !restart {
		err = d.pin(spec.ID, img)
	}
	if err == nil && !restart && spec.Toolchains {
		err = d.saveBinds(spec.ID, img.binds)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &driver.Machine{
		Conn: conn, Steady: true, Isolation: driver.SharedKernel, Enforced: enforced,
		KeepsDisk: !report.InMemory, ImageID: img.id, Stacked: len(stacked),
		Image: img.name, Layers: img.diffIDs, Env: img.env, User: img.user, Workdir: img.workdir,
		Config: img.config,
	}, nil
}

func (d *localDriver) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	return jail.Dial(ctx, d.dir(id))
}

func (d *localDriver) List(context.Context) ([]driver.Status, error) {
	entries, err := os.ReadDir(d.sandboxes)
	if err != nil {
		return nil, err
	}
	var statuses []driver.Status
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && info.IsDir() {
			statuses = append(statuses, driver.Status{
				ID:        entry.Name(),
				Running:   jail.Running(d.dir(entry.Name())),
				CreatedAt: info.ModTime(),
			})
		}
	}
	return statuses, nil
}

func (d *localDriver) Destroy(ctx context.Context, id string) error {
	return jail.Destroy(ctx, d.dir(id), d.path(trashDir), func() (jail.Guest, error) { return d.guest(ctx) })
}

func (d *localDriver) Close() error { return nil }

func (d *localDriver) Capabilities() driver.Capabilities {
	return driver.Capabilities{HostImage: true, DiskIsMemory: true, StacksLayers: true, VolumeSubPaths: true}
}

func (d *localDriver) dir(id string) string { return filepath.Join(d.sandboxes, id) }

func (d *localDriver) guest(ctx context.Context) (jail.Guest, error) {
	if d.installed != "" {
		return jail.Guest{Path: d.installed, Launcher: true}, nil
	}
	path, err := d.host.Guest(ctx, runtime.GOARCH)
	return jail.Guest{Path: path}, err
}
