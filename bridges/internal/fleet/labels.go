package fleet

import (
	"context"
	"maps"
	"strings"
)

// SetLabels replaces those of a sandbox's labels that the tenant can see.
func (t *Tenant) SetLabels(ctx context.Context, id string, labels map[string]string) error {
	sb, err := t.Use(ctx, id)
	if err != nil {
		return err
	}
	if labels, err = t.label(labels); err != nil {
		return err
	}
	info, err := sb.Info(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(info.Labels, func(key, _ string) bool { return !strings.HasPrefix(key, reservedLabels) })
	maps.Copy(labels, info.Labels)
	return sb.SetLabels(ctx, labels)
}
