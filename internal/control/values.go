package control

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Each type in this file has a namesake in package core, which documents its fields.

// NoExpiry is the TTL of a sandbox that lives until it is killed.
const NoExpiry time.Duration = -1

// KeepForever is the Keep of a sandbox that stays stopped until it is killed.
const KeepForever time.Duration = -1

// DefaultLimits returns the limits of a sandbox whose Spec sets none.
func DefaultLimits() driver.Limits {
	return driver.Limits{Memory: 2 << 30, PIDs: 1024, Disk: 10 << 30}
}

// A Spec describes a sandbox to create.
type Spec struct {
	// Image may be a NamedImage that is really the id or name of a snapshot.
	Image      driver.ImageRef
	Toolchains bool
	Setup      string
	SetupFiles []string
	Repo       string
	History    int
	Mounts     []driver.Mount
	// HostFiles is what Repo and SetupFiles name.
	HostFiles HostFiles

	Workdir    string
	User       string
	Env        map[string]string
	Entrypoint []string
	Prepare    func(context.Context, Files) error `json:"-"`
	Name       string
	Labels     map[string]string
	Tenant     string

	Network Network
	Secrets []Secret
	Limits  driver.Limits

	TTL         time.Duration
	OnExpiry    wire.Expiry
	IdleTimeout time.Duration
	Keep        time.Duration
	Ephemeral   bool
	StopOnClose bool
}

// SnapshotOptions adjust a snapshot.
type SnapshotOptions struct {
	Name    string
	Replace bool
	Config  *driver.ImageConfig
}

// An Image is what a sandbox started from.
type Image struct {
	Fingerprint string
	Config      driver.ImageConfig
}

// ForkOptions are what a fork has in place of its source's settings.
type ForkOptions struct {
	Name        string
	Tenant      string
	Labels      map[string]string
	TTL         time.Duration
	Ephemeral   bool
	StopOnClose bool
}

// A Stop says when and why a sandbox stopped. Its JSON form is part of stored records.
type Stop struct {
	At          time.Time `json:"at"`
	Reason      string    `json:"reason"`
	OutOfMemory bool      `json:"out_of_memory,omitempty"`
}

// An Admission is a sandbox that is about to get a machine.
type Admission struct {
	ID     string
	Labels map[string]string
	IsNew  bool
}

// Info describes a sandbox.
type Info struct {
	ID      string
	Name    string
	Backend string
	Image   driver.ImageRef
	Paused  bool
	Stopped bool
	Workdir string
	User    string
	Labels  map[string]string
	Mounts  []driver.Mount
	RepoDir string
	// RepoSource is the checkout on this machine, and RepoCommit the copy's last commit that it has.
	RepoSource, RepoCommit string

	Network     Network
	NetworkMode string
	Gateway     string
	Secrets     []Secret

	Isolation driver.Isolation
	Limits    driver.Limits
	Enforced  driver.Limits

	CreatedAt   time.Time
	ExpiresAt   time.Time
	OnExpiry    wire.Expiry
	AutoRenew   bool
	IdleTimeout time.Duration

	LastStop      Stop
	KeepUntil     time.Time
	SurvivesCrash bool
}

// Network is a network policy. Its JSON form is part of stored records and trails.
type Network struct {
	Public bool     `json:"public,omitempty"`
	Allow  []string `json:"allow,omitempty"`
	Deny   []string `json:"deny,omitempty"`
}

// IsOpen reports whether n allows anything.
func (n Network) IsOpen() bool { return n.Public || len(n.Allow) > 0 }

// Clone returns a copy that shares no memory with n.
func (n Network) Clone() Network {
	return Network{Public: n.Public, Allow: slices.Clone(n.Allow), Deny: slices.Clone(n.Deny)}
}

// Equal reports whether two policies have the same rules in the same order.
func (n Network) Equal(other Network) bool {
	return n.Public == other.Public && slices.Equal(n.Allow, other.Allow) && slices.Equal(n.Deny, other.Deny)
}

// The values of Info.NetworkMode.
const (
	NetworkTransparent = "transparent"
	NetworkProxy       = "proxy"
)

// The values of Info.Gateway.
const (
	GatewayNone      = "none"
	GatewayHere      = "this-handle"
	GatewayElsewhere = "elsewhere"
	GatewayServer    = "server"
)

// An End says when and why a sandbox ended.
type End struct {
	ID     string
	Labels map[string]string
	At     time.Time
	Reason string
	Killed bool
}

// A Secret is a credential that a sandbox can use and cannot read. Its JSON form is
// stored, and never holds the value.
type Secret struct {
	Name  string   `json:"name"`
	Hosts []string `json:"hosts"`
	Env   string   `json:"env,omitempty"`
	File  string   `json:"file,omitempty"`
	Value string   `json:"-"`
}

// String describes the secret without its value.
func (s Secret) String() string { return s.Name + "@" + strings.Join(s.Hosts, ",") }

// A Refusal is a lookup or a connection that the network policy stopped.
type Refusal struct {
	Host   string `json:"host"`
	Reason string `json:"reason"`
	Rule   string `json:"rule,omitempty"`
}

// String returns a line for a person or a model, in the command line's terms.
func (r Refusal) String() string {
	line := "the network policy refused " + r.Host + ": " + r.Reason
	if r.Rule == "" {
		return line
	}
	rule := r.Rule
	if strings.Contains(rule, "[") { // A shell would take an IPv6 address for a glob.
		rule = "'" + rule + "'"
	}
	return line + " (allow it with --allow " + rule + ")"
}

// A Snapshot is a sandbox's file system at one moment.
type Snapshot struct {
	ID        string
	Name      string
	Sandbox   string
	Backend   string
	CreatedAt time.Time

	Image       driver.ImageRef
	ImageLayers []string
	Layers      []Layer

	Workdir string
	User    string
	Config  *driver.ImageConfig
	GitDir  string
}

// A Layer is an uncompressed OCI layer. Its JSON form is part of stored manifests.
type Layer struct {
	// Digest is "sha256:" and the hash in hexadecimal.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

// The values of Usage.Kind.
const (
	UsageSandbox  = "sandbox"
	UsageSnapshot = "snapshot"
	UsageSetup    = "setup"
	UsageVolume   = "volume"
	UsageTrail    = "trail"
	UsageCache    = "cache"
)

// A Usage is the disk space that one thing takes.
type Usage struct {
	Kind       string
	ID         string
	Name       string
	Labels     map[string]string
	Tenant     string
	Bytes      int64
	Incomplete bool
	Unused     bool
}
