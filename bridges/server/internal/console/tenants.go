package console

import (
	"context"
	"iter"
	"slices"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
)

// ViewOf returns the view of a server's key. An operator's has the sandboxes of every key.
// Whatever it does to one, it does as that sandbox's tenant and so within the bounds.
func ViewOf(f *fleet.Fleet, tenant *fleet.Tenant, isOperator bool) View {
	return serverView{fleet: f, tenant: tenant, isOperator: isOperator}
}

type serverView struct {
	fleet      *fleet.Fleet
	tenant     *fleet.Tenant
	isOperator bool
}

// tenantFor returns the tenant as whom to look for a sandbox.
func (v serverView) tenantFor(ctx context.Context, id string) *fleet.Tenant {
	if v.isOperator {
		if owner := v.fleet.OwnerOf(ctx, id); owner != nil {
			return owner
		}
	}
	return v.tenant
}

func (v serverView) List(ctx context.Context) ([]Sandbox, error) {
	if v.isOperator {
		all, err := ClientView{Client: v.fleet.Client()}.List(ctx)
		return slices.DeleteFunc(all, func(sandbox Sandbox) bool { return sandbox.Owner == "" }), err
	}
	infos, err := v.tenant.ListAll(ctx, nil)
	return lists.Map(infos, func(info core.Info) Sandbox { return Sandbox{Info: info, Owner: v.tenant.Name()} }), err
}

func (v serverView) DiskUsage(ctx context.Context) ([]Usage, error) {
	if v.isOperator {
		return ClientView{Client: v.fleet.Client()}.DiskUsage(ctx)
	}
	usage, err := v.tenant.DiskUsage(ctx)
	return lists.Map(usage.Items, func(item core.Usage) Usage {
		item.Labels, item.Tenant = nil, "" // These are in the server's own terms.
		return Usage{Usage: item, Owner: v.tenant.Name()}
	}), err
}

func (v serverView) Find(ctx context.Context, id string) (Sandbox, *core.Sandbox, error) {
	tenant := v.tenantFor(ctx, id)
	sb, err := tenant.Peek(ctx, id)
	if err != nil {
		return Sandbox{}, nil, err
	}
	info, err := tenant.Info(ctx, sb)
	return Sandbox{Info: info, Owner: tenant.Name()}, sb, err
}

func (v serverView) Audit(ctx context.Context, id string, cursor int64) (iter.Seq2[core.Event, error], error) {
	return v.tenantFor(ctx, id).Audit(ctx, id, cursor)
}

func (v serverView) Start(ctx context.Context, id string) error {
	sb, err := v.tenantFor(ctx, id).Use(ctx, id)
	if err != nil {
		return err
	}
	return sb.Resume(ctx)
}

func (v serverView) Stop(ctx context.Context, id string) error {
	return v.tenantFor(ctx, id).Stop(ctx, id, stopReason)
}

func (v serverView) Kill(ctx context.Context, id string) error {
	return v.tenantFor(ctx, id).Kill(ctx, id)
}

func (v serverView) Fork(ctx context.Context, id string) (string, error) {
	forks, err := v.tenantFor(ctx, id).ForkMany(ctx, id, 1, core.ForkOptions{})
	if err != nil {
		return "", err
	}
	return forks[0].ID(), nil
}
