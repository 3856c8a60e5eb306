package wire

import "time"

// An Op names a call and fixes the types of its request and reply.
//
// A call that changes something carries a token. The guest answers a token
// that it has seen with the first reply, so the host may repeat the call after
// a dropped connection.
type Op[Request, Reply any] struct {
	Name    string
	Changes bool
}

// None is the request or reply of a call that has nothing to say.
type None struct{}

// Calls on the sandbox as a whole.
var (
	Init   = Op[InitRequest, None]{"init", true}
	Renew  = Op[RenewRequest, None]{"renew", false}
	Pause  = Op[None, None]{"pause", false}
	Resume = Op[None, None]{"resume", false}
	// Stop ends the workload, drops every other connection and writes the files to the
	// disk. The guest then takes only Layer, Settings, Stop and another Init. The reply
	// tells of the first stop, if the guest had already stopped.
	Stop    = Op[StopRequest, StopReply]{"stop", false}
	Measure = Op[None, Metrics]{"measure", false}
)

// DefaultWorkdir is where commands start unless the caller or the image says otherwise.
const DefaultWorkdir = "/workspace"

// InitRequest is the first call that a guest gets, and sets the defaults of
// every later one. It also starts a guest that has stopped.
type InitRequest struct {
	Env     []Text `json:"env,omitempty"` // NAME=value; a later entry wins
	User    string `json:"user,omitempty"`
	Workdir Text   `json:"workdir"`

	RenewRequest
	OnExpiry Expiry `json:"on_expiry,omitempty"`
	// The sandbox stops once it has been unused for IdleTimeout, or has run for MaxRun.
	// Zero is never.
	IdleTimeout time.Duration `json:"idle,omitempty"`
	MaxRun      time.Duration `json:"max_run,omitempty"`

	// Ephemeral ends the sandbox once its owner has been away for OwnerGrace, and
	// StopWithOwner stops it.
	Ephemeral     bool          `json:"ephemeral,omitempty"`
	StopWithOwner bool          `json:"stop_with_owner,omitempty"`
	OwnerGrace    time.Duration `json:"grace,omitempty"`

	// The guest itself watches MemoryLimit and DiskLimit, which nothing else enforces.
	// MaxAllocation bounds the space that one fallocate may take. Zero is no limit.
	MemoryLimit   int64 `json:"memory_limit,omitempty"`
	DiskLimit     int64 `json:"disk_limit,omitempty"`
	MaxAllocation int64 `json:"max_allocation,omitempty"`

	// AwaitSave is for a machine whose files go with it. It is how long the guest
	// holds them after it has stopped, for a host to save. With zero it exits at once.
	AwaitSave time.Duration `json:"await_save,omitempty"`
	// Restarted says that an earlier guest ran on these files, and Marked that it was
	// given a Mark. Changes must still be counted from where it counted them.
	Restarted bool `json:"restarted,omitempty"`
	Marked    bool `json:"marked,omitempty"`
	// Stacked says that the root has layers of a snapshot beneath it; see changes.MakeMovable.
	Stacked bool `json:"stacked,omitempty"`
}

// An Expiry is what becomes of a sandbox at its deadline. Records store it too.
type Expiry string

// The kinds of expiry.
const (
	ExpiryEnds   Expiry = ""
	ExpiryStops  Expiry = "stopped"
	ExpiryPauses Expiry = "paused"
)

// RenewRequest moves the guest's deadline to TTL from now; zero removes it.
type RenewRequest struct {
	TTL time.Duration `json:"ttl"`
	// Lease makes TTL an idle timeout instead, which this request restarts. It gives
	// way to InitRequest.IdleTimeout.
	Lease bool `json:"lease,omitempty"`
}

// A StopRequest gives the reason for a stop, which completes "it stopped: ".
type StopRequest struct {
	Reason string `json:"reason"`
}

// A StopReply says why the guest stopped, and how long ago.
type StopReply struct {
	Reason string        `json:"reason"`
	Ago    time.Duration `json:"ago"`
}

// Metrics is what the workload uses.
type Metrics struct {
	CPUTime   time.Duration `json:"cpu"`
	Memory    int64         `json:"memory"`
	Processes int           `json:"processes"`
}
