package mux

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

// withGuest runs test with a host whose guest gives each stream to handle, and then
// closes it. It fails if a goroutine is left waiting.
func withGuest(t *testing.T, handle func(*Stream), test func(*testing.T, *Session)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go Serve(far, func(s *Stream) {
			go func() {
				defer s.Close()
				handle(s)
			}()
		})
		host := Host(near)
		defer host.Close()
		test(t, host)
	})
}

func echo(s *Stream) { _, _ = io.Copy(s, s) }

func ignore(s *Stream) { <-s.Context().Done() }

// opened returns a stream of which the guest has heard.
func opened(t *testing.T, host *Session) *Stream {
	t.Helper()
	s := host.Open()
	if _, err := s.Write([]byte{1}); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestStreamsKeepTheirBytes(t *testing.T) {
	withGuest(t, echo, func(t *testing.T, host *Session) {
		var streams sync.WaitGroup
		for seed := range byte(6) {
			source := rand.NewChaCha8([32]byte{seed})
			sent := make([]byte, 2*Window+int(seed))
			_, _ = source.Read(sent)
			s, sizes := host.Open(), rand.New(source)
			writeSize, readSize := 1+sizes.IntN(Window>>seed), 1+sizes.IntN(Window>>(5-seed))
			streams.Go(func() {
				for piece := range slices.Chunk(sent, writeSize) {
					if _, err := s.Write(piece); err != nil {
						t.Error(err)
					}
				}
			})
			streams.Go(func() {
				defer s.Close()
				for piece := range slices.Chunk(sent, readSize) {
					got := make([]byte, len(piece))
					if _, err := io.ReadFull(s, got); err != nil || !bytes.Equal(got, piece) {
						t.Errorf("stream %d came back changed (%v)", seed, err)
						return
					}
				}
			})
		}
		streams.Wait()
		if n := len(host.streams); n > 0 {
			t.Errorf("the session still holds %d streams", n)
		}
	})
}

func TestAFullWindowHoldsUpOnlyItsStream(t *testing.T) {
	for name, interrupt := range map[string]func(*Session, *Stream){
		"StopWriting":       func(_ *Session, s *Stream) { s.StopWriting() },
		"Close":             func(_ *Session, s *Stream) { s.Close() },
		"the session's end": func(host *Session, _ *Stream) { host.Close() },
	} {
		withGuest(t, ignore, func(t *testing.T, host *Session) {
			s := host.Open()
			go func() {
				if n, err := s.Write(make([]byte, Window+1)); n != Window || err == nil {
					t.Errorf("%s: wrote %d bytes (%v), want one window and an error", name, n, err)
				}
			}()
			synctest.Wait()
			if err := host.Ping(); err != nil {
				t.Error(err)
			}
			interrupt(host, s)
			synctest.Wait()
		})
	}
}

func TestCloseFollowsWhatWasWritten(t *testing.T) {
	withGuest(t, func(s *Stream) { _, _ = io.WriteString(s, "last words") }, func(t *testing.T, host *Session) {
		s := opened(t, host)
		<-s.Context().Done()
		host.Close()
		if got, err := io.ReadAll(s); string(got) != "last words" || err != nil || s.Dropped() {
			t.Errorf("read %q (%v), with Dropped %t", got, err, s.Dropped())
		}
		if _, err := s.Write([]byte{1}); err == nil {
			t.Error("wrote to a stream that the guest had closed")
		}
	})
}

func TestADropIsNoClose(t *testing.T) {
	var dropped []bool
	withGuest(t, func(s *Stream) {
		_, err := io.ReadAll(s)
		if s.Dropped() != (err != nil) {
			t.Errorf("the guest read to %v, with Dropped %t", err, s.Dropped())
		}
		dropped = append(dropped, s.Dropped())
	}, func(t *testing.T, host *Session) {
		host.Open().Close() // of which the guest never hears
		opened(t, host).Close()
		synctest.Wait()
		s := opened(t, host)
		_ = host.conn.Close()
		if _, err := s.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) || host.Ping() == nil {
			t.Errorf("the host read to %v", err)
		}
		if synctest.Wait(); !slices.Equal(dropped, []bool{false, true}) {
			t.Errorf("the guest saw the drops %v", dropped)
		}
	})
}

