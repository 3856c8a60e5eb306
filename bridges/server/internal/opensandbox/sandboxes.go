package opensandbox

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	defaultPageSize = 20
	maxPageSize     = 1000
)

type status struct {
	State string `json:"state"`
}

type sandbox struct {
	ID         string            `json:"id"`
	Image      map[string]string `json:"image"`
	SnapshotID string            `json:"snapshotId,omitempty"`
	Status     status            `json:"status"`
	Entrypoint []string          `json:"entrypoint"`
	Metadata   map[string]string `json:"metadata"`
	Extensions map[string]string `json:"extensions"`
	CreatedAt  time.Time         `json:"createdAt"`
	ExpiresAt  time.Time         `json:"expiresAt,omitzero"`
}

func sandboxOf(info core.Info) sandbox {
	n, state := notesOf(info), "Running"
	if info.State != core.Running { // One that has stopped can be resumed too.
		state = "Paused"
	}
	return sandbox{
		ID: publicID(info.ID), Image: map[string]string{"uri": cmp.Or(n.Image, info.Image)}, SnapshotID: n.Snapshot,
		Status: status{state}, Entrypoint: append([]string{}, n.Entrypoint...), Metadata: metadataOf(info),
		Extensions: map[string]string{"tiffin.id": info.ID},
		CreatedAt:  stamp(info.CreatedAt), ExpiresAt: stamp(info.ExpiresAt),
	}
}

// stamp returns a time in a form that every SDK parses.
func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }

func (c *call) info() (core.Info, error) { return c.keeper().Info(c.ctx, c.sb) }

func (c *call) replySandbox(status int) error {
	info, err := c.info()
	if err != nil {
		return err
	}
	return c.reply(status, sandboxOf(info))
}

// done answers with no body, unless there was an error.
func (c *call) done(status int, err error) error {
	if err != nil {
		return err
	}
	return c.reply(status, nil)
}

func getSandbox(c *call) error { return c.replySandbox(http.StatusOK) }

func pause(c *call) error { return c.done(http.StatusAccepted, c.sb.Pause(c.ctx)) }

func resume(c *call) error { return c.done(http.StatusAccepted, c.sb.Resume(c.ctx)) }

func killSandbox(c *call) error {
	return c.done(http.StatusNoContent, missing(codeNoSandbox, c.key.Tenant.Kill(c.ctx, coreID(c.r.PathValue("id")))))
}

func listSandboxes(c *call) error {
	wanted, err := url.ParseQuery(strings.Join(c.query["metadata"], "&"))
	if err != nil {
		return fault.Invalid.Errorf("metadata: %w", err)
	}
	infos, err := c.keeper().ListAll(c.ctx, nil)
	if err != nil {
		return err
	}
	var found []sandbox
	for _, info := range slices.Backward(infos) {
		if s := sandboxOf(info); c.wants(s.Status) && hasMetadata(s.Metadata, wanted) {
			found = append(found, s)
		}
	}
	return replyPage(c, found)
}

func hasMetadata(metadata map[string]string, wanted url.Values) bool {
	for key, values := range wanted {
		if have, ok := metadata[key]; !ok || !slices.Contains(values, have) {
			return false
		}
	}
	return true
}

// wants reports whether a list's filter takes a state.
func (c *call) wants(s status) bool {
	states := c.query["state"]
	matches := func(state string) bool { return strings.EqualFold(state, s.State) }
	return len(states) == 0 || slices.ContainsFunc(states, matches)
}

// replyPage answers with the page of a list that the request names.
func replyPage[T any](c *call, all []T) error {
	page, pageErr := c.number("page", 1, 1)
	size, sizeErr := c.number("pageSize", 1, defaultPageSize)
	if err := cmp.Or(pageErr, sizeErr); err != nil {
		return err
	}
	if size > maxPageSize {
		return fault.Invalid.Errorf("pageSize: %d is over the limit of %d", size, maxPageSize)
	}
	total, items := int64(len(all)), []T{}
	pages := (total + size - 1) / size
	if page <= pages {
		items = all[(page-1)*size : min(page*size, total)]
	}
	return c.reply(http.StatusOK, map[string]any{"items": items, "pagination": map[string]any{
		"page": page, "pageSize": size, "totalItems": total, "totalPages": pages, "hasNextPage": page < pages,
	}})
}

func (h *Handler) patchMetadata(c *call) error {
	var patch map[string]*string
	if err := c.read(&patch); err != nil {
		return err
	}
	if err := checkMetadata(patch); err != nil {
		return err
	}
	return h.amend(c, func() error {
		info, err := c.info()
		if err != nil {
			return err
		}
		labels := metadataOf(info)
		for key, value := range patch {
			delete(labels, key)
			if value != nil {
				labels[key] = *value
			}
		}
		if err := c.key.Tenant.SetLabels(c.ctx, info.ID, labels); err != nil {
			return err
		}
		patched := sandboxOf(info)
		patched.Metadata = labels
		return c.reply(http.StatusOK, patched)
	})
}

func renew(c *call) error {
	var body struct {
		ExpiresAt time.Time `json:"expiresAt"`
	}
	if err := c.read(&body); err != nil {
		return err
	}
	ttl := time.Until(body.ExpiresAt)
	if ttl <= 0 || ttl > 100*365*24*time.Hour {
		return fault.Invalid.Errorf("expiresAt: %s is not within the next hundred years",
			body.ExpiresAt.Format(time.RFC3339))
	}
	deadline, err := c.sb.Renew(c.ctx, ttl)
	if err != nil {
		return err
	}
	body.ExpiresAt = stamp(deadline)
	return c.reply(http.StatusOK, body)
}
