// Package mux carries many streams, each with its own flow control, over one
// connection between the host and a guest.
//
// The host opens every stream, and either side closes it in both directions. A
// side that receives a frame which breaks the rules ends the session, and a guest
// cannot make the host hold more than [Window] for each stream that it has open.
//
// General multiplexers hand each frame to a sending goroutine, and acknowledge
// each opening and closing. Here a call is one write by its caller, and so is its
// answer: on a short command, waking threads costs more than all else.
package mux

import (
	"encoding/binary"
	"errors"
)

// Window is the most that one stream has in flight. It bounds the memory that
// a stalled call holds, and the output that a dropped connection can swallow.
const Window = 1 << 20

// A frame starts with a header: one byte of kind, eight of the stream's id and
// four of size, big-endian. A frame for a stream that is closed is ignored.
type header struct {
	kind   kind
	stream uint64
	size   uint32
}

const headerSize = 13

type kind byte

const (
	kindOpen   kind = iota + 1 // from the host: a stream's first data
	kindData                   // size bytes follow
	kindCredit                 // size bytes have been read, so as many more may be sent
	kindClose                  // no more will be sent or read
	kindPing                   // from the host: opens a stream that the guest closes at once
	kindGoAway                 // from the guest: it is leaving, and has acted on no stream after this one
)

var errBadFrame = errors.New("received a frame that breaks the protocol")

func (h header) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(append(b, byte(h.kind)), h.stream)
	return binary.BigEndian.AppendUint32(b, h.size)
}

func parseHeader(b *[headerSize]byte) header {
	return header{kind: kind(b[0]), stream: binary.BigEndian.Uint64(b[1:]), size: binary.BigEndian.Uint32(b[9:])}
}
