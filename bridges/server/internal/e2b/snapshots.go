package e2b

import (
	"net/http"
	"slices"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

type snapshot struct {
	ID    string   `json:"snapshotID"`
	Names []string `json:"names"`
}

func snapshotOf(s core.Snapshot) snapshot {
	if s.Name == "" {
		return snapshot{s.ID, []string{}}
	}
	return snapshot{s.ID, []string{s.Name}}
}

func createSnapshot(c *call) error {
	var req struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}
	if err := c.decode(&req); err != nil {
		return err
	}
	if req.Memory {
		return fault.Unsupported.Errorf(
			"a snapshot holds files and no memory in Tiffin: leave the mode out, or ask for the file system")
	}
	if _, _, err := c.open(); err != nil {
		return err
	}
	saved, err := c.key.Tenant.CreateSnapshot(c.ctx, c.id, core.SnapshotOptions{Name: req.Name})
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, snapshotOf(saved))
}

func listSnapshots(c *call) error {
	all, err := c.key.Tenant.Snapshots(c.ctx)
	if err != nil {
		return err
	}
	sandbox, name := c.r.URL.Query().Get("sandboxID"), c.r.URL.Query().Get("name")
	all = slices.DeleteFunc(all, func(s core.Snapshot) bool {
		isTemplate := s.Name == snapshotName(labelsOf(s)[nameLabel], labelsOf(s)[tagLabel])
		return isTemplate || sandbox != "" && s.Sandbox != sandbox || name != "" && s.Name != name && s.ID != name
	})
	return replyPage(c, all, func(s core.Snapshot) string { return position(s.CreatedAt, s.ID) }, snapshotOf)
}

func removeSnapshot(c *call) error {
	if err := c.key.Tenant.RemoveSnapshot(c.ctx, c.id); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}
