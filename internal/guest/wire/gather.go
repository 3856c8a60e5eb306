package wire

import (
	"encoding/binary"
	"io"
)

// The parts of a yamux header that matter here.
const (
	yamuxHeaderSize = 12
	yamuxData       = 0 // the type, in byte 1; a length in the last four follows
	maxGathered     = 16 << 10
)

// A gatherer joins the header and the small body that yamux writes one after the
// other, so that the other side wakes once and finds both.
type gatherer struct {
	io.ReadWriteCloser
	header []byte // held back for its body
	inBody bool   // the next write is a body
}

func (g *gatherer) Write(p []byte) (int, error) {
	if g.inBody {
		g.inBody = false
		_, err := g.ReadWriteCloser.Write(join(&g.header, p))
		return len(p), err
	}
	if len(p) == yamuxHeaderSize && p[1] == yamuxData {
		size := binary.BigEndian.Uint32(p[8:])
		if g.inBody = size > 0; g.inBody && size <= maxGathered {
			g.header = append(g.header, p...)
			return len(p), nil
		}
	}
	return g.ReadWriteCloser.Write(p)
}

// join returns body after what is held, and leaves nothing held.
func join(held *[]byte, body []byte) []byte {
	if len(*held) == 0 {
		return body
	}
	whole := append(*held, body...)
	*held = whole[:0]
	return whole
}
