package mux

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// maxJoined is the largest payload that is copied behind its header. Not every
// connection can write two buffers at once, and each write wakes the other side.
const maxJoined = 16 << 10

// goAwayGrace bounds awaitGoAway.
const goAwayGrace = 2 * time.Second

var errSessionClosed = errors.New("the session is closed")

// A goAwayError ends a session whose guest has left in good order.
type goAwayError struct {
	// lastActedOn is the highest id of a stream that may have had an effect.
	lastActedOn uint64
}

func (goAwayError) Error() string { return "the guest went away" }

// A Session is one side of a connection. It is safe for concurrent use.
type Session struct {
	conn   io.ReadWriteCloser
	accept func(*Stream) // nil on the host

	life      context.Context // its cause says why the session ended
	end       context.CancelCauseFunc
	closeConn func()
	receiving sync.WaitGroup

	turn chan struct{} // a lock that can be abandoned; guards writes to conn, and out
	out  []byte

	mu      sync.Mutex // guards the fields below
	streams map[uint64]*Stream
	lastID  uint64 // the highest that the host has opened, or the guest has accepted
	leaving bool   // the guest accepts no more streams
}

// Host starts the host's side, which owns conn. Closing conn must interrupt its
// reads and writes.
func Host(conn io.ReadWriteCloser) *Session {
	s := newSession(conn, nil)
	s.receiving.Go(s.receive)
	return s
}

// Serve runs the guest's side until the connection ends, and closes it. It gives
// each new stream to accept, which must not block.
func Serve(conn io.ReadWriteCloser, accept func(*Stream)) { Guest(conn, accept).Run() }

// Guest returns the guest's side, for a caller that needs more than Serve.
func Guest(conn io.ReadWriteCloser, accept func(*Stream)) *Session { return newSession(conn, accept) }

// Run is Serve for a session from Guest.
func (s *Session) Run() { s.receive() }

// GoAway ends the guest's side, and tells the host which of its calls it may repeat
// elsewhere: those that had not arrived, or all of them if the guest was idle.
func (s *Session) GoAway(wasIdle bool) {
	s.mu.Lock()
	s.leaving = true
	lastActedOn := s.lastID
	s.mu.Unlock()
	if wasIdle {
		lastActedOn = 0
	}
	_ = s.send(nil, header{kind: kindGoAway, stream: lastActedOn}, nil) // A host that misses it repeats nothing.
	s.fail(goAwayError{lastActedOn})
}

// A Mark is a moment in a session, which comes before some of its streams.
type Mark struct {
	session *Session
	lastID  uint64
}

// Mark returns the present moment.
func (s *Session) Mark() Mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Mark{session: s, lastID: s.lastID}
}

// IsIn reports whether the mark belongs to a session.
func (m Mark) IsIn(s *Session) bool { return m.session == s }

// MayHaveActed reports whether the guest may have acted on a stream that was opened after
// the mark. It is false for the zero Mark, and if the guest went away before any arrived.
func (m Mark) MayHaveActed() bool {
	if m.session == nil {
		return false
	}
	left, wentAway := errors.AsType[goAwayError](context.Cause(m.session.life))
	return !wentAway || left.lastActedOn > m.lastID
}

func newSession(conn io.ReadWriteCloser, accept func(*Stream)) *Session {
	s := &Session{conn: conn, accept: accept, turn: make(chan struct{}, 1), streams: make(map[uint64]*Stream)}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.closeConn = sync.OnceFunc(func() { _ = conn.Close() })
	return s
}

// Open returns a new stream, of which the guest hears with its first Write.
func (s *Session) Open() *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	return s.add(s.lastID)
}

// Ping waits for the guest to answer, or the session to end.
func (s *Session) Ping() error {
	stream := s.Open()
	defer stream.Close()
	if err := s.send(nil, header{kind: kindPing, stream: stream.id}, nil); err != nil {
		return err
	}
	<-stream.life.Done()
	if stream.Dropped() {
		return context.Cause(s.life)
	}
	return nil
}

