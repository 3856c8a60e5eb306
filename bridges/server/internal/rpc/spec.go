package rpc

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

func specOf(req *v1.CreateRequest) (core.Spec, error) {
	ttl, ttlErr := ttlOf(req.Ttl, req.NoExpiry)
	keep, keepErr := keepOf(req.Keep, req.KeepForever)
	onExpiry, expiryErr := onExpiryOf(req.OnExpiry)
	spec := core.Spec{
		Name: req.Name, Keep: keep, OnExpiry: onExpiry,
		Image: req.Image, Toolchains: req.Toolchains, Setup: req.Setup, Repo: req.Repo,
		SetupFiles: req.SetupFiles, History: int(req.History),
		Workdir: req.Workdir, User: req.User, Env: req.Env, Labels: req.Labels,
		TTL: ttl, IdleTimeout: req.IdleTimeout.AsDuration(), Entrypoint: req.Entrypoint,
		Network: networkOf(req.Network),
		Secrets: lists.Map(req.Secrets, func(s *v1.Secret) core.Secret {
			return core.Secret{Name: s.Name, Hosts: s.Hosts}
		}),
		Limits: requestedLimits(req.Limits),
		Mounts: lists.Map(req.Mounts, func(m *v1.Mount) core.Mount {
			return core.Mount{Source: m.GetHostPath(), Volume: m.GetVolume(), Target: m.Target, Writable: m.Writable}
		}),
	}
	return spec, cmp.Or(ttlErr, keepErr, expiryErr)
}

func requestedLimits(l *v1.Limits) core.Limits {
	return core.Limits{Memory: l.GetMemoryBytes(), CPUs: l.GetCpus(), PIDs: int(l.GetPids()), Disk: l.GetDiskBytes()}
}

// keepOf returns the retention that a request asks for, as core takes it.
func keepOf(keep *durationpb.Duration, forever bool) (time.Duration, error) {
	switch {
	case keep != nil && (forever || keep.AsDuration() <= 0):
		return 0, &fault.Error{
			Class: fault.Invalid, Field: "Spec.Keep",
			Reason: "it is either a time above zero, or for ever", Hint: "ask for one, or leave it out",
		}
	case forever:
		return core.KeepForever, nil
	}
	return keep.AsDuration(), nil
}

// expiryActions has the API's word for each value of Spec.OnExpiry.
var expiryActions = map[core.State]string{"": "end", core.Stopped: "stop", core.Paused: "pause"}

func onExpiryOf(action string) (core.State, error) {
	for state, known := range expiryActions {
		if known == cmp.Or(action, "end") {
			return state, nil
		}
	}
	return "", &fault.Error{
		Class: fault.Invalid, Field: "Spec.OnExpiry",
		Reason: fmt.Sprintf("%.40q is no action", action), Hint: `give "end", "stop" or "pause"`,
	}
}

func networkOf(n *v1.Network) core.Network {
	return core.Network{Public: n.GetPublic(), Allow: n.GetAllow(), Deny: n.GetDeny()}
}

// ttlOf returns the TTL that a request asks for, as core takes it.
func ttlOf(ttl *durationpb.Duration, noExpiry bool) (time.Duration, error) {
	switch {
	case ttl != nil && noExpiry:
		return 0, &fault.Error{
			Class: fault.Invalid, Field: "Spec.TTL",
			Reason: "a sandbox that never expires has no time to live", Hint: "ask for one or the other",
		}
	case ttl != nil && ttl.AsDuration() <= 0:
		return 0, &fault.Error{
			Class: fault.Invalid, Field: "Spec.TTL",
			Reason: ttl.AsDuration().String() + " is not above zero", Hint: "give a longer time, or leave it out",
		}
	case noExpiry:
		return core.NoExpiry, nil
	}
	return ttl.AsDuration(), nil
}

// describe describes sb, unless getting it failed.
func describe(ctx context.Context, sb *core.Sandbox, err error) (*v1.Sandbox, error) {
	if err != nil {
		return nil, err
	}
	info, err := fleet.From(ctx).Info(ctx, sb)
	return sandboxOf(info), err
}

func sandboxOf(info core.Info) *v1.Sandbox {
	return &v1.Sandbox{
		Id: info.ID, Backend: info.Backend, Image: info.Image, Paused: info.State == core.Paused,
		Workdir: text(info.Workdir), User: text(info.User), Labels: info.Labels, Mounts: lists.Map(info.Mounts, mountOf),
		Isolation: string(info.Isolation), Limits: limitsOf(info.Limits), Enforced: limitsOf(info.Enforced),
		CreatedAt: timestamp(info.CreatedAt), ExpiresAt: timestamp(info.ExpiresAt), AutoRenew: info.AutoRenew,
		IdleTimeout: durationOf(info.IdleTimeout), Network: policyOf(info.Network),
		NetworkMode: string(info.NetworkMode),
		Name:        info.Name, Stopped: info.State == core.Stopped, LastStop: stopOf(info.LastStop),
		KeepUntil: timestamp(info.KeepUntil), SurvivesCrash: info.SurvivesCrash, OnExpiry: expiryActions[info.OnExpiry],
		Secrets: lists.Map(info.Secrets, func(s core.Secret) *v1.Secret {
			return &v1.Secret{Name: s.Name, Hosts: s.Hosts}
		}),
	}
}

func stopOf(stop core.Stop) *v1.Stop {
	if stop.At.IsZero() {
		return nil
	}
	return &v1.Stop{At: timestamp(stop.At), Reason: text(stop.Reason), OutOfMemory: stop.OutOfMemory}
}

func policyOf(n core.Network) *v1.Network {
	return &v1.Network{Public: n.Public, Allow: n.Allow, Deny: n.Deny}
}

func mountOf(m core.Mount) *v1.Mount {
	mount := &v1.Mount{Source: &v1.Mount_HostPath{HostPath: m.Source}, Target: m.Target, Writable: m.Writable}
	if m.Volume != "" {
		mount.Source = &v1.Mount_Volume{Volume: m.Volume}
	}
	return mount
}

func limitsOf(l core.Limits) *v1.Limits {
	return &v1.Limits{MemoryBytes: l.Memory, Cpus: l.CPUs, Pids: int32(l.PIDs), DiskBytes: l.Disk}
}

// durationOf leaves a zero duration unset.
func durationOf(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
