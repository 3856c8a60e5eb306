package remote

import (
	"context"
	"net"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/duplex"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
)

// linger is how long a closed connection has to deliver what was written to it.
const linger = 30 * time.Second

// portCalls is a control.Ports on a server.
type portCalls struct{ target }

func (p portCalls) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	call, err := p.tunnel(ctx, port)
	if err != nil {
		return nil, err
	}
	near, far := duplex.Pipe(&net.TCPAddr{IP: net.IPv4zero}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	go carry(call, far)
	return &portConn{Conn: near, call: call}, nil
}

func (p portCalls) Join(ctx context.Context, port uint16, conn *net.TCPConn) error {
	call, err := p.tunnel(ctx, port)
	if err != nil {
		_ = conn.SetLinger(0)
		_ = conn.Close()
		return err
	}
	stopWatching := context.AfterFunc(ctx, call.close)
	defer stopWatching()
	carry(call, conn)
	return nil
}

func (p portCalls) Wait(ctx context.Context, port uint16) error {
	return tell(ctx, p.target, relay.AwaitPort, port)
}

// tunnel has the server connect to a port. The call outlives ctx once it has.
func (p portCalls) tunnel(ctx context.Context, port uint16) (*call[relay.None], error) {
	call := begin(context.WithoutCancel(ctx), p.target, relay.Dial, port)
	stopWatching := context.AfterFunc(ctx, func() { call.abort(context.Cause(ctx)) })
	defer stopWatching()
	if err := call.receive(new(relay.None)); err != nil {
		call.close()
		return nil, err
	}
	return call, nil
}

// carry joins a socket to a tunnel. The socket's peer sees any failure.
func carry(call *call[relay.None], socket relay.Socket) {
	defer call.close()
	if call.Carry(socket, call.body()) == nil {
		_, _ = call.finish(nil) // Ending the call sooner could cut off what the server has yet to deliver.
	}
}

// A portConn does not wait for ever on a server that ignores its Close.
type portConn struct {
	*duplex.Conn
	call *call[relay.None]
}

func (c *portConn) Close() error {
	time.AfterFunc(linger, c.call.close)
	return c.Conn.Close()
}
