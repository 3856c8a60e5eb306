package remotes

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
)

func (s *server) routePorts() {
	routeHandle(s, relay.AwaitPort, func(c *call, handle control.Sandbox, port uint16) (none, error) {
		return done(handle.Ports().Wait(c.ctx, port))
	})
	routeHandle(s, relay.Dial, func(c *call, handle control.Sandbox, port uint16) (none, error) {
		conn, err := handle.Ports().Dial(c.ctx, port)
		if err != nil {
			return done(err)
		}
		socket := conn.(relay.Socket)
		stopWatching := context.AfterFunc(c.ctx, func() {
			_ = socket.SetLinger(0)
			_ = socket.Close()
		})
		defer stopWatching()
		_ = c.SendMessage(none{}) // If this fails, the call's context ends.
		return done(c.Carry(socket, relay.NewBody(c.Next)))
	})
}
