// Package duplex is net.Pipe with half-close and reset.
package duplex

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// A Conn is one end of a pipe. It has no buffer.
type Conn struct {
	in, out       net.Conn
	local, remote net.Addr
	peer          *Conn
	reset, closed atomic.Bool
}

// Pipe returns the two ends of a connection between the given addresses.
func Pipe(a, b net.Addr) (*Conn, *Conn) {
	first, second := &Conn{local: a, remote: b}, &Conn{local: b, remote: a}
	first.peer, second.peer = second, first
	first.in, second.out = net.Pipe()
	first.out, second.in = net.Pipe()
	return first, second
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if errors.Is(err, io.EOF) && c.peer.reset.Load() {
		err = c.fail("read", syscall.ECONNRESET)
	} else if errors.Is(err, io.ErrClosedPipe) {
		err = c.fail("read", net.ErrClosed)
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	if errors.Is(err, io.ErrClosedPipe) && c.closed.Load() {
		err = c.fail("write", net.ErrClosed)
	} else if errors.Is(err, io.ErrClosedPipe) {
		err = c.fail("write", syscall.EPIPE)
	}
	return n, err
}

// CloseWrite gives the other end io.EOF, and leaves this one able to read.
func (c *Conn) CloseWrite() error { return c.out.Close() }

// Close ends both directions.
func (c *Conn) Close() error {
	c.closed.Store(true)
	return errors.Join(c.out.Close(), c.in.Close())
}

// SetLinger with zero makes Close a reset.
func (c *Conn) SetLinger(seconds int) error {
	c.reset.Store(seconds == 0)
	return nil
}

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the other end's address.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline is that of net.Conn. Unlike net.Pipe's, it is no error once the
// direction has ended.
func (c *Conn) SetReadDeadline(t time.Time) error {
	_ = c.in.SetReadDeadline(t)
	return nil
}

// SetWriteDeadline is like SetReadDeadline.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	_ = c.out.SetWriteDeadline(t)
	return nil
}

func (c *Conn) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}
