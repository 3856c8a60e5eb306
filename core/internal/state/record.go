package state

import (
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A Phase is where a sandbox is in its life.
//
//	              ┌──> Stopped <──┐
//	              v               │
//	Creating ──> Running <──> Paused
//	    ^           │           │
//	    └─rollback──┴───────────┘       and from any of them to Ended
type Phase string

// The phases.
const (
	// Creating is a sandbox whose machine is not yet whole: a new one, or one whose
	// machine a rollback is replacing.
	Creating Phase = "creating"
	Running  Phase = "running"
	Paused   Phase = "paused"
	// Stopped has its files and no processes. A guest stops by itself, with no client
	// to record that, so a record may still say Running until the next client looks.
	Stopped Phase = "stopped"
	// Ended is final. The record stays only until the machine has been destroyed.
	Ended Phase = "ended"
)

// A Reason says why a sandbox is Creating or has Ended.
type Reason struct {
	// Code is for programs to decide by.
	Code ReasonCode `json:"code"`
	// Message is for people, and completes "the sandbox has ended: ".
	Message string `json:"message,omitempty"`
}

// A ReasonCode is a kind of Reason.
type ReasonCode string

// Why a sandbox is Creating.
const (
	ReasonNew      ReasonCode = "new"
	ReasonRollback ReasonCode = "rollback"
)

// Why a sandbox has Ended.
const (
	ReasonKilled         ReasonCode = "killed"
	ReasonExpired        ReasonCode = "expired"
	ReasonUnused         ReasonCode = "unused" // for longer than it is kept
	ReasonOwnerGone      ReasonCode = "owner_gone"
	ReasonRemoved        ReasonCode = "removed" // by someone else, in the runtime
	ReasonGuestDied      ReasonCode = "guest_died"
	ReasonOutOfMemory    ReasonCode = "out_of_memory"
	ReasonRollbackFailed ReasonCode = "rollback_failed"
)

// DefaultKeep is how long a stopped sandbox is kept, unless it has a name or a TTL.
const DefaultKeep = 7 * 24 * time.Hour

// A Record describes a sandbox. It never holds the values of environment variables
// or secrets.
type Record struct {
	ID      string `json:"id"`
	Backend string `json:"backend"`
	// Name is unique among the sandboxes of one Tenant.
	Name   string `json:"name,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	// Phase and Reason are stored in the form that record_format.go gives.
	Phase  Phase  `json:"-"`
	Reason Reason `json:"-"`

	Image     driver.ImageRef   `json:"image"`
	Workdir   string            `json:"workdir"`
	User      string            `json:"user,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Mounts    []driver.Mount    `json:"mounts,omitempty"`
	Isolation driver.Isolation  `json:"isolation"`
	// Limits has the defaults filled in, and Enforced holds those that really hold.
	Limits   driver.Limits `json:"limits"`
	Enforced driver.Limits `json:"enforced"`
	Network  Network       `json:"network,omitzero"`

	// These are what it takes to boot a machine like this one, for a fork or a rollback.
	// RealSources has where the mounts' sources led at first, for those with links in them.
	RealSources map[string]string `json:"real_sources,omitempty"`
	ImageID     string            `json:"image_id,omitempty"`
	ImageLayers []string          `json:"image_layers,omitempty"`
	Toolchains  bool              `json:"toolchains,omitempty"`
	Required    driver.Limits     `json:"required,omitzero"`
	Baseline    Baseline          `json:"origin,omitzero"`
	// Stacked are the layers that the driver has put beneath the machine's own files. They
	// are the first of the baseline's, or all of those and some changes.
	Stacked []control.Layer `json:"stacked,omitempty"`
	// RolledBackAt tells one of the sandbox's machines from the next.
	RolledBackAt time.Time `json:"rolled_back_at,omitzero"`

	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is zero for never. OnExpiry says what happens then.
	ExpiresAt time.Time   `json:"expires_at,omitzero"`
	OnExpiry  wire.Expiry `json:"on_expiry,omitempty"`
	// TTL is how far a renewal moves ExpiresAt, or zero for no expiry. With AutoRenew
	// there is no deadline: TTL is an idle timeout, which open handles restart.
	TTL         time.Duration `json:"ttl_ns,omitempty"`
	AutoRenew   bool          `json:"auto_renew,omitempty"`
	IdleTimeout time.Duration `json:"idle_timeout_ns,omitempty"`
	ResumedAt   time.Time     `json:"resumed_at,omitzero"`
	// MaxRun, if not zero, bounds each run, and NotAfter is when this one must stop.
	MaxRun   time.Duration `json:"max_run_ns,omitempty"`
	NotAfter time.Time     `json:"not_after,omitzero"`
	// Keep is as in control.Spec; see [Record.KeepUntil].
	Keep      time.Duration `json:"keep_ns,omitempty"`
	Ephemeral bool          `json:"ephemeral,omitempty"`

	// Run counts the times that the sandbox has been woken.
	Run int `json:"run,omitempty"`
	// EntrypointAt is when a wake last started the entrypoint, or zero.
	EntrypointAt time.Time    `json:"entrypoint_at,omitzero"`
	LastStop     control.Stop `json:"last_stop,omitzero"`
	// KeepsDisk is that of driver.Machine.
	KeepsDisk bool `json:"keeps_disk,omitempty"`
	// Saved is the id of the snapshot that has a stopped sandbox's files, if its machine
	// does not. It is in the sandbox's [StoppedLocation].
	Saved string `json:"saved,omitempty"`
	// BaselineLost says that the guest no longer knows what Baseline looked like.
	BaselineLost bool `json:"baseline_lost,omitempty"`
	// HasFirstGuest says that the machine runs the guest of the first release, which
	// has no lease, cannot stop, and keeps its baseline only in memory.
	HasFirstGuest bool `json:"-"`

	// hasRollback says that a Rollback was stored beside the record when it was read.
	hasRollback bool
	// inRuntime is the stored form that a runtime held when the record was last read
	// or written, which the next write must find unchanged. It is nil if it held none.
	inRuntime []byte
}

// Network is a record's network policy.
type Network struct {
	control.Network
	// Revision grows with each change to the rules.
	Revision int `json:"revision,omitempty"`
	// Mode is how traffic reaches the gateway, or empty if it has never had one.
	Mode string `json:"mode,omitempty"`
	// Secrets have only their names and hosts; see [Dir.SecretSources].
	Secrets []control.Secret `json:"secrets,omitempty"`
}

// Rules returns a copy of the policy's rules.
func (n Network) Rules() control.Network { return n.Network.Clone() }

// Enter moves the sandbox to a phase that needs no reason.
func (r *Record) Enter(phase Phase) {
	r.Phase = phase
	r.Reason = Reason{}
}

// HeldLayers returns the layers that the sandbox's location must hold.
func (r *Record) HeldLayers() []control.Layer {
	return slices.Concat(r.Baseline.HeldLayers(), r.StackedChanges())
}

// StackedChanges returns those of Stacked that come after the baseline.
func (r *Record) StackedChanges() []control.Layer {
	return slices.Clone(r.Stacked[min(len(r.Baseline.Layers), len(r.Stacked)):])
}

// IsNew reports whether the sandbox's first machine is still being created, or its
// creator has died. Such a record holds only the id and the backend.
func (r *Record) IsNew() bool { return r.Phase == Creating && r.Reason.Code == ReasonNew }

// IsRollingBack reports whether a rollback is under way or was interrupted. Such a
// sandbox lives on even if it has no machine.
func (r *Record) IsRollingBack() bool { return r.hasRollback && r.Phase != Ended }

// KeepFor returns how long the sandbox is kept once it has stopped, or zero for ever.
// By default, one whose TTL says when it ends is kept until then.
func (r *Record) KeepFor() time.Duration {
	endsByTTL := !r.AutoRenew && r.OnExpiry == wire.ExpiryEnds
	switch {
	case r.Keep != 0:
		return max(r.Keep, 0)
	case r.Name != "" || endsByTTL:
		return 0
	}
	return DefaultKeep
}

// KeepUntil returns when a stopped sandbox ends for want of use, or zero.
func (r *Record) KeepUntil() time.Time {
	if r.Phase != Stopped || r.KeepFor() == 0 {
		return time.Time{}
	}
	return r.LastStop.At.Add(r.KeepFor())
}

// IsOverdue reports whether a sandbox that runs should have stopped by now, and why.
func (r *Record) IsOverdue(now time.Time) (control.Stop, bool) {
	switch {
	case r.Phase != Running && r.Phase != Paused:
		return control.Stop{}, false
	case r.OnExpiry == wire.ExpiryStops && isPast(r.ExpiresAt, now):
		return control.Stop{At: r.ExpiresAt, Reason: "it expired"}, true
	case isPast(r.NotAfter, now):
		return control.Stop{At: r.NotAfter, Reason: "it reached the longest time that one run may take"}, true
	}
	return control.Stop{}, false
}

// IsDueToPause reports whether a sandbox's guest has paused it, or is about to.
func (r *Record) IsDueToPause(now time.Time) bool {
	return r.Phase == Running && r.OnExpiry == wire.ExpiryPauses && isPast(r.ExpiresAt, now)
}

// isPast reports whether a deadline, which is zero for never, has come.
func isPast(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// HasEnded reports whether the sandbox has ended or is due to, and why.
func (r *Record) HasEnded(now time.Time) (Reason, bool) {
	switch {
	case r.Phase == Ended:
		return r.Reason, true
	case r.OnExpiry == wire.ExpiryEnds && isPast(r.ExpiresAt, now):
		return r.expiryReason(), true
	case isPast(r.KeepUntil(), now):
		message := "it was stopped and unused since " + r.LastStop.At.Format(time.RFC3339)
		return Reason{Code: ReasonUnused, Message: message}, true
	}
	return Reason{}, false
}

func (r *Record) expiryReason() Reason {
	return Reason{Code: ReasonExpired, Message: "it expired at " + r.ExpiresAt.Format(time.RFC3339)}
}
