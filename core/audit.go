package core

import (
	"context"
	"iter"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// EventKind says what an Event records.
type EventKind string

// The kinds of event. Later releases add more.
const (
	EventCreate EventKind = control.EventCreate // Detail is the image
	EventRenew  EventKind = control.EventRenew  // Detail is the new deadline
	EventPause  EventKind = control.EventPause
	EventResume EventKind = control.EventResume
	EventStop   EventKind = control.EventStop  // Detail is the reason
	EventStart  EventKind = control.EventStart // it woke
	EventEnd    EventKind = control.EventEnd   // Detail is the reason
	// EventGap stands for the oldest events, once a trail has outgrown its bound.
	EventGap EventKind = control.EventGap

	EventSnapshot EventKind = control.EventSnapshot // Detail is the id of the snapshot or checkpoint
	EventRollback EventKind = control.EventRollback // Detail is the same
	EventFork     EventKind = control.EventFork     // Detail is the new sandbox's id
	EventApply    EventKind = control.EventApply    // work was brought home

	EventCommand EventKind = control.EventCommand // a command is about to start
	EventExit    EventKind = control.EventExit    // it ended, or with Error did not start or finish
	EventSignal  EventKind = control.EventSignal  // Detail is the signal

	EventNetwork EventKind = control.EventNetwork // the policy was set
	EventLookup  EventKind = control.EventLookup  // Host was looked up
	EventConnect EventKind = control.EventConnect // Detail is the address or the proxy that was dialled
	EventRefuse  EventKind = control.EventRefuse  // the policy stopped a lookup, a connection or a request
	EventSecret  EventKind = control.EventSecret  // Detail names the secret that went into a request to Host

	EventCell    EventKind = control.EventCell    // a cell is about to run, and an exit follows; Detail is its context
	EventContext EventKind = control.EventContext // Detail is the action and the context's name

	EventWrite  EventKind = control.EventWrite
	EventEdit   EventKind = control.EventEdit
	EventMkdir  EventKind = control.EventMkdir
	EventMove   EventKind = control.EventMove // Detail is the new path
	EventRemove EventKind = control.EventRemove
	EventChmod  EventKind = control.EventChmod // Detail is the mode
	EventChown  EventKind = control.EventChown // Detail is the owner
	EventAttrs  EventKind = control.EventAttrs // Detail is the prefix of the attributes that were set
	EventCopy   EventKind = control.EventCopy  // Detail is the host's path
)

// An Event is an entry in a sandbox's audit trail. The trail is kept on the host
// and holds no output, file contents or values of environment variables.
type Event struct {
	Time time.Time `json:"time"`
	Kind EventKind `json:"kind"`

	// Process ties a command to its signals and its exit.
	Process string   `json:"process,omitempty"`
	Args    []string `json:"args,omitempty"`
	Script  string   `json:"script,omitempty"`
	Exit    *Exit    `json:"exit,omitempty"`

	// Host is where the sandbox wanted to go: a name or an address, and any port.
	Host    string   `json:"host,omitempty"`
	Refusal *Refusal `json:"refusal,omitempty"`
	Network *Network `json:"network,omitempty"`

	// Path is the file that changed, or the folder that a command was given.
	Path string `json:"path,omitempty"`
	// User is set if the call named one.
	User   string `json:"user,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Error is set if the call failed.
	Error string `json:"error,omitempty"`

	// Cursor is for [Client.AuditAfter] to go on from this event.
	Cursor int64 `json:"-"`
}

// Audit returns the trail of a sandbox, oldest event first. It outlives the
// sandbox; see [Client.Sweep]. A trail keeps the last 16 to 32 MiB of its events.
func (c *Client) Audit(ctx context.Context, id string) ([]Event, error) {
	events := []Event{}
	for event, err := range c.AuditAfter(ctx, id, 0) {
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}

// AuditAfter is Audit one event at a time, from after the one with a Cursor. Zero is
// the start. An error ends the sequence.
func (c *Client) AuditAfter(ctx context.Context, id string, cursor int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for event, err := range c.control.Audit(ctx, id, cursor) {
			if !yield(eventOf(event), err) {
				return
			}
		}
	}
}

// RemoveAudit deletes the trail of a sandbox that has ended. For one that has not, the
// error is of class ErrInvalid.
func (c *Client) RemoveAudit(ctx context.Context, id string) error {
	return c.control.RemoveAudit(ctx, id)
}

// Audit returns the sandbox's trail; see [Client.Audit].
func (s *Sandbox) Audit(ctx context.Context) ([]Event, error) { return s.client.Audit(ctx, s.ID()) }

func eventOf(from control.Event) Event {
	return Event{
		Time:    from.Time,
		Kind:    EventKind(from.Kind),
		Process: from.Process,
		Args:    from.Args,
		Script:  from.Script,
		Exit:    exitOf(from.Exit),
		Host:    from.Host,
		Refusal: (*Refusal)(from.Refusal),
		Network: (*Network)(from.Network),
		Path:    from.Path,
		User:    from.User,
		Detail:  from.Detail,
		Error:   from.Error,
		Cursor:  from.Cursor,
	}
}
