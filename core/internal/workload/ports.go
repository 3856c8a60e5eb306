package workload

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/duplex"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// linger is how long a closed connection has to deliver what was written to it.
const linger = 30 * time.Second

type ports struct {
	*Workload
}

func (p ports) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	call, err := p.tunnel(ctx, port)
	if err != nil {
		return nil, err
	}
	local := &net.TCPAddr{IP: net.IPv4zero}
	remote := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)}
	near, far := duplex.Pipe(local, remote)
	go func() { _ = call.Carry(far) }() // The near end reports any failure.
	return &portConn{Conn: near, startLinger: sync.OnceFunc(func() { time.AfterFunc(linger, call.Close) })}, nil
}

func (p ports) Join(ctx context.Context, port uint16, conn *net.TCPConn) error {
	call, err := p.tunnel(ctx, port)
	if err != nil {
		_ = conn.SetLinger(0)
		_ = conn.Close()
		return err
	}
	stop := context.AfterFunc(ctx, call.Close)
	defer stop()
	_ = call.Carry(conn) // The connection's peer sees any failure.
	return nil
}

func (p ports) Wait(ctx context.Context, port uint16) error {
	_, err := link.Wait(ctx, p.Link, wire.AwaitPort, wire.PortRequest{Port: port})
	return err
}

// tunnel has the guest connect to a port.
func (p ports) tunnel(ctx context.Context, port uint16) (*link.Call, error) {
	ctx, cancel := context.WithTimeout(ctx, link.CallTimeout)
	defer cancel()
	request := wire.PortRequest{Port: port}
	call, err := link.Tunnel(ctx, p.Link, wire.Dial, request, &wire.None{})
	if !errors.Is(err, fault.NotFound) {
		return call, err
	}
	waitCtx, cancelWait := context.WithDeadline(ctx, p.PortsDueBy(ctx))
	defer cancelWait()
	if p.Wait(waitCtx, port) != nil {
		return nil, err
	}
	return link.Tunnel(ctx, p.Link, wire.Dial, request, &wire.None{})
}

// A portConn does not wait for ever on a server that ignores its Close.
type portConn struct {
	*duplex.Conn
	startLinger func()
}

func (c *portConn) Close() error {
	c.startLinger()
	return c.Conn.Close()
}
