package core

import (
	"context"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// State says whether a sandbox's processes run.
type State string

// The states.
const (
	Running State = "running"
	Paused  State = "paused"
	Stopped State = "stopped"
)

// A Stop says when and why a sandbox stopped. The zero value is one that never has.
type Stop struct {
	// At is when the stop was first noticed, if the machine went without a word.
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
	// OutOfMemory says that the memory limit ended the whole machine.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
}

// A GatewayState says who carries a sandbox's traffic.
type GatewayState string

// The states of a gateway.
const (
	// GatewayNone is a network that leads nowhere for now.
	GatewayNone GatewayState = control.GatewayNone
	// GatewayHere is a network that lasts only until this handle is closed.
	GatewayHere GatewayState = control.GatewayHere
	// GatewayElsewhere is a network that another handle or process also serves.
	GatewayElsewhere GatewayState = control.GatewayElsewhere
	// GatewayServer is for the remote backend, whose server holds every gateway.
	GatewayServer GatewayState = control.GatewayServer
)

// An End says when and why a sandbox ended.
type End struct {
	ID     string            `json:"id"`
	Labels map[string]string `json:"labels,omitempty"`
	At     time.Time         `json:"at"`
	Reason string            `json:"reason"`
	// Killed says that somebody asked for it.
	Killed bool `json:"killed,omitempty"`
}

// Info describes a sandbox.
type Info struct {
	ID      string            `json:"id"`
	Name    string            `json:"name,omitempty"`
	Backend string            `json:"backend"`
	Image   string            `json:"image"`
	State   State             `json:"state"`
	Workdir string            `json:"workdir"`
	User    string            `json:"user,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Mounts  []Mount           `json:"mounts,omitempty"`
	// RepoDir is where the copy of Spec.Repo is in the sandbox, or empty if there is none.
	RepoDir string `json:"repo_dir,omitempty"`
	// RepoSource is the folder that was copied, if it is known. Only [Sandbox.Info] fills it in.
	RepoSource string `json:"repo_source,omitempty"`

	Network Network `json:"network,omitzero"`
	// NetworkMode is empty for a sandbox that has never had a network.
	NetworkMode NetworkMode `json:"network_mode,omitempty"`
	// Gateway says who carries the traffic of a sandbox that runs and has an open Network.
	// Only [Sandbox.Info] fills it in.
	Gateway GatewayState `json:"gateway,omitempty"`
	// Secrets have only their names and hosts.
	Secrets []Secret `json:"secrets,omitempty"`

	Isolation Isolation `json:"isolation"`
	// Limits are those of the Spec, with the defaults filled in.
	Limits Limits `json:"limits"`
	// Enforced holds those of Limits that the workload really cannot exceed.
	Enforced Limits `json:"enforced"`

	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is when its TTL runs out, or zero if it has none.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	OnExpiry  State     `json:"on_expiry,omitempty"`
	// AutoRenew says that no TTL was given, so it runs while it is used or a handle is open.
	AutoRenew   bool          `json:"auto_renew,omitempty"`
	IdleTimeout time.Duration `json:"idle_timeout_ns,omitempty"`

	LastStop Stop `json:"last_stop,omitzero"`
	// KeepUntil is when a stopped sandbox ends unless it is woken, or zero for never.
	KeepUntil time.Time `json:"keep_until,omitzero"`
	// SurvivesCrash says that the files would outlast the death of the guest or a restart
	// of the host. If not, they are kept only by a stop.
	SurvivesCrash bool `json:"survives_crash"`
}

// Metrics is what a sandbox's workload uses, as its guest reports it.
type Metrics struct {
	// CPUTime is the total since the sandbox started.
	CPUTime time.Duration `json:"cpu_time_ns"`
	// Memory is in bytes.
	Memory    int64 `json:"memory"`
	Processes int   `json:"processes"`
}

// Info describes the sandbox. It neither wakes nor renews it.
func (s *Sandbox) Info(ctx context.Context) (Info, error) {
	info, err := s.handle.Info(ctx)
	if err != nil {
		return Info{}, err
	}
	return infoOf(info), nil
}

// SetLabels replaces the sandbox's labels.
func (s *Sandbox) SetLabels(ctx context.Context, labels map[string]string) error {
	if err := validate.Labels(labels); err != nil {
		return fault.Invalid.Errorf("labels: %w", err)
	}
	return s.handle.SetLabels(ctx, labels)
}

// Metrics measures the sandbox. It is no use of it, and is all zeros for a stopped one.
func (s *Sandbox) Metrics(ctx context.Context) (Metrics, error) {
	metrics, err := s.handle.Metrics(ctx)
	if err != nil {
		return Metrics{}, s.failed("measure", err)
	}
	return Metrics(metrics), nil
}

func infoOf(from control.Info) Info {
	info := Info{
		ID:            from.ID,
		Name:          from.Name,
		Backend:       from.Backend,
		Image:         from.Image.String(),
		State:         Running,
		Workdir:       from.Workdir,
		User:          from.User,
		Labels:        from.Labels,
		Mounts:        from.Mounts,
		RepoDir:       from.RepoDir,
		RepoSource:    from.RepoSource,
		Network:       Network(from.Network),
		NetworkMode:   NetworkMode(from.NetworkMode),
		Isolation:     from.Isolation,
		Limits:        from.Limits,
		Enforced:      from.Enforced,
		CreatedAt:     from.CreatedAt,
		ExpiresAt:     from.ExpiresAt,
		AutoRenew:     from.AutoRenew,
		IdleTimeout:   from.IdleTimeout,
		Gateway:       GatewayState(from.Gateway),
		OnExpiry:      State(from.OnExpiry),
		LastStop:      Stop(from.LastStop),
		KeepUntil:     from.KeepUntil,
		SurvivesCrash: from.SurvivesCrash,
	}
	switch {
	case from.Paused:
		info.State = Paused
	case from.Stopped:
		info.State = Stopped
	}
	for _, secret := range from.Secrets {
		info.Secrets = append(info.Secrets, Secret(secret))
	}
	return info
}
