package firecracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tiffin-sandbox/tiffin/adapters/firecracker/internal/disk"
	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/adapters/internal/enforce"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	defaultImage = "python:3.13-slim"

	// A machine has a size even if its sandbox has no limits.
	defaultMemory = 2 << 30
	defaultDisk   = 10 << 30
	defaultCPUs   = 2
	maxCPUs       = 32 // Firecracker's
)

// vmDriver keeps its state in two folders under Home/firecracker: "machines", with
// one folder for each, and "cache".
type vmDriver struct {
	settings
	host     driver.Host
	machines string
	cache    cache
}

func open(a Adapter, host driver.Host) (driver.Driver, error) {
	dir := filepath.Join(host.Home, name)
	s, err := resolve(a, dir)
	if err != nil {
		return nil, err
	}
	d := &vmDriver{
		settings: s,
		host:     host,
		machines: filepath.Join(dir, "machines"),
		cache:    cache(filepath.Join(dir, "cache")),
	}
	if err := os.MkdirAll(d.machines, 0o700); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *vmDriver) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	switch {
	case len(spec.Mounts) > 0:
		return nil, &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Mounts",
			Reason: "a microVM shares no files with its host",
			Hint:   "copy them in",
		}
	case spec.Toolchains:
		return nil, &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Toolchains",
			Reason: "a microVM cannot see this machine's toolchains",
			Hint:   "use an image that has the tools, or the local backend",
		}
	case spec.Limits.Disk > disk.MaxScratch:
		return nil, &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Limits.Disk",
			Reason: fmt.Sprintf("a microVM's disk holds at most %d TiB", disk.MaxScratch>>40),
		}
	}
	img, err := d.store().ForSandbox(ctx, spec, defaultImage)
	if err != nil {
		return nil, err
	}
	files, err := d.systemFiles(ctx)
	if err != nil {
		return nil, err
	}
	var stacked int
	if files[imageFile], stacked, err = d.cache.disk(ctx, img, spec.Layers[:spec.Baseline]); err != nil {
		return nil, err
	}
	machine, err := d.boot(ctx, spec, files, false)
	if err != nil {
		return nil, err
	}
	machine.Image, machine.ImageID, machine.Layers = img.Name, img.ID, img.DiffIDs()
	machine.Stacked, machine.Config = stacked, img.RawSettings()
	machine.Env, machine.User, machine.Workdir = img.Config.Env, img.Config.User, img.Config.WorkingDir
	return machine, nil
}

// boot powers a machine on: a new one, or with restart one that has its disks. The files
// are paths in the cache, by the names that they have in the machine's folder.
func (d *vmDriver) boot(
	ctx context.Context, spec driver.Spec, files map[string]string, restart bool,
) (*driver.Machine, error) {
	b := boot{settings: d.settings, machine: d.machine(spec.ID), id: spec.ID, files: files, restart: restart}
	b.limits, b.cpus = sizeOf(spec.Limits)
	conn, report, err := b.run(ctx)
	if err != nil {
		return nil, err
	}
	enforced, err := enforcedOf(b.limits, spec.Required, report.Missing)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &driver.Machine{
		Conn: conn, Steady: true, Isolation: driver.VirtualMachine, Enforced: enforced, KeepsDisk: true,
	}, nil
}

// systemFiles returns the kernel and the RAM disk, as boot takes them.
func (d *vmDriver) systemFiles(ctx context.Context) (map[string]string, error) {
	guest, err := d.host.Guest(ctx, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	files := make(map[string]string)
	if files[kernelFile], err = d.cache.kernel(ctx, d.kernel); err != nil {
		return nil, err
	}
	files[initrdFile], err = d.cache.initrd(ctx, files[kernelFile], guest, d.modules)
	return files, err
}

func (d *vmDriver) store() images.Store {
	return images.Store{Home: d.host.Home, Progress: d.host.Progress}
}

// sizeOf fills in the limits that every machine has, and counts its processors.
func sizeOf(limits driver.Limits) (_ driver.Limits, cpus int) {
	limits.Memory = cmp.Or(limits.Memory, defaultMemory)
	limits.Disk = cmp.Or(limits.Disk, defaultDisk)
	return limits, int(min(math.Ceil(cmp.Or(limits.CPUs, defaultCPUs)), float64(runtime.NumCPU()), maxCPUs))
}

// enforcedOf returns the limits that hold, or why a required one does not. missing
// has the controllers that the machine's kernel lacks.
func enforcedOf(limits, required driver.Limits, missing map[string]string) (driver.Limits, error) {
	gap := func(controller, option string) string {
		if missing[controller] == "" {
			return ""
		}
		return "use a kernel with CONFIG_" + option
	}
	return enforce.Gaps{
		Memory: gap(cgroup.Memory, "MEMCG"),
		CPUs:   gap(cgroup.CPU, "CFS_BANDWIDTH"),
		PIDs:   gap(cgroup.PIDs, "CGROUP_PIDS"),
	}.Apply(limits, required)
}

func (d *vmDriver) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	return d.machine(id).dial(ctx)
}

func (d *vmDriver) List(context.Context) ([]driver.Status, error) {
	entries, err := os.ReadDir(d.machines)
	if err != nil {
		return nil, err
	}
	var statuses []driver.Status
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && info.IsDir() {
			statuses = append(statuses, driver.Status{
				ID:        entry.Name(),
				Running:   d.machine(entry.Name()).running(),
				CreatedAt: info.ModTime(),
			})
		}
	}
	return statuses, nil
}

func (d *vmDriver) Destroy(ctx context.Context, id string) error {
	m := d.machine(id)
	if err := m.kill(ctx); err != nil {
		return err
	}
	return os.RemoveAll(string(m))
}

func (d *vmDriver) Close() error { return nil }

func (d *vmDriver) machine(id string) machine { return machine(filepath.Join(d.machines, id)) }
