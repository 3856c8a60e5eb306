package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/internal/gateway"
	"github.com/tiffin-sandbox/tiffin/core/internal/policy"
	"github.com/tiffin-sandbox/tiffin/core/internal/store"
)

// maxRefusals is the most that one call of Refusals returns.
const maxRefusals = 20

// A Refusal is a lookup or a connection that the network policy stopped.
type Refusal struct {
	// Host is a name or an address, with the port unless only a lookup was tried.
	Host   string `json:"host"`
	Reason string `json:"reason"`
	// Rule, added to [Network.Allow], would let it through. It is empty if none would.
	Rule string `json:"rule,omitempty"`
}

// String returns a line for a person or a model, in the command line's terms.
func (r Refusal) String() string {
	line := fmt.Sprintf("the network policy refused %s: %s", r.Host, r.Reason)
	switch {
	case strings.Contains(r.Rule, "["):
		return line + " (allow it with --allow '" + r.Rule + "')"
	case r.Rule != "":
		return line + " (allow it with --allow " + r.Rule + ")"
	}
	return line
}

// Refusals returns what the network policy has refused since the last call, or
// since the handle was made: the first 20, without repeats. A refusal is there
// before the program that met it hears of it. They come from the audit trail, so a
// client sees those of any gateway that shares its Home.
func (s *Sandbox) Refusals() ([]Refusal, error) {
	s.net.trailMu.Lock()
	defer s.net.trailMu.Unlock()
	events, offset, err := store.TrailFrom[Event](s.client.store, s.id, s.net.trailOffset, `"refusal":`)
	if err != nil {
		return nil, fmt.Errorf("read the audit trail of %s: %w", s.id, err)
	}
	s.net.trailOffset = offset
	var refusals []Refusal
	for _, e := range events {
		if e.Refusal != nil && len(refusals) < maxRefusals && !slices.Contains(refusals, *e.Refusal) {
			refusals = append(refusals, *e.Refusal)
		}
	}
	return refusals, nil
}

// refusalLines returns the sandbox's new refusals, each after a newline.
func (s *Sandbox) refusalLines() string {
	refusals, _ := s.Refusals() // they only add to another error
	var text strings.Builder
	for _, refusal := range refusals {
		text.WriteString("\n" + refusal.String())
	}
	return text.String()
}

func (s *Sandbox) recordDecision(d gateway.Decision) error {
	e := Event{Kind: EventConnect, Host: policy.Join(d.Host, d.Port), Detail: d.Via, Error: d.Failure}
	switch {
	case d.Refused != "":
		e.Kind, e.Refusal = EventRefuse, &Refusal{Host: e.Host, Reason: d.Refused, Rule: d.Rule}
	case d.Lookup:
		e.Kind = EventLookup
	case d.Secret != "":
		e.Kind, e.Detail = EventSecret, d.Secret
	}
	return s.audit(e)
}
