package control

import "time"

// The values of Event.Kind. Package core says what each records.
const (
	EventCreate = "create"
	EventRenew  = "renew"
	EventPause  = "pause"
	EventResume = "resume"
	EventStop   = "stop"
	EventStart  = "start"
	EventEnd    = "end"
	EventGap    = "gap"

	EventSnapshot = "snapshot"
	EventRollback = "rollback"
	EventFork     = "fork"
	EventApply    = "apply"

	EventCommand = "command"
	EventExit    = "exit"
	EventSignal  = "signal"

	EventNetwork = "network"
	EventLookup  = "lookup"
	EventConnect = "connect"
	EventRefuse  = "refuse"
	EventSecret  = "secret"

	EventCell    = "cell"
	EventContext = "context"

	EventWrite  = "write"
	EventEdit   = "edit"
	EventMkdir  = "mkdir"
	EventMove   = "move"
	EventRemove = "remove"
	EventChmod  = "chmod"
	EventChown  = "chown"
	EventAttrs  = "attrs"
	EventCopy   = "copy"
)

// An Event is an entry in a sandbox's audit trail. Its JSON form is the stored one.
type Event struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"`

	Process string   `json:"process,omitempty"`
	Args    []string `json:"args,omitempty"`
	Script  string   `json:"script,omitempty"`
	Exit    *Exit    `json:"exit,omitempty"`

	Host    string   `json:"host,omitempty"`
	Refusal *Refusal `json:"refusal,omitempty"`
	Network *Network `json:"network,omitempty"`

	Path   string `json:"path,omitempty"`
	User   string `json:"user,omitempty"`
	Detail string `json:"detail,omitempty"`
	Error  string `json:"error,omitempty"`

	// Cursor is where the trail goes on after this event. It is not stored.
	Cursor int64 `json:"-"`
}
