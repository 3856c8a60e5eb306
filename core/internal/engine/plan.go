package engine

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/network"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// driverSpec turns a valid Spec into what a driver needs.
func driverSpec(id string, spec control.Spec) (driver.Spec, error) {
	mounts := slices.Clone(spec.Mounts)
	for i, mount := range mounts {
		mounts[i].Target = path.Clean(mount.Target)
		if mount.Volume != "" {
			continue
		}
		source, err := filepath.Abs(mount.Source)
		if err != nil {
			return driver.Spec{}, err
		}
		mounts[i].Source = source
	}
	// A mount that is inside another must come after it.
	slices.SortStableFunc(mounts, func(a, b driver.Mount) int { return cmp.Compare(a.Target, b.Target) })

	defaults := control.DefaultLimits()
	return driver.Spec{
		ID:         id,
		Image:      spec.Image.String(),
		Mounts:     mounts,
		Toolchains: spec.Toolchains,
		Required:   spec.Limits,
		Limits: driver.Limits{
			Memory: cmp.Or(spec.Limits.Memory, defaults.Memory),
			CPUs:   cmp.Or(spec.Limits.CPUs, defaults.CPUs),
			PIDs:   cmp.Or(spec.Limits.PIDs, defaults.PIDs),
			Disk:   cmp.Or(spec.Limits.Disk, defaults.Disk),
		},
	}, nil
}

// describeNew fills in the record of a new sandbox, once its machine has booted.
func (e *Engine) describeNew(r *state.Record, spec control.Spec, request driver.Spec, machine *driver.Machine) {
	r.Image = driver.ParseImage(machine.Image)
	r.ImageID = machine.ImageID
	r.ImageLayers = machine.Layers
	r.Toolchains = spec.Toolchains
	r.Workdir = path.Join("/", cmp.Or(spec.Workdir, machine.Workdir, wire.DefaultWorkdir))
	r.User = cmp.Or(spec.User, machine.User)
	r.Name, r.Tenant = spec.Name, spec.Tenant
	r.Labels = maps.Clone(spec.Labels)
	r.Mounts = request.Mounts
	r.RealSources = realSources(request.Mounts)
	r.Network = state.Network{Network: spec.Network.Clone(), Secrets: network.WithoutSources(spec.Secrets)}

	r.Isolation = machine.Isolation
	r.Limits = request.Limits
	r.Required = spec.Limits

	r.CreatedAt = time.Now()
	r.TTL = max(cmp.Or(spec.TTL, e.opts.DefaultTTL), 0) // NoExpiry is stored as zero.
	r.AutoRenew = spec.TTL == 0
	r.IdleTimeout = spec.IdleTimeout
	r.OnExpiry = spec.OnExpiry
	r.Keep = spec.Keep
	r.Ephemeral = spec.Ephemeral
	r.MaxRun = e.opts.MaxLifetime
	startClocks(r, r.CreatedAt)
}

// initRequest returns the settings of a run, without the image's variables. isSteady is
// driver.Machine.Steady.
func initRequest(spec control.Spec, record *state.Record, isSteady bool) wire.InitRequest {
	req := wire.InitRequest{
		Env:           control.EnvList(spec.Env),
		User:          record.User,
		Workdir:       wire.Text(record.Workdir),
		RenewRequest:  renewRequest(record),
		OnExpiry:      record.OnExpiry,
		IdleTimeout:   record.IdleTimeout,
		MaxRun:        timeUntil(record.NotAfter),
		Ephemeral:     spec.Ephemeral,
		StopWithOwner: spec.StopOnClose,
	}
	if !isSteady {
		req.OwnerGrace = ownerGrace
	}
	if record.Enforced.Memory == 0 {
		req.MemoryLimit = record.Limits.Memory
	}
	if record.Enforced.Disk == 0 {
		req.DiskLimit = record.Limits.Disk
	}
	// The limit does not cover mounts, and a system call does not say which file it is for.
	if !slices.ContainsFunc(record.Mounts, func(m driver.Mount) bool { return m.Writable }) {
		req.MaxAllocation = req.DiskLimit
	}
	if !record.KeepsDisk {
		req.AwaitSave = cmp.Or(record.KeepFor(), never)
	}
	return req
}

// checkEnforced is the backstop for a driver that overlooks a required limit.
func checkEnforced(required, enforced driver.Limits) error {
	var name string
	switch {
	case required.Memory != 0 && enforced.Memory == 0:
		name = "Memory"
	case required.CPUs != 0 && enforced.CPUs == 0:
		name = "CPUs"
	case required.PIDs != 0 && enforced.PIDs == 0:
		name = "PIDs"
	case required.Disk != 0 && enforced.Disk == 0:
		name = "Disk"
	default:
		return nil
	}
	return &fault.Error{
		Class:  fault.Unsupported,
		Field:  "Spec.Limits." + name,
		Reason: "cannot be enforced on this backend",
		Hint:   "leave it unset or use another",
	}
}

// checkSubPaths keeps a driver that knows nothing of them from showing a whole volume.
func checkSubPaths(b *backend, mounts []driver.Mount) error {
	hasSubPath := func(m driver.Mount) bool { return m.SubPath != "" }
	if !slices.ContainsFunc(mounts, hasSubPath) || driver.CapabilitiesOf(b.Driver).VolumeSubPaths {
		return nil
	}
	return &fault.Error{
		Class:  fault.Unsupported,
		Field:  "Spec.Mounts",
		Reason: "the " + b.name + " backend cannot mount a part of a volume",
		Hint:   "give that part a volume of its own",
	}
}

// realSources returns the path of each mount's source with no links in it, if that differs.
func realSources(mounts []driver.Mount) map[string]string {
	var sources map[string]string
	for _, mount := range mounts {
		resolved, err := filepath.EvalSymlinks(mount.Source)
		if mount.Source == "" || err != nil || resolved == mount.Source {
			continue
		}
		if sources == nil {
			sources = make(map[string]string)
		}
		sources[mount.Source] = resolved
	}
	return sources
}

// checkMountsUnchanged fails if a source that had no links in it when the sandbox was
// created now has one. A sandbox that can write beside it may have put that link there,
// to be given another part of the host in its next run.
func checkMountsUnchanged(record *state.Record, mounts []driver.Mount) error {
	if record.HasFirstGuest {
		return nil // Its record does not say where its links led.
	}
	for source, resolved := range realSources(mounts) {
		moved := fault.Permission.Errorf("the mount %s now leads to %s", source, resolved)
		return fault.WithHint(moved, "put the file or folder back in place of the link")
	}
	return nil
}
