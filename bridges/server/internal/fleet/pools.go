package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"

	"github.com/tiffin-sandbox/tiffin/core"
)

// A pool holds sandboxes that belong to no tenant yet.
type pool struct {
	*core.Pool
	spec core.Spec
}

// AddPool keeps size sandboxes of an image ready. Call it before the fleet is used.
func (f *Fleet) AddPool(ctx context.Context, image string, size int) error {
	backend := f.client.Capabilities()
	spec := core.Spec{Image: f.bounds.imageOr(image, backend)}
	spec.Limits, _ = f.bounds.limit(core.Limits{}, backend) // Asking for nothing is within any bounds.
	ready, err := f.client.NewPool(ctx, spec, size)
	if err != nil {
		return fmt.Errorf("the pool of %s: %w", cmp.Or(spec.Image, "the default image"), err)
	}
	f.pools = append(f.pools, pool{ready, spec})
	return nil
}

// create makes a sandbox, or takes one from a pool if spec sets nothing that a
// running sandbox cannot be given.
func (f *Fleet) create(ctx context.Context, spec core.Spec) (*core.Sandbox, error) {
	fixed := spec
	fixed.Labels, fixed.TTL, fixed.Tenant = nil, 0, ""
	if len(fixed.Env)+len(fixed.Mounts)+len(fixed.Secrets) == 0 {
		fixed.Env, fixed.Mounts, fixed.Secrets = nil, nil, nil
	}
	_, hasClientFiles := control.HostFilesOf(ctx)
	for _, p := range f.pools {
		if !hasClientFiles && reflect.DeepEqual(fixed, p.spec) {
			if sb, err := f.take(ctx, p, spec); sb != nil || err != nil {
				return sb, err
			}
			break
		}
	}
	return f.client.Create(ctx, spec)
}

// take returns a sandbox of a pool's, or nil if the one that was next has waited so long
// that its run would be cut short.
func (f *Fleet) take(ctx context.Context, p pool, spec core.Spec) (*core.Sandbox, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	sb, err := p.Get(ctx)
	if err != nil {
		return nil, err
	}
	info, err := sb.Info(ctx)
	if err == nil && f.bounds.Lifetime > 0 {
		needed := cmp.Or(max(spec.TTL, 0), f.bounds.Lifetime/2)
		if time.Since(info.CreatedAt)+needed > f.bounds.Lifetime {
			return nil, sb.Kill(ctx)
		}
	}
	if err == nil {
		_, err = sb.Renew(ctx, spec.TTL)
	}
	if err == nil {
		err = sb.SetLabels(ctx, spec.Labels)
	}
	if err != nil {
		return nil, errors.Join(err, sb.Kill(ctx))
	}
	return sb, nil
}
