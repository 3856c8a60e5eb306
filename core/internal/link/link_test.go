package link

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/mux"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// withGuest runs test on a fake clock, with a link whose connections go to guest.
func withGuest(t *testing.T, guest func(conn net.Conn, over <-chan struct{}), test func(*testing.T, *Link)) {
	synctest.Test(t, func(t *testing.T) {
		l := New(nil, dialer(func(context.Context) (io.ReadWriteCloser, error) {
			host, conn := net.Pipe()
			go func() {
				defer conn.Close()
				guest(conn, t.Context().Done())
			}()
			return host, nil
		}), wire.RoleClient)
		defer l.Close(errors.New("the test is over"))
		test(t, l)
	})
}

func greet(conn net.Conn) {
	_, _ = wire.ReadGreeting(conn)
	_ = wire.Greet(conn, wire.RoleGuest)
}

// serving returns a guest that answers pings, and gives each call to handle.
func serving(handle func(net.Conn, *wire.Stream)) func(net.Conn, <-chan struct{}) {
	return func(conn net.Conn, _ <-chan struct{}) {
		greet(conn)
		mux.Serve(conn, func(stream *mux.Stream) { go handle(conn, wire.NewStream(stream)) })
	}
}

// withEachStall runs test with each kind of call on each kind of guest that never answers it.
func withEachStall(t *testing.T, test func(t *testing.T, call func(context.Context) error)) {
	guests := map[string]func(net.Conn, <-chan struct{}){
		"hangs up":       func(net.Conn, <-chan struct{}) {},
		"never greets":   func(_ net.Conn, over <-chan struct{}) { <-over },
		"stops reading":  func(conn net.Conn, over <-chan struct{}) { greet(conn); <-over },
		"only reads":     func(conn net.Conn, _ <-chan struct{}) { greet(conn); _, _ = io.Copy(io.Discard, conn) },
		"ignores a call": serving(func(net.Conn, *wire.Stream) {}),
	}
	body := make([]byte, 2*mux.Window)
	calls := map[string]func(context.Context, *Link) error{
		"call": func(ctx context.Context, l *Link) error {
			_, err := Do(ctx, l, wire.Measure, wire.None{})
			return err
		},
		"upload": func(ctx context.Context, l *Link) error {
			return Upload(ctx, l, wire.Write, wire.WriteRequest{}, func(w io.Writer) error {
				_, err := w.Write(body)
				return err
			}, func() error { return nil })
		},
	}
	for guestName, guest := range guests {
		for callName, call := range calls {
			t.Run(guestName+"/"+callName, func(t *testing.T) {
				withGuest(t, guest, func(t *testing.T, l *Link) {
					test(t, func(ctx context.Context) error { return call(ctx, l) })
				})
			})
		}
	}
}

// No caller's deadline is needed to get away from a guest.
func TestEveryWaitIsBounded(t *testing.T) {
	withEachStall(t, func(t *testing.T, call func(context.Context) error) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*CallTimeout)
		defer cancel()
		if err := call(ctx); !errors.Is(err, fault.Unavailable) {
			t.Errorf("got %v, want the guest found unavailable", err)
		}
	})
}

func TestNoStallOutlastsItsContext(t *testing.T) {
	withEachStall(t, func(t *testing.T, call func(context.Context) error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		var calls sync.WaitGroup
		for range 80 {
			calls.Go(func() {
				if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v, want the context's error", err)
				}
			})
		}
		calls.Wait()
		if late := time.Since(began) - time.Second; late > stallGrace {
			t.Errorf("a call ended %s after its context", late)
		}
	})
}

func TestCancellingSparesOtherCalls(t *testing.T) {
	guest := serving(func(conn net.Conn, s *wire.Stream) {
		time.Sleep(5 * stallGrace)
		if conn.SetDeadline(time.Time{}) != nil {
			t.Error("the connection was dropped")
		}
		s.Queue(wire.KindReply, []byte("{}"))
		_ = s.Flush()
	})
	withGuest(t, guest, func(t *testing.T, l *Link) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() { _, _ = Do(ctx, l, wire.Measure, wire.None{}) }()
		if _, err := Do(t.Context(), l, wire.Measure, wire.None{}); err != nil {
			t.Error(err)
		}
		time.Sleep(stallGrace) // for the guest's other answer
	})
}

func TestQuietCallStaysAlive(t *testing.T) {
	guest := serving(func(_ net.Conn, s *wire.Stream) {
		time.Sleep(3 * CallTimeout)
		s.Queue(wire.KindReply, []byte(`{"processes":7}`))
		_ = s.Flush()
	})
	withGuest(t, guest, func(t *testing.T, l *Link) {
		if m, err := Wait(t.Context(), l, wire.Measure, wire.None{}); err != nil || m.Processes != 7 {
			t.Errorf("got %+v, %v", m, err)
		}
	})
}

func TestRepeatsKeepTheirToken(t *testing.T) {
	var mu sync.Mutex
	var calls []string
	guest := serving(func(conn net.Conn, s *wire.Stream) {
		_, call, _ := s.Next()
		mu.Lock()
		calls = append(calls, string(call))
		first := len(calls) == 1
		mu.Unlock()
		if first {
			_ = conn.Close()
		}
		s.Queue(wire.KindReply, []byte("{}"))
		_ = s.Flush()
	})
	withGuest(t, guest, func(t *testing.T, l *Link) {
		for range 2 {
			if _, err := Do(t.Context(), l, wire.Mkdir, wire.Target{}); err != nil {
				t.Fatal(err)
			}
		}
		if len(calls) != 3 || calls[0] != calls[1] || calls[1] == calls[2] {
			t.Errorf("the guest got %q, want one token twice and then another", calls)
		}
	})
}

// A dialer is a Peer that takes any guest.
type dialer func(context.Context) (io.ReadWriteCloser, error)

func (d dialer) Dial(ctx context.Context) (io.ReadWriteCloser, error) { return d(ctx) }

func (dialer) Identify(context.Context, wire.Role) (int, error) { return 0, nil }
