package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// ownerGrace is how long an ephemeral sandbox waits for its owner to dial again, on a
// backend whose streams can drop.
const ownerGrace = 10 * time.Second

// trustEveryCheckout has git work in a checkout of another owner. Its check is for machines
// that several people share, and the owner of a mount means nothing in a sandbox.
var trustEveryCheckout = []wire.Text{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*"}

// A bootPlan says what a machine starts with.
type bootPlan struct {
	// spec has an image that the driver knows. Whoever makes the plan sees to its
	// Setup and Repo, and starts its Entrypoint.
	spec control.Spec
	// snapshot, if not nil, is restored on top of the image.
	snapshot *state.Manifest
	// keepBaseline is for a fork or a rollback. Changes are then still counted from
	// where they were in the snapshot's sandbox, and not from the snapshot.
	keepBaseline bool
	// imageID is that of driver.Spec.
	imageID string

	// These are for a new sandbox alone.
	checkout *control.Checkout // if not nil, is copied to the working directory
	copied   *copiedCheckout   // if not nil, is a checkout that is already a layer
	isSurvey bool              // the machine is only initialised, and never handed over
	grant    control.Network   // the most that this machine's gateways will allow
}

// boot takes a sandbox from Creating or Stopped to Running. Every machine starts here:
// that of a new sandbox or a fork, the one that a rollback puts behind an existing id,
// and that of a sandbox that wakes.
//
// The caller holds the sandbox's lock, and must release the handle, which is still
// booting. If boot fails, the caller must end whatever the driver has started.
func (e *Engine) boot(ctx context.Context, b *backend, record *state.Record, plan bootPlan) (*handle, error) {
	request, err := driverSpec(record.ID, plan.spec)
	if err != nil {
		return nil, err
	}
	request.ImageID = plan.imageID
	if !record.IsNew() {
		if err := checkMountsUnchanged(record, request.Mounts); err != nil {
			return nil, err
		}
	}
	if err := checkSubPaths(b, request.Mounts); err != nil {
		return nil, err
	}
	releaseVolumes, err := e.reserveVolumes(ctx, b, request.Mounts)
	if err != nil {
		return nil, err
	}
	defer releaseVolumes()

	if err := e.dir.BeginBoot(record); err != nil {
		return nil, err
	}
	if err := e.offerLayers(&request, record, plan); err != nil {
		return nil, err
	}
	machine, err := startMachine(ctx, b, record, request)
	if err != nil {
		return nil, err
	}
	record.Enforced = machine.Enforced
	switch {
	case record.IsNew():
		e.describeNew(record, plan.spec, request, machine)
	case record.Phase == state.Creating:
		record.RolledBackAt = time.Now()
	}
	if !reusesDisk(record) {
		_, restarts := b.Driver.(driver.Restarter) // A wrapper around a driver may hide that.
		record.KeepsDisk = machine.KeepsDisk && restarts
		record.BaselineLost = false
	}
	if record.HasFirstGuest {
		upgradeRecord(record, machine)
	}

	h := e.newHandle(b, record, machine.Conn, ownershipOf(plan.spec))
	h.booting.Store(true)
	h.joinedRun.Store(int64(record.Run))
	if err := h.prepareMachine(ctx, record, plan, machine); err != nil {
		h.release(control.ErrHandleClosed)
		return nil, err
	}
	if plan.keepBaseline || record.Run > 0 {
		h.dropUnusedLayers(record)
	}
	return h, nil
}

// reusesDisk reports whether a sandbox that is about to boot has its files on a disk.
func reusesDisk(record *state.Record) bool {
	return record.Phase == state.Stopped && record.KeepsDisk && record.Saved == ""
}

// startMachine has the driver restart the sandbox's machine, or make a new one.
func startMachine(ctx context.Context, b *backend, record *state.Record, spec driver.Spec) (*driver.Machine, error) {
	if !reusesDisk(record) {
		return b.Create(ctx, spec)
	}
	restarter, err := b.restarter()
	if err != nil {
		return nil, err
	}
	return restarter.Start(ctx, spec)
}

// prepareMachine gives a machine that has just booted its files and settings, and
// stores that the sandbox is Running.
func (h *handle) prepareMachine(
	ctx context.Context, record *state.Record, plan bootPlan, machine *driver.Machine,
) error {
	if err := checkEnforced(plan.spec.Limits, machine.Enforced); err != nil {
		return err
	}
	isNew, isRestart := record.IsNew(), reusesDisk(record)
	if isRestart && len(record.ImageLayers) > 0 && len(machine.Layers) > 0 &&
		!slices.Equal(record.ImageLayers, machine.Layers) {
		changed := fault.Invalid.Errorf("%s is not the image that it was", record.Image)
		return fault.WithHint(changed, "load that version again")
	}
	if isNew && !plan.isSurvey {
		if err := h.adoptNew(record); err != nil {
			return err
		}
	}
	if !isRestart {
		if err := h.restoreLayers(ctx, record, plan, machine); err != nil {
			return err
		}
	}
	if isNew && plan.snapshot != nil {
		// The time that the snapshot took to restore does not count against the TTL.
		record.ExpiresAt = deadline(record, time.Now())
	}

	request := initRequest(plan.spec, record, machine.Steady)
	image, isSnapshotConfig := imageConfig(plan, machine)
	if isSnapshotConfig {
		request.Env = append(wire.Convert[wire.Text](image.Env), request.Env...)
	}
	request.Env = append(wire.Convert[wire.Text](machine.Env), request.Env...)
	if !isRestart && (len(record.Mounts) > 0 || record.Baseline.Repo != nil || plan.checkout != nil) {
		request.Env = slices.Concat(trustEveryCheckout, request.Env)
	}
	request.Restarted = isRestart
	request.Marked = len(record.Baseline.Layers) > len(record.Stacked)
	request.Stacked = len(record.Stacked) > 0
	initGuest := sync.OnceValue(func() error {
		_, err := link.Do(ctx, h.link, wire.Init, request)
		return err
	})
	if plan.isSurvey {
		return initGuest()
	}
	// The guest initialises itself while the host writes. Each later call gets the error.
	h.goTask(func(context.Context) { _ = initGuest() })
	if isNew {
		if err := h.prepareNew(ctx, record, plan, initGuest); err != nil {
			return err
		}
	}

	record.Enter(state.Running)
	record.Saved = ""
	if !isRestart {
		settings := state.Settings{Env: request.Env, Entrypoint: wire.Convert[wire.Text](plan.spec.Entrypoint)}
		settings.Image, settings.IsSnapshotConfig = image, isSnapshotConfig
		if err := h.engine.dir.SetSettings(record, settings); err != nil {
			return err
		}
	}
	if isNew {
		return cmp.Or(h.backend.records.Put(ctx, record), initGuest())
	}
	// The record comes last, because it is what lets other handles use the guest.
	if err := initGuest(); err != nil {
		return err
	}
	if reason, ended := h.engine.dir.EndReason(h.id); ended {
		// A kill does not wait for the lock, and may have come while there was no machine.
		return errLost(h.id, reason)
	}
	return h.backend.records.Put(ctx, record)
}

// adoptNew makes a new sandbox's handle one that the engine's Close ends, which stops
// the create. It does not stop a rollback.
func (h *handle) adoptNew(record *state.Record) (err error) {
	if record.Ephemeral {
		if h.disown, err = h.engine.dir.HoldOwnership(h.id); err != nil {
			return err
		}
	}
	return h.engine.track(h)
}

// prepareNew does the steps of a boot that a sandbox needs only once. It waits for
// initGuest only if a step needs the guest.
func (h *handle) prepareNew(ctx context.Context, record *state.Record, plan bootPlan, initGuest func() error) error {
	if err := h.trail.Record(control.Event{Kind: control.EventCreate, Detail: record.Image.String()}); err != nil {
		return err
	}
	needsNetwork := plan.spec.Network.IsOpen() || len(plan.spec.Secrets) > 0
	if plan.checkout == nil && plan.spec.Prepare == nil && !needsNetwork {
		return nil
	}
	if err := initGuest(); err != nil {
		return err
	}
	if plan.checkout != nil {
		if err := h.streamCheckout(ctx, record, plan.checkout); err != nil {
			return fault.InField("Spec.Repo", err)
		}
	}
	if plan.spec.Prepare != nil {
		if err := plan.spec.Prepare(ctx, h.Files()); err != nil {
			return err
		}
	}
	if needsNetwork {
		return h.network.Start(ctx, record, plan.spec.Secrets, plan.grant)
	}
	return nil
}
