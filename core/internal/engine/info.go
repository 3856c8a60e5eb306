package engine

import (
	"context"
	"errors"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (h *handle) Info(ctx context.Context) (control.Info, error) {
	record, err := h.currentRecord(ctx)
	if err != nil {
		return control.Info{}, err
	}
	info := infoOf(record)
	// Others can write a record that a cluster keeps, and must not choose what an apply writes to.
	if record.Baseline.Repo != nil && !h.backend.records.Shared() {
		info.RepoSource = record.Baseline.Repo.Source
	}
	if record.Network.IsOpen() && record.Phase != state.Stopped {
		info.Gateway = h.network.GatewayState(ctx)
	}
	return info, nil
}

func (h *handle) Metrics(ctx context.Context) (wire.Metrics, error) {
	metrics, err := link.Do(ctx, h.link, wire.Measure, wire.None{})
	if errors.Is(err, fault.Stopped) {
		_, err = h.lockAndSettle(ctx) // A stopped sandbox uses nothing.
	}
	return metrics, err
}

func (h *handle) SetLabels(ctx context.Context, labels map[string]string) error {
	_, err := h.update(ctx, func(r *state.Record) error {
		r.Labels = labels
		return nil
	})
	return err
}

func infoOf(r *state.Record) control.Info {
	info := control.Info{
		ID:            r.ID,
		Name:          r.Name,
		Stopped:       r.Phase == state.Stopped,
		Backend:       r.Backend,
		Image:         r.Image,
		Paused:        r.Phase == state.Paused || r.IsDueToPause(time.Now()),
		Workdir:       r.Workdir,
		User:          r.User,
		Labels:        r.Labels,
		Mounts:        r.Mounts,
		Network:       r.Network.Rules(),
		NetworkMode:   r.Network.Mode,
		Secrets:       r.Network.Secrets,
		Isolation:     r.Isolation,
		Limits:        r.Limits,
		Enforced:      r.Enforced,
		CreatedAt:     r.CreatedAt,
		ExpiresAt:     r.ExpiresAt,
		AutoRenew:     r.AutoRenew,
		IdleTimeout:   r.IdleTimeout,
		OnExpiry:      r.OnExpiry,
		LastStop:      r.LastStop,
		KeepUntil:     r.KeepUntil(),
		SurvivesCrash: r.KeepsDisk || r.Saved != "",
	}
	if r.Baseline.Repo != nil {
		info.RepoDir, info.RepoCommit = r.Baseline.Repo.Dir, r.Baseline.Repo.Commit
	}
	return info
}
