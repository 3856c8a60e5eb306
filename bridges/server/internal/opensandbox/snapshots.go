package opensandbox

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

type snapshot struct {
	ID        string    `json:"id"`
	SandboxID string    `json:"sandboxId"`
	Name      string    `json:"name,omitempty"`
	Status    status    `json:"status"`
	CreatedAt time.Time `json:"createdAt"`
}

func snapshotOf(s core.Snapshot) snapshot {
	return snapshot{
		ID: s.ID, SandboxID: publicID(s.Sandbox), Name: s.Name, Status: status{"Ready"}, CreatedAt: stamp(s.CreatedAt),
	}
}

// snapshot finds one of the caller's snapshots.
func (c *call) snapshot(id string) (core.Snapshot, error) {
	all, err := c.key.Tenant.Snapshots(c.ctx)
	i := slices.IndexFunc(all, func(s core.Snapshot) bool { return s.ID == id })
	if i < 0 {
		notFound := fault.NotFound.Errorf("there is no snapshot %.80q", id)
		return core.Snapshot{}, cmp.Or(err, missing(codeNoSnapshot, notFound))
	}
	return all[i], nil
}

func createSnapshot(c *call) error {
	var req struct {
		Name string `json:"name"`
	}
	if err := c.read(&req); err != nil {
		return err
	}
	s, err := c.key.Tenant.CreateSnapshot(c.ctx, c.sb.ID(), core.SnapshotOptions{Name: req.Name})
	if err != nil {
		return err
	}
	return c.reply(http.StatusAccepted, snapshotOf(s))
}

func listSnapshots(c *call) error {
	all, err := c.key.Tenant.Snapshots(c.ctx)
	if err != nil {
		return err
	}
	var found []snapshot
	source, name := coreID(c.query.Get("sandboxId")), c.query.Get("name")
	for _, s := range slices.Backward(all) {
		shown := snapshotOf(s)
		if c.wants(shown.Status) && cmp.Or(source, s.Sandbox) == s.Sandbox && cmp.Or(name, s.Name) == s.Name {
			found = append(found, shown)
		}
	}
	return replyPage(c, found)
}

func getSnapshot(c *call) error {
	s, err := c.snapshot(c.r.PathValue("id"))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, snapshotOf(s))
}

func removeSnapshot(c *call) error {
	err := c.key.Tenant.RemoveSnapshot(c.ctx, c.r.PathValue("id"))
	return c.done(http.StatusNoContent, missing(codeNoSnapshot, err))
}
