package core

import (
	"context"
	"fmt"

	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// A UsageKind is a kind of thing that takes disk space.
type UsageKind string

// The kinds.
const (
	// UsageSandbox is what a sandbox has written, with its checkpoints.
	UsageSandbox  UsageKind = control.UsageSandbox
	UsageSnapshot UsageKind = control.UsageSnapshot
	// UsageSetup is the cached result of a Spec.Setup.
	UsageSetup  UsageKind = control.UsageSetup
	UsageVolume UsageKind = control.UsageVolume
	UsageTrail  UsageKind = control.UsageTrail
	// UsageCache is what the backend has made of images to start them quickly.
	UsageCache UsageKind = control.UsageCache
)

// A Usage is the disk space that one thing takes.
type Usage struct {
	Kind UsageKind `json:"kind"`
	// ID is that of the snapshot, or of the sandbox that the files or the trail belong to.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Labels are those of that sandbox, and Tenant is whose set-up result it is.
	Labels map[string]string `json:"labels,omitempty"`
	Tenant Tenant            `json:"tenant,omitempty"`

	// Bytes counts a layer that several things share for only one of them.
	Bytes int64 `json:"bytes"`
	// Incomplete says that Bytes leaves out what the backend cannot measure.
	Incomplete bool `json:"incomplete,omitempty"`
	// Unused says that [Client.Prune] would delete it.
	Unused bool `json:"unused,omitempty"`
}

// DiskUsage returns what the sandboxes, snapshots, set-up results, volumes, trails and
// caches of the client's Home take. It reads the size of every file in a sandbox, and wakes none.
func (c *Client) DiskUsage(ctx context.Context) ([]Usage, error) {
	usage, err := c.control.DiskUsage(ctx)
	if err != nil {
		return nil, fmt.Errorf("measure the disk: %w", err)
	}
	return convertAll(usage, usageOf), nil
}

// RemoveCheckouts deletes the cached copies of a tenant's checkouts. No sandbox needs them.
func (c *Client) RemoveCheckouts(ctx context.Context, tenant Tenant) error {
	return c.control.RemoveCheckouts(ctx, string(tenant))
}

func usageOf(from control.Usage) Usage {
	return Usage{
		Kind:       UsageKind(from.Kind),
		ID:         from.ID,
		Name:       from.Name,
		Labels:     from.Labels,
		Tenant:     Tenant(from.Tenant),
		Bytes:      from.Bytes,
		Incomplete: from.Incomplete,
		Unused:     from.Unused,
	}
}
