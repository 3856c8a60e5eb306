package fleet

import (
	"context"
	"maps"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	// ReservedLabels starts the keys that clients can neither set nor see.
	ReservedLabels = "tiffin."
	tenantLabel    = ReservedLabels + "tenant"
)

// WithReservedLabels returns the tenant for a bridge that keeps reserved labels of its own, whose
// keys start with prefix. It can give those to a new sandbox, see them and list by
// them. The bridge must pass its clients' labels through [CheckLabels].
func (t *Tenant) WithReservedLabels(prefix string) *Tenant {
	bridge := *t
	bridge.reservedPrefix = prefix
	return &bridge
}

// SetLabels replaces a sandbox's labels, but for the reserved ones, which never change.
func (t *Tenant) SetLabels(ctx context.Context, id string, labels map[string]string) error {
	sb, err := t.Use(ctx, id)
	if err == nil {
		err = CheckLabels(labels)
	}
	if err != nil {
		return err
	}
	info, err := sb.Info(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(info.Labels, func(key, _ string) bool { return !IsReserved(key) })
	maps.Copy(info.Labels, labels)
	return sb.SetLabels(ctx, info.Labels)
}

// IsReserved reports whether a label's key is the server's.
func IsReserved(key string) bool { return strings.HasPrefix(key, ReservedLabels) }

// CheckLabels refuses a reserved key among those that a client gave.
func CheckLabels[V any](labels map[string]V) error {
	for key := range labels {
		if IsReserved(key) {
			return errReserved(key)
		}
	}
	return nil
}

func errReserved(key string) error {
	return fault.Invalid.Errorf("the label %.80q is the server's: use a key that does not start with %q",
		key, ReservedLabels)
}

func (t *Tenant) sees(key string) bool {
	return !IsReserved(key) || t.reservedPrefix != "" && strings.HasPrefix(key, t.reservedPrefix)
}

// label returns a tenant's labels with the one that makes a sandbox theirs.
func (t *Tenant) label(labels map[string]string) (map[string]string, error) {
	all := map[string]string{tenantLabel: t.name}
	maps.Copy(all, labels)
	return all, t.checkLabels(labels)
}

func (t *Tenant) checkLabels(labels map[string]string) error {
	for key := range labels {
		if !t.sees(key) {
			return errReserved(key)
		}
	}
	return nil
}

// TakeOwner removes the server's own labels from those of a sandbox, and returns the name of
// its tenant. That is empty for a sandbox that no server made.
func TakeOwner(labels map[string]string) string {
	owner := labels[tenantLabel]
	maps.DeleteFunc(labels, func(key, _ string) bool { return IsReserved(key) })
	return owner
}
