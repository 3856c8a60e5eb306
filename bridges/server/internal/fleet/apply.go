package fleet

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// Apply brings a sandbox's work home to a checkout on the server's host. Only a private
// server does that: it runs git there, in a folder that a tenant could have written to.
func (t *Tenant) Apply(ctx context.Context, ref string, opts core.ApplyOptions) (core.Applied, error) {
	if !t.fleet.bounds.Private {
		shared := fault.Permission.Errorf("a shared server does not change the checkouts on its host")
		return core.Applied{}, fault.WithHint(shared, "get the patch, and apply that")
	}
	sb, err := t.Use(ctx, ref)
	if err != nil {
		return core.Applied{}, err
	}
	return sb.Apply(ctx, opts)
}
