package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// parallelForks is how many forks boot at a time.
const parallelForks = 4

func (h *handle) Fork(ctx context.Context, count int, opts control.ForkOptions) ([]control.Sandbox, error) {
	record, err := h.record(ctx)
	if err != nil {
		return nil, err
	}
	spec, err := h.forkSpec(ctx, record, opts)
	if err != nil {
		return nil, err
	}
	grant, err := h.backend.records.Grant(record)
	if err != nil {
		return nil, err
	}

	draft, err := h.engine.layers.NewDraft()
	if err != nil {
		return nil, fault.DiskFull(err)
	}
	defer draft.Close()
	snapshot, err := h.capture(ctx, h.workload.Link, record, draft)
	if err != nil {
		return nil, fault.DiskFull(err)
	}
	plan := bootPlan{spec: spec, snapshot: snapshot, keepBaseline: true, imageID: record.ImageID, grant: grant}
	forks, err := h.engine.createMany(ctx, h.backend, plan, count)
	for _, fork := range forks {
		h.trail.RecordOutcome(nil, control.Event{Kind: control.EventFork, Detail: fork.ID()})
	}
	return forks, err
}

// createMany creates count sandboxes from one plan, or none.
func (e *Engine) createMany(ctx context.Context, b *backend, plan bootPlan, count int) ([]control.Sandbox, error) {
	creating, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	created := make([]control.Sandbox, count)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(count, parallelForks) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && creating.Err() == nil; i = int(next.Add(1)) - 1 {
				h, err := e.createNew(creating, b, plan)
				if err != nil {
					fail(err)
					return
				}
				created[i] = h
			}
		})
	}
	workers.Wait()
	if !slices.Contains(created, nil) {
		return created, nil
	}

	errs := []error{context.Cause(creating)}
	for _, sb := range created {
		if sb != nil {
			errs = append(errs, sb.Kill(context.WithoutCancel(ctx)))
		}
	}
	return nil, errors.Join(errs...)
}

// forkSpec returns the valid Spec of a fork of the recorded sandbox.
func (h *handle) forkSpec(ctx context.Context, record *state.Record, opts control.ForkOptions) (control.Spec, error) {
	settings, err := link.Do(ctx, h.workload.Link, wire.Settings, wire.None{})
	if err != nil {
		return control.Spec{}, err
	}
	spec := specOf(record, settings.Env)
	spec.TTL = cmp.Or(opts.TTL, spec.TTL)
	spec.Name = opts.Name
	spec.Tenant = cmp.Or(opts.Tenant, spec.Tenant)
	spec.Ephemeral, spec.StopOnClose = opts.Ephemeral, opts.StopOnClose
	maps.Copy(spec.Labels, opts.Labels)

	// The rules are exactly the source's, which may have closed the host of a secret.
	spec.Network = record.Network.Rules()
	spec.Secrets, err = h.network.Secrets(record)
	if err != nil {
		return control.Spec{}, err
	}
	for _, secret := range spec.Secrets {
		delete(spec.Env, secret.Name) // The image may set a variable of that name.
	}

	if err := validate.Spec(spec); err != nil {
		return control.Spec{}, err
	}
	if err := checkMountsUnchanged(record, spec.Mounts); err != nil {
		return control.Spec{}, err
	}
	return spec, h.engine.checkNameIsFree(ctx, spec)
}

// specOf returns the Spec of a machine like the recorded one, before any layers and
// with no network. The variables are given, since no record holds them.
func specOf(r *state.Record, env []wire.Text) control.Spec {
	spec := control.Spec{
		Image:       r.Image,
		Toolchains:  r.Toolchains,
		Mounts:      slices.Clone(r.Mounts),
		Workdir:     r.Workdir,
		User:        r.User,
		Env:         make(map[string]string),
		Labels:      make(map[string]string),
		Limits:      r.Required,
		IdleTimeout: r.IdleTimeout,
		Tenant:      r.Tenant,
		OnExpiry:    r.OnExpiry,
		Keep:        r.Keep,
	}
	maps.Copy(spec.Labels, r.Labels)
	for i, mount := range spec.Mounts {
		spec.Mounts[i].Source = cmp.Or(r.RealSources[mount.Source], mount.Source)
	}
	for _, entry := range env {
		name, value, ok := strings.Cut(string(entry), "=")
		if ok && name != "" {
			spec.Env[name] = value
		}
	}
	if !r.AutoRenew {
		spec.TTL = cmp.Or(r.TTL, control.NoExpiry)
	}
	return spec
}
