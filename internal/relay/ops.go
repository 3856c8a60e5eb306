package relay

import (
	"io/fs"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Service starts the path of each call. Its version changes whenever a client of one
// release could misread a server of another.
const Service = "/tiffin.remote.v1.Control/"

// An Op is a kind of call, with the types of its request and its reply. Each stands for a
// method in package control.
type Op[Req, Rep any] struct{ Name string }

// A Header is the first message of a call.
type Header[Req any] struct {
	// Sandbox is empty for a call that is about none.
	Sandbox string
	Request Req
}

// A Reply is the last frame of a call.
type Reply[Rep any] struct {
	Value   Rep
	Failure *Failure `json:",omitempty"`
	// LastStop is the latest stop of the call's sandbox that the server knows of.
	LastStop control.Stop `json:",omitzero"`
}

// None is an empty request or reply.
type None struct{}

type labels = map[string]string

// The calls of a control.Control. Those about one sandbox have it in the header.
var (
	Describe = Op[None, driver.Capabilities]{"Describe"}
	// Create has the server send a Demand for each thing that only the client can do.
	Create    = Op[CreateRequest, Handle]{"Create"}
	Connect   = Op[None, Handle]{"Connect"}
	List      = Op[ListRequest, []control.Info]{"List"}
	ListEnded = Op[labels, []control.End]{"ListEnded"}
	Stop      = Op[string, None]{"Stop"} // The request is the reason.
	Kill      = Op[None, None]{"Kill"}
	// Audit takes a cursor, and sends a message with an Event for each entry.
	Audit       = Op[int64, None]{"Audit"}
	RemoveAudit = Op[None, None]{"RemoveAudit"}
	DiskUsage   = Op[None, []control.Usage]{"DiskUsage"}
	Prune       = Op[None, None]{"Prune"}

	Snapshots      = Op[None, []control.Snapshot]{"Snapshots"}
	FindSnapshot   = Op[string, control.Snapshot]{"FindSnapshot"}
	RemoveSnapshot = Op[string, None]{"RemoveSnapshot"}
	// OpenLayer sends an empty message once the layer is open, and then a body.
	OpenLayer = Op[LayerRequest, None]{"OpenLayer"}

	CreateVolume = Op[string, None]{"CreateVolume"}
	Volumes      = Op[None, []driver.Volume]{"Volumes"}
	RemoveVolume = Op[string, None]{"RemoveVolume"}
)

// The calls of a control.Sandbox.
var (
	// Hold lasts for as long as a handle is open.
	Hold = Op[HoldRequest, None]{"Hold"}
	// Release is the Close of a handle that owns its sandbox.
	Release = Op[None, None]{"Release"}

	Ping      = Op[None, None]{"Ping"}
	Info      = Op[None, control.Info]{"Info"}
	Metrics   = Op[None, wire.Metrics]{"Metrics"}
	SetLabels = Op[labels, None]{"SetLabels"}
	Renew     = Op[time.Duration, time.Time]{"Renew"}
	KeepAlive = Op[None, time.Duration]{"KeepAlive"}
	Wake      = Op[None, None]{"Wake"}
	Pause     = Op[None, None]{"Pause"}
	Resume    = Op[None, None]{"Resume"}

	SwapNetwork = Op[NetworkSwap, NetworkState]{"SwapNetwork"}
	Refusals    = Op[None, []control.Refusal]{"Refusals"}

	Image       = Op[None, control.Image]{"Image"}
	Snapshot    = Op[control.SnapshotOptions, control.Snapshot]{"Snapshot"}
	Checkpoint  = Op[None, control.Snapshot]{"Checkpoint"}
	Checkpoints = Op[None, []control.Snapshot]{"Checkpoints"}
	Rollback    = Op[string, None]{"Rollback"}
	Fork        = Op[ForkRequest, []Handle]{"Fork"}

	Diff = Op[None, []Change]{"Diff"}
	// Patch sends a body, and replies with the new files that it has left out. With Skips,
	// it first sends a message that lists the changes, and gets one with a flag for each.
	Patch = Op[PatchRequest, []wire.Text]{"Patch"}
	// Edits sends a message with an Edit for each file, and replies as Patch does.
	Edits = Op[EditsRequest, []wire.Text]{"Edits"}
	// MarkApplied takes a commit, and the archive as a body.
	MarkApplied = Op[string, None]{"MarkApplied"}
)

// A CreateRequest describes a sandbox.
type CreateRequest struct {
	// Spec has no Env and no Entrypoint, since JSON would change any byte that is not UTF-8.
	Spec            control.Spec
	Env, Entrypoint []wire.Text
	HasPrepare      bool
}

// A Demand asks the client for one part of a create. The client answers the first two
// with a body, and then each with a message that holds a string.
type Demand struct {
	// Checkout asks for the checkout's layer, and its commit.
	Checkout *wire.Site
	// Earlier, if not empty, has the hashes of an [Earlier]. The layer is then sent as a delta.
	Earlier []byte `json:",omitempty"`
	// SetupFiles asks for their archive, and its hash.
	SetupFiles bool
	// Prepare asks for Spec.Prepare to be run. Meanwhile, calls on files take it for a sandbox.
	Prepare string
	// Accept asks whether the client is still there for what has been made. A fork asks too.
	Accept bool
}

// A Handle is what a client knows of a sandbox without asking.
type Handle struct {
	ID      string
	Workdir wire.Text
}

// A ListRequest selects sandboxes.
type ListRequest struct {
	Labels      map[string]string
	WithStopped bool
}

// An Event is an entry of an audit trail, with the cursor that the trail does not store.
type Event struct {
	Event  control.Event
	Cursor int64
}

// A LayerRequest names a layer of a snapshot.
type LayerRequest struct {
	Snapshot string
	Layer    control.Layer
}

// A HoldRequest says what an open handle does for its sandbox.
type HoldRequest struct{ Owns, KeepsAlive bool }

// A NetworkSwap sets a policy, provided that the old one is From. With no From it only asks.
type NetworkSwap struct {
	From *control.Network
	To   control.Network
}

// A NetworkState is the policy that a swap found.
type NetworkState struct {
	Found   control.Network
	Swapped bool
}

// A ForkRequest asks for copies of a sandbox.
type ForkRequest struct {
	Count   int
	Options control.ForkOptions
}

// A Change is a control.Change.
type Change struct {
	Path wire.Text
	Kind string
	Mode fs.FileMode
}

// A PatchRequest is control.PatchOptions.
type PatchRequest struct{ NoBinary, Skips bool }

// An EditsRequest is control.EditOptions.
type EditsRequest struct {
	Paths          []wire.Text
	DeletionsFirst bool
}

// An Edit is a control.Edit, whose own Name is not used.
type Edit struct {
	Name wire.Text
	Edit control.Edit
}
