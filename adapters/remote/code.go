package remote

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// codeCalls is a control.Code on a server.
type codeCalls struct{ target }

func (c codeCalls) Run(
	ctx context.Context, req wire.StartRequest, output func(control.Chunk) error,
) (control.Exit, wire.CellExit, error) {
	call := begin(ctx, c.target, relay.RunCell, req)
	defer call.close()
	outcome, err := call.finish(deliverTo(output))
	return outcome.Exit, outcome.Cell, err
}

func (c codeCalls) Create(ctx context.Context, req wire.ContextRequest) (wire.ContextInfo, error) {
	return ask(ctx, c.target, relay.CreateContext, req)
}

func (c codeCalls) List(ctx context.Context) ([]wire.ContextInfo, error) {
	return ask(ctx, c.target, relay.Contexts, relay.None{})
}

func (c codeCalls) Interrupt(ctx context.Context, name string) error {
	return tell(ctx, c.target, relay.InterruptContext, name)
}

func (c codeCalls) Restart(ctx context.Context, name string) error {
	return tell(ctx, c.target, relay.RestartContext, name)
}

func (c codeCalls) Remove(ctx context.Context, name string) error {
	return tell(ctx, c.target, relay.RemoveContext, name)
}