// Done is closed once the session has ended.
func (s *Session) Done() <-chan struct{} { return s.life.Done() }

// Close ends the session and its streams, and closes the connection.
func (s *Session) Close() {
	s.fail(errSessionClosed)
	s.receiving.Wait()
}

func (s *Session) fail(cause error) {
	s.end(cause)
	s.closeConn()
}

// add needs s.mu.
func (s *Session) add(id uint64) *Stream {
	stream := newStream(s, id)
	s.streams[id] = stream
	return stream
}

func (s *Session) remove(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, id)
}

// send writes a frame, unless abandon is closed while it waits for its turn.
func (s *Session) send(abandon <-chan struct{}, h header, payload []byte) error {
	if !s.takeTurn(abandon) {
		return errClosed
	}
	defer s.endTurn()
	return s.write(h, payload)
}

func (s *Session) takeTurn(abandon <-chan struct{}) bool {
	select {
	case s.turn <- struct{}{}:
		return true
	case <-abandon:
		return false
	}
}

func (s *Session) endTurn() { <-s.turn }

// write needs the turn.
func (s *Session) write(h header, payload []byte) (err error) {
	if s.life.Err() != nil {
		return context.Cause(s.life)
	}
	s.out = h.append(s.out[:0])
	if len(payload) <= maxJoined {
		s.out = append(s.out, payload...)
		_, err = s.conn.Write(s.out)
	} else {
		_, err = (&net.Buffers{s.out, payload}).WriteTo(s.conn)
	}
	if err != nil {
		s.awaitGoAway()
		s.fail(err)
	}
	return err
}

// awaitGoAway gives the host a moment, after a failed write, to read what the guest
// sent before it hung up.
func (s *Session) awaitGoAway() {
	if s.accept != nil {
		return
	}
	select {
	case <-s.life.Done():
	case <-time.After(goAwayGrace):
	}
}

// receive hands out frames until the session ends. It waits only for the
// connection, so no stream holds up another.
func (s *Session) receive() {
	r := bufio.NewReader(s.conn)
	var raw [headerSize]byte
	for s.life.Err() == nil {
		_, err := io.ReadFull(r, raw[:])
		if err == nil {
			err = s.handle(parseHeader(&raw), r)
		}
		// A bare io.EOF would pass for the clean end of a stream.
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			s.fail(err)
		}
	}
}

func (s *Session) handle(h header, r *bufio.Reader) error {
	if h.size > Window {
		return errBadFrame
	}
	s.mu.Lock()
	stream := s.streams[h.stream]
	s.mu.Unlock()
	mayOpen := s.accept != nil && stream == nil

	switch {
	case h.kind == kindOpen && mayOpen:
		return s.handleOpen(h, r)
	case h.kind == kindPing && mayOpen:
		go func() { _ = s.send(nil, header{kind: kindClose, stream: h.stream}, nil) }()
	case h.kind == kindGoAway && s.accept == nil:
		return goAwayError{lastActedOn: h.stream}
	case h.kind == kindData && stream != nil:
		return stream.receive(r, int(h.size))
	case h.kind == kindData:
		_, err := r.Discard(int(h.size))
		return err
	case h.kind == kindCredit && stream != nil:
		return stream.grant(int(h.size))
	case h.kind == kindClose && stream != nil:
		stream.finish(errPeerClosed)
	case h.kind != kindCredit && h.kind != kindClose:
		return errBadFrame
	}
	return nil
}

// handleOpen accepts a new stream, unless the guest is leaving.
func (s *Session) handleOpen(h header, r *bufio.Reader) error {
	s.mu.Lock()
	if s.leaving {
		s.mu.Unlock()
		_, err := r.Discard(int(h.size))
		return err
	}
	stream := s.add(h.stream)
	s.lastID = max(s.lastID, h.stream)
	s.mu.Unlock()
	// The stream is accepted last, so that its request is already there.
	defer s.accept(stream)
	return stream.receive(r, int(h.size))
}
