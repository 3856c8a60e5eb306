package fleet

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// member finds one of the tenant's sandboxes, which another server may have made, by its
// id, its name or the start of its id.
func (t *Tenant) member(ctx context.Context, ref string) (*member, error) {
	if m := t.fleet.known(ref); m != nil && m.tenant == t.name {
		return m, nil
	}
	infos, err := t.ListAll(ctx, nil)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(infos, func(info core.Info) bool { return ref != "" && info.Name == ref }); i >= 0 {
		return t.fleet.add(infos[i].ID, t.name, nil), nil
	}
	infos = slices.DeleteFunc(infos, func(info core.Info) bool { return !strings.HasPrefix(info.ID, ref) })
	switch {
	case ref == "" || len(infos) == 0:
		return nil, fault.NotFound.Errorf("there is no sandbox %.40q", ref)
	case len(infos) > 1:
		return nil, fault.Invalid.Errorf("%q is the start of %d sandboxes' ids: give more of it", ref, len(infos))
	}
	return t.fleet.add(infos[0].ID, t.name, nil), nil
}

// Info describes a sandbox, in the tenant's own names.
func (t *Tenant) Info(ctx context.Context, sb *core.Sandbox) (core.Info, error) {
	info, err := sb.Info(ctx)
	return t.present(info), err
}

// Audit is [core.Client.AuditAfter] for a sandbox that may have ended.
func (t *Tenant) Audit(ctx context.Context, id string, cursor int64) (iter.Seq2[core.Event, error], error) {
	m, err := t.member(ctx, id)
	if err == nil {
		return t.fleet.client.AuditAfter(ctx, m.id, cursor), nil
	}
	ends, _ := t.ListEnded(ctx, nil) // If this fails, the first error stands.
	if slices.ContainsFunc(ends, func(end core.End) bool { return end.ID == id }) {
		return t.fleet.client.AuditAfter(ctx, id, cursor), nil
	}
	return nil, err
}

// List is [core.Client.List].
func (t *Tenant) List(ctx context.Context, labels map[string]string) ([]core.Info, error) {
	return t.list(ctx, labels, t.fleet.client.List)
}

// ListAll is [core.Client.ListAll].
func (t *Tenant) ListAll(ctx context.Context, labels map[string]string) ([]core.Info, error) {
	return t.list(ctx, labels, t.fleet.client.ListAll)
}

func (t *Tenant) list(
	ctx context.Context, labels map[string]string, list func(context.Context, map[string]string) ([]core.Info, error),
) ([]core.Info, error) {
	labels, err := t.label(labels)
	if err != nil {
		return nil, err
	}
	infos, err := list(ctx, labels)
	for i, info := range infos {
		infos[i] = t.present(info)
	}
	return infos, err
}

// ListEnded is [core.Client.ListEnded].
func (t *Tenant) ListEnded(ctx context.Context, labels map[string]string) ([]core.End, error) {
	labels, err := t.label(labels)
	if err != nil {
		return nil, err
	}
	ends, err := t.fleet.client.ListEnded(ctx, labels)
	for _, end := range ends {
		t.hideLabels(end.Labels)
	}
	return ends, err
}

func (t *Tenant) present(info core.Info) core.Info {
	t.hideLabels(info.Labels)
	for i, m := range info.Mounts {
		info.Mounts[i].Volume = strings.TrimPrefix(m.Volume, t.prefix)
	}
	return info
}

func (t *Tenant) hideLabels(labels map[string]string) {
	maps.DeleteFunc(labels, func(key, _ string) bool { return !t.sees(key) })
}
