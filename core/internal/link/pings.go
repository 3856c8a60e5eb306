package link

import (
	"encoding/binary"
	"errors"
	"io"
)

// The parts of yamux's frame header that a pingGuard reads.
const (
	frameHeaderSize = 12
	frameData       = 0
	framePing       = 2
	flagRequest     = 1
)

// A pingGuard fails a connection on which the guest sends a ping, which a real
// one never does. yamux starts a goroutine to answer each, so a guest that sent
// them and read nothing could fill the host's memory.
type pingGuard struct {
	io.ReadWriteCloser
	header []byte // of the next frame, as far as it has come
	body   int64  // bytes left of the current frame
}

func (g *pingGuard) Read(p []byte) (int, error) {
	n, err := g.ReadWriteCloser.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		skip := min(g.body, int64(len(rest)))
		g.body, rest = g.body-skip, rest[skip:]
		take := min(frameHeaderSize-len(g.header), len(rest))
		g.header, rest = append(g.header, rest[:take]...), rest[take:]
		if len(g.header) < frameHeaderSize {
			break
		}
		switch kind, flags := g.header[1], g.header[3]; {
		case kind == framePing && flags&flagRequest != 0:
			return 0, errors.New("the guest sent a ping")
		case kind == frameData:
			g.body = int64(binary.BigEndian.Uint32(g.header[8:]))
		}
		g.header = g.header[:0]
	}
	return n, err
}