func TestClosingAFloodSparesTheSession(t *testing.T) {
	withGuest(t, func(s *Stream) {
		for err := error(nil); err == nil; {
			_, err = s.Write(make([]byte, 100<<10))
		}
	}, func(t *testing.T, host *Session) {
		s := opened(t, host)
		if _, err := io.CopyN(io.Discard, s, Window); err != nil {
			t.Fatal(err)
		}
		s.Close()
		if n, err := s.Read(make([]byte, 1)); n > 0 || err == nil {
			t.Error("read from a closed stream")
		}
		if synctest.Wait(); host.Ping() != nil {
			t.Error("the session ended")
		}
	})
}

func frame(kind kind, stream uint64, size int) []byte {
	b := header{kind, stream, uint32(size)}.append(nil)
	if (kind == kindData || kind == kindOpen) && size <= Window {
		b = append(b, make([]byte, size)...)
	}
	return b
}

// A canned guest says one thing, and hears nothing.
type canned struct {
	io.Reader
	io.Writer
}

func (canned) Close() error { return nil }

// hear returns a host's stream 1, once its guest has said all that it has to.
func hear(said []byte) *Stream {
	host := newSession(canned{bytes.NewReader(said), io.Discard}, nil)
	s := host.Open()
	host.receive()
	return s
}

func TestWhatAGuestMayNotSay(t *testing.T) {
	for name, said := range map[string][]byte{
		"an unknown kind":        frame(99, 1, 0),
		"a stream of its own":    frame(kindOpen, 2, 1),
		"a ping":                 frame(kindPing, 2, 0),
		"a huge length":          frame(kindData, 2, 1<<30),
		"more than a window":     slices.Concat(frame(kindData, 1, Window), frame(kindData, 1, 1)),
		"credit that is not due": frame(kindCredit, 1, 1),
	} {
		if _, err := io.ReadAll(hear(said)); !errors.Is(err, errBadFrame) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzGuest(f *testing.F) {
	f.Add(slices.Concat(frame(kindData, 1, 3), frame(kindData, 7, 2), frame(kindCredit, 1, 0), frame(kindData, 1, 9), frame(kindClose, 1, 0)))
	f.Add(frame(kindData, 1, 40)[:20])
	f.Fuzz(func(t *testing.T, said []byte) {
		s := hear(said)
		got, _ := io.ReadAll(s)
		if len(got) > len(said) || len(s.in.buf) > Window || len(s.session.streams) > 1 {
			t.Errorf("%d bytes became %d, in a buffer of %d and %d streams", len(said), len(got), len(s.in.buf), len(s.session.streams))
		}
	})
}

// The host may not yet have read that its guest is leaving when it makes a call.
func TestGoAwaySaysWhichCallsArrived(t *testing.T) {
	for _, wasIdle := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			guest := Guest(far, func(*Stream) {})
			go guest.Run()
			mayRead := make(chan struct{})
			host := Host(slowReader{Conn: near, mayRead: mayRead})
			defer host.Close()

			beforeFirst := host.Mark()
			opened(t, host)
			synctest.Wait()
			go guest.GoAway(wasIdle)
			synctest.Wait()
			beforeSecond := host.Mark()
			opened(t, host)
			if !beforeSecond.MayHaveActed() {
				t.Error("a call counts as refused before the guest has said so")
			}

			close(mayRead)
			<-host.Done()
			if got := beforeFirst.MayHaveActed(); got == wasIdle {
				t.Errorf("idle %v: the call that arrived may have acted: %v", wasIdle, got)
			}
			if beforeSecond.MayHaveActed() {
				t.Errorf("idle %v: the call that came too late may have acted", wasIdle)
			}
		})
	}
}

// A slowReader reads nothing until mayRead is closed.
type slowReader struct {
	net.Conn
	mayRead <-chan struct{}
}

func (r slowReader) Read(p []byte) (int, error) {
	<-r.mayRead
	return r.Conn.Read(p)
}
