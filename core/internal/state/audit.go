package state

import (
	"bytes"
	"encoding/json"
	"iter"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// An AuditLog stores each sandbox's audit trail. It is a report for people: nothing
// in Tiffin decides what to do by reading it.
type AuditLog interface {
	// Writer returns a writer to a sandbox's trail, which the caller must close.
	Writer(id string) TrailWriter
	// Events returns a trail from a cursor on, oldest event first, or an error of class
	// NotFound. A trail is bounded: if events have been dropped, the first is an EventGap.
	Events(id string, cursor int64) iter.Seq2[control.Event, error]

	// Tail returns the cursor at which a trail now ends. Zero is its start.
	Tail(id string) (cursor int64)
	// Refusals returns the refusals from a cursor on, and the cursor after them.
	Refusals(id string, cursor int64) (refusals []control.Refusal, next int64, err error)
	// Sizes returns the bytes that each trail takes, by id.
	Sizes() (map[string]int64, error)

	// Delete removes the trail of a sandbox that never came to be.
	Delete(id string) error
	// Trim removes the trails of the sandboxes that are not in use, apart from the
	// newest keep of those that were written within maxAge.
	Trim(inUse func(id string) bool, keep int, maxAge time.Duration) error
}

// A TrailWriter adds to one sandbox's trail. It is safe for concurrent use.
type TrailWriter interface {
	// Append adds events in one step, so that those of several processes never mix.
	// It works after Close too.
	Append(events ...control.Event) error
	// Close releases what the writer keeps open between calls.
	Close() error
}

// encodeEvents returns events as a trail stores them, each on a line that ends in a newline.
func encodeEvents(events []control.Event) ([]byte, error) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, event := range events {
		if err := encoder.Encode(trailLine{Version: trailVersion, Event: event}); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

// gapEvent returns the event that stands for those that a trail dropped at a time.
func gapEvent(at time.Time) control.Event {
	return control.Event{Time: at, Kind: control.EventGap, Detail: "earlier events were dropped"}
}
