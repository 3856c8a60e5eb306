package control

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

// A Replica is a Control that may share its state with others, on other machines.
type Replica interface {
	// SharedStore returns what they share, or nil if the state is on this machine alone.
	SharedStore() shared.Store
}

// A StandbyGateway is a Sandbox that can stand in for the process that serves its network.
type StandbyGateway interface {
	// OfferGateway offers the sandbox's present run a gateway, unless the handle already
	// does. The guest turns to it when the one that it uses goes. It wakes nothing.
	OfferGateway(ctx context.Context) error
}
