package wire

import (
	"encoding/binary"
	"io"
)

// The parts of a yamux header that matter here.
const (
	yamuxHeaderSize = 12
	yamuxData       = 0 // the type, in byte 1; a length in the last four follows
	yamuxWindow     = 1 // another type, which also opens a stream
	yamuxSYN        = 1 // a flag, in byte 3
	maxGathered     = 16 << 10
)

// A gatherer joins the small writes that yamux makes one after the other, so that
// the other side wakes once and finds them all: the opening of a stream, which a
// request always follows, and a header with its body.
type gatherer struct {
	io.ReadWriteCloser
	held   []byte
	inBody bool // the next write is a body
}

func (g *gatherer) Write(p []byte) (int, error) {
	hold := false
	if g.inBody || len(p) != yamuxHeaderSize {
		g.inBody = false
	} else if size := binary.BigEndian.Uint32(p[8:]); p[1] == yamuxData {
		g.inBody, hold = size > 0, size > 0 && size <= maxGathered
	} else {
		hold = p[1] == yamuxWindow && p[3] == yamuxSYN
	}
	if !hold && len(g.held) == 0 {
		return g.ReadWriteCloser.Write(p)
	}
	if g.held = append(g.held, p...); hold {
		return len(p), nil
	}
	_, err := g.ReadWriteCloser.Write(g.held)
	g.held = g.held[:0]
	return len(p), err
}
