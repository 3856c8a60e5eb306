package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// maxVolumeName leaves room for the tenant's prefix in a DNS label.
const maxVolumeName = 48

// CreateVolume makes an empty volume.
func (t *Tenant) CreateVolume(ctx context.Context, name string) error {
	if len(name) > maxVolumeName || strings.HasPrefix(name, "-") || name == "" {
		return fault.Invalid.Errorf(
			"%.80q is not a volume's name: use up to %d lower-case letters, digits and inner hyphens",
			name, maxVolumeName)
	}
	// No other volume of the tenant's may be made between the count and this one.
	lock, err := t.fleet.files.Lock(ctx, "server/"+t.prefix+"volumes.lock")
	if err != nil {
		return fault.DiskFull(err)
	}
	defer lock.Remove()
	have, err := t.Volumes(ctx)
	switch limit := t.fleet.bounds.MaxVolumes; {
	case err != nil:
		return err
	case slices.ContainsFunc(have, func(v core.Volume) bool { return v.Name == name }):
		return fault.Exists.Errorf("there is a volume %q already", name)
	case over(len(have)+1, limit):
		return fault.Limit.Errorf("this key has its limit of %d volumes (limits.volumes_per_key): remove one", limit)
	}
	if err := t.fleet.admitStorage(ctx, t.name); err != nil {
		return err
	}
	return t.reword(t.fleet.client.CreateVolume(ctx, t.prefix+name))
}

// Volumes lists the tenant's volumes, by name.
func (t *Tenant) Volumes(ctx context.Context) ([]core.Volume, error) {
	all, err := t.fleet.client.Volumes(ctx)
	var own []core.Volume
	for _, volume := range all {
		var ok bool
		volume.Name, ok = strings.CutPrefix(volume.Name, t.prefix)
		if ok {
			own = append(own, volume)
		}
	}
	return own, err
}

// RemoveVolume removes a volume that no sandbox mounts.
func (t *Tenant) RemoveVolume(ctx context.Context, name string) error {
	return t.reword(t.fleet.client.RemoveVolume(ctx, t.prefix+name))
}

// makeVolumes makes the volumes of mounts that are new, and puts in their real names.
func (t *Tenant) makeVolumes(ctx context.Context, mounts []core.Mount) error {
	for i, m := range mounts {
		if m.Volume == "" {
			continue
		}
		if err := t.CreateVolume(ctx, m.Volume); err != nil && !errors.Is(err, core.ErrExists) {
			return err
		}
		mounts[i].Volume = t.prefix + m.Volume
	}
	return nil
}
