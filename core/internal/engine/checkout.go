package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// A checkout of more files or bytes than these is quicker to stack than to stream,
	// though that takes a second boot.
	maxStreamedFiles    = 200
	maxStreamedCheckout = 4 << 20

	// checkoutRetention is how long the layer of a checkout is cached after its last use.
	checkoutRetention = 7 * 24 * time.Hour
)

// A copiedCheckout is a checkout as a layer that a sandbox holds. It becomes the last of
// the baseline, and is also the pristine copy that Patch compares with.
type copiedCheckout struct {
	layer control.Layer
	repo  state.Repo
}

func (c *copiedCheckout) onTopOf(baseline state.Baseline) state.Baseline {
	return state.Baseline{Layers: append(slices.Clone(baseline.Layers), c.layer), Repo: &c.repo}
}

// streamCheckout copies a checkout to a guest that has been initialised.
func (h *handle) streamCheckout(ctx context.Context, record *state.Record, checkout *control.Checkout) error {
	copied, err := h.copyCheckout(ctx, record, checkout)
	if err != nil {
		return err
	}
	if err := h.applyLayer(ctx, copied.layer); err != nil {
		return fmt.Errorf("copy to %s: %w", record.Workdir, err)
	}
	record.Baseline = copied.onTopOf(record.Baseline)
	_, err = link.Do(ctx, h.link, wire.Mark, wire.None{})
	return err
}

// stackCheckout turns the checkout of a plan into one of its layers, if that is worth it.
// Only a guest can say where the working directory leads and who its user is, so this boots
// a machine for the new sandbox, and destroys it.
func (e *Engine) stackCheckout(ctx context.Context, b *backend, record state.Record, plan *bootPlan) error {
	if plan.checkout == nil || !driver.CapabilitiesOf(b.Driver).StacksLayers {
		return nil
	}
	isSmall := plan.checkout.Files <= maxStreamedFiles && plan.checkout.Bytes <= maxStreamedCheckout
	if isSmall && !plan.checkout.HasHistory {
		return nil
	}
	survey := *plan
	survey.isSurvey = true
	survey.spec.Ephemeral, survey.spec.StopOnClose = false, false
	h, err := e.boot(ctx, b, &record, survey)
	if err != nil {
		return err
	}
	copied, err := h.copyCheckout(ctx, &record, plan.checkout)
	h.release(control.ErrHandleClosed)
	if err != nil {
		return fault.InField("Spec.Repo", err)
	}
	plan.copied, plan.checkout, plan.imageID = copied, nil, record.ImageID
	return b.Destroy(ctx, record.ID)
}

// copyCheckout has the sandbox hold the layer that puts a checkout in its working directory.
func (h *handle) copyCheckout(
	ctx context.Context, record *state.Record, checkout *control.Checkout,
) (*copiedCheckout, error) {
	site, err := link.Do(ctx, h.link, wire.Locate, wire.None{})
	if err != nil {
		return nil, err
	}
	if site.OnMount {
		onMount := fault.Invalid.Errorf("the working directory %s is on a mount", record.Workdir)
		return nil, fault.WithHint(onMount, "use another, or drop the mount")
	}
	if size := checkout.Bytes; size > record.Limits.Disk {
		tooLarge := fault.Limit.Errorf("it has %d MiB, which is more than the sandbox's disk limit", size>>20)
		return nil, fault.WithHint(tooLarge, "raise the limit, or have git ignore the large files")
	}
	copied := &copiedCheckout{repo: state.Repo{
		Dir: "/", Prefix: checkout.Prefix, Source: checkout.Dir, SHA256: checkout.SHA256, Ignores: checkout.Ignores,
	}}
	for _, dir := range site.Dirs {
		copied.repo.Dir = path.Join(copied.repo.Dir, string(dir.Name))
	}
	copied.layer, copied.repo.Commit, err = h.engine.checkoutLayer(ctx, checkout, site, record)
	return copied, err
}

// checkoutLayer makes a sandbox hold the layer of a checkout, and returns it with the commit
// that is checked out there. It reads the files only if they have changed since the last time.
func (e *Engine) checkoutLayer(
	ctx context.Context, checkout *control.Checkout, site wire.Site, record *state.Record,
) (layer control.Layer, commit string, err error) {
	folder := sha256.Sum256(fmt.Appendf(nil, "%q %v", checkout.Dir, site))
	cache := state.Checkouts.Join(fmt.Sprintf("%x-%x", record.Tenant, folder[:16]))
	holder, fingerprint := state.SandboxLocation(record.ID), checkout.Fingerprint
	cached, err := e.layers.Find(cache, fingerprint)
	if err == nil && cached.Baseline.Repo != nil && e.layers.Share(cached.Changes, cached.Location, holder) == nil {
		e.layers.MarkUsed(cache)
		return cached.Changes[0], cached.Baseline.Repo.Commit, nil
	}

	draft, err := e.layers.NewDraft()
	if err != nil {
		return layer, "", err
	}
	defer draft.Close()
	// The layer has each file twice: in the work tree, and in git's pack.
	layer, err = writeLayer(draft, 2*layerLimit(record.Limits.Disk), func(w io.Writer) (err error) {
		commit, err = e.writeCheckout(ctx, w, checkout, site, cache)
		return err
	})
	if err != nil {
		return layer, "", err
	}
	m := &state.Manifest{
		ID: state.NewSnapshotID(), Name: fingerprint, Changes: []control.Layer{layer},
		Baseline: state.Baseline{Repo: &state.Repo{Commit: commit}},
	}
	if err := e.layers.Share(m.Changes, draft.Location(), holder); err != nil {
		return layer, "", err
	}
	if fingerprint != "" {
		_ = draft.Cache(m, cache) // If this fails, the next create reads the files again.
	}
	return layer, commit, nil
}

// writeCheckout writes a checkout's layer, with the help of the one in its cache if it can.
func (e *Engine) writeCheckout(
	ctx context.Context, w io.Writer, checkout *control.Checkout, site wire.Site, cache state.Location,
) (commit string, err error) {
	if checkout.UpdateLayer == nil {
		return checkout.WriteLayer(ctx, w, site)
	}
	cached, _ := e.layers.List(cache) // One that is damaged is of no help.
	for _, m := range cached {
		if earlier, err := e.layers.Open(m.Location, m.Changes[0]); err == nil {
			defer earlier.Close()
			return checkout.UpdateLayer(ctx, w, site, io.NewSectionReader(earlier, 0, m.Changes[0].Size))
		}
	}
	return checkout.WriteLayer(ctx, w, site)
}

// tenantOfCheckout returns whose a cached checkout is, by the name of its location.
func tenantOfCheckout(name string) string {
	encoded, _, _ := strings.Cut(name, "-")
	tenant, _ := hex.DecodeString(encoded) // Only checkoutLayer makes these names.
	return string(tenant)
}

// RemoveCheckouts deletes the cached checkouts of a tenant.
func (e *Engine) RemoveCheckouts(_ context.Context, tenant string) error {
	return e.layers.TrimCheckouts(fmt.Sprintf("%x-", tenant), 0)
}
