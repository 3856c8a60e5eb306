package local

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/hostpath"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// bindsOf plans the user's mounts.
func (d *localDriver) bindsOf(ctx context.Context, mounts []driver.Mount) ([]jail.Bind, error) {
	binds := make([]jail.Bind, len(mounts))
	for i, m := range mounts {
		binds[i].Target = m.Target
		if m.Writable {
			binds[i].Access = jail.Writable
		}
		if m.Volume != "" {
			binds[i].Path, binds[i].SubPath = d.path(volumesDir, m.Volume, volumeData), m.SubPath
			continue
		}
		source, err := hostpath.Check(ctx, m, d.host.Home, jail.CanGuardSockets())
		if err != nil {
			return nil, fault.Classify(err)
		}
		binds[i].Source = jail.Source{Path: source.Path, Callers: true}
		binds[i].Guarded, binds[i].Hidden = source.IsDir, source.Hidden
	}
	return binds, nil
}
