package remotes

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (s *server) routeCode() {
	routeHandle(s, relay.RunCell, runCell)
	routeHandle(s, relay.CreateContext,
		func(c *call, handle control.Sandbox, req wire.ContextRequest) (wire.ContextInfo, error) {
			return handle.Code().Create(c.ctx, req)
		})
	routeHandle(s, relay.Contexts, func(c *call, handle control.Sandbox, _ none) ([]wire.ContextInfo, error) {
		return handle.Code().List(c.ctx)
	})
	for op, method := range map[relay.Op[string, none]]func(control.Code, context.Context, string) error{
		relay.InterruptContext: control.Code.Interrupt,
		relay.RestartContext:   control.Code.Restart,
		relay.RemoveContext:    control.Code.Remove,
	} {
		routeHandle(s, op, func(c *call, handle control.Sandbox, name string) (none, error) {
			return done(method(handle.Code(), c.ctx, name))
		})
	}
}

// runCell runs a cell, unless the trail would not describe the request truly.
func runCell(c *call, handle control.Sandbox, req wire.StartRequest) (relay.CellOutcome, error) {
	if req.Cell == nil || len(req.Args) > 0 || req.Session != "" || req.Background || req.Timeout < 0 {
		return relay.CellOutcome{}, fault.Invalid.Errorf("the request is not that of a cell")
	}
	exit, cell, err := handle.Code().Run(c.ctx, req, c.SendOutput)
	return relay.CellOutcome{Exit: exit, Cell: cell}, err
}
