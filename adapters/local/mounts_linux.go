package local

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/hostpath"
)

// bindsOf plans the user's mounts. home is Tiffin's state folder.
func bindsOf(ctx context.Context, mounts []driver.Mount, home string) ([]jail.Bind, error) {
	binds := make([]jail.Bind, len(mounts))
	for i, m := range mounts {
		source, err := hostpath.Check(ctx, m, home, jail.CanGuardSockets())
		if err != nil {
			return nil, fault.Classify(err)
		}
		binds[i] = jail.Bind{
			Source: jail.Source{Path: source.Path, Callers: true}, Target: m.Target,
			Guarded: source.IsDir, Hidden: source.Hidden,
		}
		if m.Writable {
			binds[i].Access = jail.Writable
		}
	}
	return binds, nil
}
