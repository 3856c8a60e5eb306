package firecracker

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

var (
	_ driver.Restarter = (*vmDriver)(nil)
	_ driver.Measurer  = (*vmDriver)(nil)
	_ driver.Pruner    = (*vmDriver)(nil)
)

func (d *vmDriver) Stop(ctx context.Context, id string) error {
	m := d.machine(id)
	if err := m.kill(ctx); err != nil {
		return err
	}
	return fault.Classify(jail.Sync(string(m)))
}

// Start boots the machine's own disks, with the kernel and the guest as they are now.
func (d *vmDriver) Start(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	if err := d.machine(spec.ID).kill(ctx); err != nil {
		return nil, err
	}
	files, err := d.systemFiles(ctx)
	if err != nil {
		return nil, err
	}
	return d.boot(ctx, spec, files, true)
}

// reuseFiles is createFiles for a machine that has run before.
func (b *boot) reuseFiles() (int64, error) {
	scratch, err := os.Stat(b.machine.inRoot(scratchFile))
	if err != nil {
		return 0, fault.Classify(err)
	}
	link, _ := os.Readlink(b.machine.inRoot(".")) // Without a jailer, it is no link.
	if b.jailer != "" && link != b.rootName() {
		return 0, fault.Unsupported.Errorf("it was made without this jailer, or with another Firecracker's name: " +
			"start it with the settings that made it")
	}
	// All else in its root is of the last run, and a jailer makes its own files anew.
	entries, err := os.ReadDir(b.machine.inRoot("."))
	errs := []error{err, os.RemoveAll(b.machine.console())}
	for _, entry := range entries {
		if entry.Name() != scratchFile && entry.Name() != imageFile {
			errs = append(errs, os.RemoveAll(b.machine.inRoot(entry.Name())))
		}
	}
	return scratch.Size(), errors.Join(append(errs, b.linkFiles())...)
}

func (d *vmDriver) DiskUsage(_ context.Context, ids, _ []string) (bySandbox, byVolume map[string]int64, err error) {
	bySandbox = make(map[string]int64)
	for _, id := range ids {
		if info, err := os.Stat(d.machine(id).inRoot(scratchFile)); err == nil {
			bySandbox[id] = allocatedSize(info)
		}
	}
	return bySandbox, nil, nil
}

// CacheSize implements driver.CacheMeasurer.
func (d *vmDriver) CacheSize(context.Context) (int64, error) {
	entries, err := os.ReadDir(string(d.cache))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	var total int64
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // It may just have been evicted.
			total += allocatedSize(info)
		}
	}
	return total, err
}

// allocatedSize returns what a file takes of the disk, which leaves out its holes.
func allocatedSize(info fs.FileInfo) int64 {
	const statBlock = 512
	return info.Sys().(*syscall.Stat_t).Blocks * statBlock
}

func (d *vmDriver) Prune(context.Context) error {
	held, err := d.host.Layers()
	if err != nil {
		return err
	}
	return errors.Join(d.cache.prune(held), d.store().Unpin(d.host.Exists), d.store().Prune())
}
