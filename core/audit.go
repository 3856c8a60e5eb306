package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/store"
)

// EventKind says what an Event records.
type EventKind string

// The kinds of event. Later releases add more.
const (
	EventCreate EventKind = "create" // Detail is the image
	EventRenew  EventKind = "renew"  // Detail is the new deadline
	EventPause  EventKind = "pause"
	EventResume EventKind = "resume"
	EventEnd    EventKind = "end" // Detail is the reason

	EventSnapshot EventKind = "snapshot" // Detail is the id of the snapshot or checkpoint
	EventRollback EventKind = "rollback" // Detail is the same
	EventFork     EventKind = "fork"     // Detail is the new sandbox's id

	EventCommand EventKind = "command" // a command is about to start
	EventExit    EventKind = "exit"    // it ended, or with Error did not start or finish
	EventSignal  EventKind = "signal"  // Detail is the signal

	EventNetwork EventKind = "network" // the policy was set
	EventLookup  EventKind = "lookup"  // Host was looked up
	EventConnect EventKind = "connect" // Detail is the address or the proxy that was dialled
	EventRefuse  EventKind = "refuse"  // the policy stopped a lookup, a connection or a request
	EventSecret  EventKind = "secret"  // Detail names the secret that went into a request to Host

	EventCell    EventKind = "cell"    // a cell is about to run, and an exit follows; Detail is its context
	EventContext EventKind = "context" // Detail is the action and the context's name

	EventWrite  EventKind = "write"
	EventEdit   EventKind = "edit"
	EventMkdir  EventKind = "mkdir"
	EventMove   EventKind = "move" // Detail is the new path
	EventRemove EventKind = "remove"
	EventChmod  EventKind = "chmod" // Detail is the mode
	EventChown  EventKind = "chown" // Detail is the owner
	EventAttrs  EventKind = "attrs" // Detail is the prefix of the attributes that were set
	EventCopy   EventKind = "copy"  // Detail is the host's path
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
}

// Audit returns the trail of a sandbox, oldest event first. It outlives the
// sandbox; see [Client.Sweep].
func (c *Client) Audit(ctx context.Context, id string) ([]Event, error) {
	if err := errors.Join(ctx.Err(), checkID(id)); err != nil {
		return nil, err
	}
	events, err := store.Trail[Event](c.store, id)
	if errors.Is(err, ErrNotFound) {
		return nil, errNoSandbox(id)
	}
	if err != nil {
		return nil, fmt.Errorf("read the audit trail of %s: %w", id, err)
	}
	// Every client that sees a process or the sandbox end records it, and so does
	// each attempt to start a command with an ID.
	type occasion struct {
		kind    EventKind
		process string
	}
	seen := make(map[occasion]bool)
	return slices.DeleteFunc(events, func(e Event) bool {
		if e.Exit == nil && e.Kind != EventEnd && e.Kind != EventCommand {
			return false
		}
		repeated := seen[occasion{e.Kind, e.Process}]
		seen[occasion{e.Kind, e.Process}] = true
		return repeated
	}), nil
}

// Audit returns the sandbox's trail; see [Client.Audit].
func (s *Sandbox) Audit(ctx context.Context) ([]Event, error) { return s.client.Audit(ctx, s.id) }

// audit adds events to the sandbox's trail.
func (s *Sandbox) audit(events ...Event) error {
	now := time.Now()
	for i := range events {
		events[i].Time = now
	}
	if err := s.trail.Append(events...); err != nil {
		return fmt.Errorf("write the audit trail: %w", err)
	}
	return nil
}

// note records what has already happened, with its outcome. A trail that cannot
// be written is logged, since an error would hide a result that stands.
func (s *Sandbox) note(outcome error, events ...Event) {
	if errors.Is(outcome, ErrLost) || errors.Is(outcome, errHandleClosed) {
		return
	}
	if outcome != nil {
		for i := range events {
			events[i].Error = outcome.Error()
		}
	}
	if err := s.audit(events...); err != nil {
		s.client.opts.Logger.Warn("an event went unrecorded", "id", s.id, "error", err)
	}
}

// noteEnd records why a sandbox ended. It cannot fail: a sandbox that filled the
// disk must still be killed.
func (c *Client) noteEnd(id, reason string) {
	_ = store.Append(c.store, id, Event{Time: time.Now(), Kind: EventEnd, Detail: reason})
}

// lastWords returns the recorded reason for a sandbox's end, or "".
func (c *Client) lastWords(id string) string {
	events, _ := store.Trail[Event](c.store, id)
	if i := slices.IndexFunc(events, func(e Event) bool { return e.Kind == EventEnd }); i >= 0 {
		return events[i].Detail
	}
	return ""
}
