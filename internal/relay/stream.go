// Package relay is the protocol between the remote backend and a server. It carries the
// calls of package control, each as one stream of Connect over HTTP/2.
//
// The client sends a Header. Both sides may then send messages and data, as each Op says,
// and the server ends with a Reply. Unlike the API in bridges/proto, this is only for
// Tiffin's own client: it keeps every byte of a name, and every part of an error.
package relay

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A Kind says what a frame holds.
type Kind byte

// The kinds of frame.
const (
	KindMessage Kind = iota + 1 // JSON
	KindData
	KindStdout // an offset in eight bytes, and a command's output
	KindStderr // the same
	KindEnd    // no more data follows from this side
	KindBroken // the data breaks off, since its source has failed
	KindReply  // a Reply
	KindPing   // nothing, so that no proxy takes the stream for dead
)

// maxData is the most that one frame of data holds.
const maxData = 256 << 10

// A Frame is one message of Connect's.
type Frame struct {
	Kind    Kind
	Payload []byte
}

// Codec has Connect carry frames.
type Codec struct{}

// Name is part of the content type.
func (Codec) Name() string { return "tiffin" }

// Marshal encodes a *Frame.
func (Codec) Marshal(message any) ([]byte, error) {
	frame := message.(*Frame)
	return slices.Concat([]byte{byte(frame.Kind)}, frame.Payload), nil
}

// Unmarshal decodes a *Frame. Connect reuses the data afterwards.
func (Codec) Unmarshal(data []byte, message any) error {
	if len(data) > 0 {
		*message.(*Frame) = Frame{Kind: Kind(data[0]), Payload: bytes.Clone(data[1:])}
	}
	return nil
}

// A Conn is either side of a stream of Connect's.
type Conn interface {
	Send(*Frame) error
	Receive() (*Frame, error)
}

// A Stream is either side of a call. Any goroutine may send, and one at a time may receive.
type Stream struct {
	conn Conn

	mu         sync.Mutex // held while a frame is sent
	isSealed   bool
	sendFailed atomic.Bool
}

// NewStream returns the stream on a connection.
func NewStream(conn Conn) *Stream { return &Stream{conn: conn} }

// Send sends a frame.
func (s *Stream) Send(kind Kind, payload []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := io.ErrClosedPipe
	if !s.isSealed {
		err = s.conn.Send(&Frame{Kind: kind, Payload: payload})
	}
	if err != nil {
		s.sendFailed.Store(true)
	}
	return err
}

// HasFailedToSend tells a failure of the stream from one of what was being copied to it.
func (s *Stream) HasFailedToSend() bool { return s.sendFailed.Load() }

// Seal waits for a frame that is being sent, and has each later Send fail.
func (s *Stream) Seal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isSealed = true
}

// SendJSON sends a value as a frame of some kind.
func (s *Stream) SendJSON(kind Kind, value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.Send(kind, payload)
}

// SendMessage sends a value as a message.
func (s *Stream) SendMessage(value any) error { return s.SendJSON(KindMessage, value) }

// SendOutput sends a piece of a command's output.
func (s *Stream) SendOutput(chunk control.Chunk) error {
	kind := KindStdout
	if chunk.Stderr {
		kind = KindStderr
	}
	return s.Send(kind, append(binary.BigEndian.AppendUint64(nil, uint64(chunk.Offset)), chunk.Data...))
}

// Output returns what SendOutput sent, if that is what the frame holds.
func (f *Frame) Output() (chunk control.Chunk, ok bool) {
	const offsetSize = 8
	if f.Kind != KindStdout && f.Kind != KindStderr || len(f.Payload) < offsetSize {
		return chunk, false
	}
	offset := int64(binary.BigEndian.Uint64(f.Payload))
	return control.Chunk{Offset: offset, Stderr: f.Kind == KindStderr, Data: f.Payload[offsetSize:]}, true
}

// Write sends data.
func (s *Stream) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, maxData) {
		if err := s.Send(KindData, piece); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// SendBody sends all that write produces, and then its end.
func (s *Stream) SendBody(write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(s, maxData)
	if err := write(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return s.Send(KindEnd, nil)
}

// Next returns the next frame that is no ping. Each call ends with a frame that says so, so
// the end of the connection is an error.
func (s *Stream) Next() (*Frame, error) {
	for {
		frame, err := s.conn.Receive()
		if errors.Is(err, io.EOF) {
			return nil, fault.Unavailable.Errorf("the connection between the client and the server ended")
		}
		if err != nil || frame.Kind != KindPing {
			return frame, err
		}
	}
}

// ReceiveMessage reads a message from a client. It refuses a field that it does not know,
// since that could be a limit which a later client relies on.
func (s *Stream) ReceiveMessage(value any) error {
	frame, err := s.Next()
	if err != nil {
		return err
	}
	if frame.Kind != KindMessage {
		return Unexpected(frame)
	}
	decoder := json.NewDecoder(bytes.NewReader(frame.Payload))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(value); err != nil {
		unknown := fault.Invalid.Errorf("the server cannot read the request: %.200v", err)
		return fault.WithHint(unknown, "use the same release of Tiffin on both sides")
	}
	return nil
}

// Unexpected returns the error for a frame that is out of place.
func Unexpected(frame *Frame) error {
	return fault.Protocol.Errorf("the client and the server are out of step, at a frame of kind %d", frame.Kind)
}

// ErrBroken is the error of a body whose source has failed.
var ErrBroken = fault.Unavailable.Errorf("the data broke off at its source")

// A Body reads data up to its end. Data that breaks off is an error, and never io.EOF.
type Body struct {
	next func() (*Frame, error)
	rest []byte
	err  error
}

// NewBody returns the body in the frames that next gives.
func NewBody(next func() (*Frame, error)) *Body { return &Body{next: next} }

func (b *Body) Read(p []byte) (int, error) {
	for len(b.rest) == 0 && b.err == nil {
		frame, err := b.next()
		switch {
		case err != nil:
			b.err = err
		case frame.Kind == KindData:
			b.rest = frame.Payload
		case frame.Kind == KindEnd:
			b.err = io.EOF
		case frame.Kind == KindBroken:
			b.err = ErrBroken
		default:
			b.err = Unexpected(frame)
		}
	}
	if len(b.rest) == 0 {
		return 0, b.err
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}
