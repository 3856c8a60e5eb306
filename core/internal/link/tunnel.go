package link

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Tunnel starts a call that will carry a connection or output, and reads the guest's
// first Message into opened. After that the call outlives ctx, and neither reads
// nor writes have a deadline: the workload sets the pace.
func Tunnel[Req, Rep any](ctx context.Context, l *Link, op wire.Op[Req, Rep], req Req, opened any) (*Call, error) {
	var call *Call
	err := l.Retry(ctx, func(l *Link) (bool, error) {
		life, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		stop := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
		var err error
		if call, err = Open(life, l, op, req, Options{Patient: true}); err != nil {
			stop()
			return false, err
		}
		call.ExpectShort()
		if err = call.Flush(); err == nil {
			err = call.Receive(wire.KindMessage, opened)
		}
		err = call.Err(err)
		if !stop() {
			err = context.Cause(ctx)
		}
		if err != nil {
			call.Close()
		}
		return false, err
	})
	if err != nil {
		return nil, err
	}
	call.pipe.tunnel = true
	return call, nil
}

// Carry relays between conn and the guest's connection until both are done, or
// the call or its link is closed. It closes conn and the call.
func (c *Call) Carry(conn wire.Duplex) error {
	defer c.Close()
	stop := context.AfterFunc(c.pipe.ctx, func() {
		_ = conn.SetLinger(0)
		_ = conn.Close()
	})
	defer stop()
	return c.Relay(conn, func() {
		stop() // Relay has closed conn, in the right way
		c.Close()
	})
}
