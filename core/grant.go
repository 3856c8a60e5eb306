package core

import "github.com/tiffin-sandbox/tiffin/core/internal/store"

// Whoever can write to a RecordKeeper's runtime can rewrite a record, and a gateway
// dials from this machine. So the state folder keeps a grant: the rules that its own
// clients gave the sandbox. A gateway allows only what the grant and the record
// both do, and nothing ever passes from a kept record into a grant.

// grant returns the most that this machine's gateways allow the sandbox.
func (s *Sandbox) grant(r *store.Record) (Network, error) {
	if s.backend.keeper() == nil {
		return networkOf(r), nil
	}
	return s.readGrant()
}

func (s *Sandbox) readGrant() (Network, error) {
	n, err := s.client.store.ReadGrant(s.id)
	return Network{Public: n.Public, Allow: n.Allow, Deny: n.Deny}, err
}

// writeGrant needs the sandbox's lock.
func (s *Sandbox) writeGrant(n Network) error {
	if s.backend.keeper() == nil {
		return nil
	}
	return s.client.store.WriteGrant(s.id, store.Network{Public: n.Public, Allow: n.Allow, Deny: n.Deny})
}

// amendGrant makes the change that the record is about to get. It needs the
// sandbox's lock.
func (s *Sandbox) amendGrant(change func(*Network)) error {
	if s.backend.keeper() == nil {
		return nil
	}
	n, err := s.readGrant()
	if err != nil {
		return err
	}
	change(&n)
	if err := n.Validate(); err != nil {
		return err
	}
	return s.writeGrant(n)
}
