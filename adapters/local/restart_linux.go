package local

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// bindsFile, in the folder of a sandbox with toolchains, holds the binds of its image.
// They depend on the environment of its creator, and each has a writable folder that
// is known only by its place in the list.
const (
	bindsFile    = "binds.json"
	bindsVersion = 1
)

type storedBinds struct {
	Version int         `json:"version"`
	Binds   []jail.Bind `json:"binds"`
}

var (
	_ driver.Restarter = (*localDriver)(nil)
	_ driver.Measurer  = (*localDriver)(nil)
)

func (d *localDriver) Stop(ctx context.Context, id string) error { return jail.Stop(ctx, d.dir(id)) }

func (d *localDriver) Start(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	return d.boot(ctx, spec, true)
}

func (d *localDriver) saveBinds(id string, binds []jail.Bind) error {
	data, err := json.Marshal(storedBinds{Version: bindsVersion, Binds: binds})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(d.dir(id), bindsFile), data, 0o600)
}

// restoreBinds gives an image the binds that a sandbox first had, if they were saved.
func (d *localDriver) restoreBinds(id string, img *image) error {
	data, err := os.ReadFile(filepath.Join(d.dir(id), bindsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var stored storedBinds
	if json.Unmarshal(data, &stored) != nil || stored.Version != bindsVersion {
		return fault.Invalid.Errorf("the list of its toolchains is damaged, or from a later Tiffin")
	}
	img.binds = stored.Binds
	for i := range img.binds {
		bind := &img.binds[i]
		if bind.Access != jail.CopyOnWrite {
			continue
		}
		bind.Hidden = credentialsIn(bind.Path) // The user may have logged in since.
		if _, err := os.Stat(bind.Path); errors.Is(err, fs.ErrNotExist) {
			// The toolchain is gone, which must not keep anybody from the sandbox's own files.
			bind.Callers = false
			if bind.Path, err = d.layer("empty", nil, func(*layerWriter) {}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *localDriver) DiskUsage(
	ctx context.Context, ids, volumes []string,
) (bySandbox, byVolume map[string]int64, err error) {
	measure := func(names []string, dirOf func(string) string) (map[string]int64, error) {
		dirs := make(map[string]string, len(names))
		for _, name := range names {
			dirs[name] = dirOf(name)
		}
		return jail.Measure(ctx, dirs, func() (jail.Guest, error) { return d.guest(ctx) })
	}
	bySandbox, err = measure(ids, d.dir)
	if err != nil {
		return nil, nil, err
	}
	byVolume, err = measure(volumes, func(name string) string { return d.path(volumesDir, name) })
	return bySandbox, byVolume, err
}

// CacheSize implements driver.CacheMeasurer. An unpacked layer never changes, so each is
// measured once.
func (d *localDriver) CacheSize(ctx context.Context) (int64, error) {
	var total int64
	unmeasured := make(map[string]string)
	for _, dir := range d.contents(unpackedDir) {
		if size, known := d.layerSizes.Load(dir); known {
			total += size.(int64)
		} else {
			unmeasured[dir] = dir
		}
	}
	sizes, err := jail.Measure(ctx, unmeasured, func() (jail.Guest, error) { return d.guest(ctx) })
	if err != nil {
		return 0, err
	}
	for dir, size := range sizes {
		d.layerSizes.Store(dir, size)
		total += size
	}
	return total, nil
}
