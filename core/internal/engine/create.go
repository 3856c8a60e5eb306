package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/network"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Create starts a sandbox. If it fails, it leaves nothing behind.
func (e *Engine) Create(ctx context.Context, spec control.Spec) (control.Sandbox, error) {
	h, err := e.create(ctx, spec)
	if err != nil {
		return nil, err
	}
	if len(spec.Entrypoint) > 0 {
		if err := h.startEntrypoint(ctx, spec.Entrypoint); err != nil {
			return nil, errors.Join(fault.InField("Spec.Entrypoint", err), h.Kill(ctx))
		}
	}
	return h, nil
}

// create finds what a Spec's set-up script and image stand for, and creates
// a sandbox from those.
func (e *Engine) create(ctx context.Context, spec control.Spec) (*handle, error) {
	// A name that is taken is found again later, but only after all the slow work.
	if err := e.checkNameIsFree(ctx, spec); err != nil {
		return nil, err
	}
	if spec.Setup != "" {
		return e.createAfterSetup(ctx, spec)
	}
	snapshot, err := e.snapshotForImage(spec.Image)
	if err != nil {
		return nil, fault.InField("Spec.Image", err)
	}
	return e.createFrom(ctx, spec, snapshot)
}

// snapshotForImage returns the snapshot that an image reference names, or nil if it
// names none and is left to the driver.
func (e *Engine) snapshotForImage(image driver.ImageRef) (*state.Manifest, error) {
	if image.Kind != driver.NamedImage {
		return nil, nil
	}
	snapshot, err := e.findSnapshot(image.Name)
	if errors.Is(err, fault.NotFound) && !state.IsSnapshotID(image.Name) {
		return nil, nil
	}
	return snapshot, err
}

// createFrom creates a sandbox on the primary backend. The snapshot may be nil.
func (e *Engine) createFrom(
	ctx context.Context, spec control.Spec, snapshot *state.Manifest,
) (*handle, error) {
	if snapshot != nil {
		if snapshot.Image.Kind == driver.HostImage && snapshot.Backend != e.primary.name {
			return nil, fault.InField("Spec.Image", fault.Unsupported.Errorf(
				"snapshot %s is of the host image, so it starts only on the %s backend", snapshot.ID, snapshot.Backend))
		}
		spec.Image = snapshot.Image
		spec.Toolchains = spec.Toolchains || snapshot.Toolchains
		spec.Workdir = cmp.Or(spec.Workdir, snapshot.Workdir)
		spec.User = cmp.Or(spec.User, snapshot.User)
	}
	spec.Network = network.AllowSecretHosts(spec.Network, spec.Secrets)
	plan := bootPlan{spec: spec, snapshot: snapshot, checkout: spec.HostFiles.Checkout, grant: spec.Network}
	return e.createNew(ctx, e.primary, plan)
}

// createNew gives a plan a new id and boots it. If that fails, it removes all trace.
func (e *Engine) createNew(ctx context.Context, b *backend, plan bootPlan) (*handle, error) {
	e.sweepIfDue()

	id := state.NewSandboxID()
	releaseName, err := e.takeName(ctx, plan.spec, id)
	if err != nil {
		return nil, err
	}
	defer releaseName()
	admitted, err := e.admit(ctx, control.Admission{ID: id, Labels: plan.spec.Labels, IsNew: true})
	if err != nil {
		return nil, err
	}
	defer admitted()
	unlock, err := e.dir.Lock(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("record a new sandbox: %w", fault.DiskFull(err))
	}
	defer unlock()

	record := &state.Record{ID: id, Backend: b.name, Phase: state.Creating, Reason: state.Reason{Code: state.ReasonNew}}
	var h *handle
	if err = e.stackCheckout(ctx, b, *record, &plan); err == nil {
		h, err = e.boot(ctx, b, record, plan)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create sandbox: %w", fault.DiskFull(err)), e.undoCreate(ctx, b, id))
	}
	h.booting.Store(false)
	if !e.opts.ManualKeepAlive {
		h.renewWhileOpen(record)
	}
	return h, nil
}

// admit asks Options.Admit, if there is one. The caller must call done.
func (e *Engine) admit(ctx context.Context, admission control.Admission) (done func(), err error) {
	if e.opts.Admit == nil {
		return func() {}, nil
	}
	return e.opts.Admit(ctx, admission)
}

// undoCreate removes a sandbox that never came to be. The caller holds its lock.
func (e *Engine) undoCreate(ctx context.Context, b *backend, id string) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	err := b.Destroy(ctx, id)
	if err == nil { // Otherwise the record must stay, for a sweep to know where to look.
		err = e.deleteState(id)
	}
	return errors.Join(err, e.auditLog.Delete(id))
}

// startEntrypoint starts the first background command of a run. It wakes nothing.
func (h *handle) startEntrypoint(ctx context.Context, args []string) error {
	direct := *h.workload
	direct.Link = h.link
	request := wire.StartRequest{Args: wire.Convert[wire.Text](args)}
	process, err := direct.Commands().Start(ctx, request, control.Streams{})
	if err != nil {
		return err
	}
	if process.PID() != 0 {
		return nil
	}
	// It never ran, and its output says why.
	var output tailBuffer
	if _, err := process.Attach(ctx, 0, output.add); err != nil {
		return err
	}
	return fault.Invalid.Errorf("%.500s", safetext.Printable(strings.TrimSpace(output.String())))
}
