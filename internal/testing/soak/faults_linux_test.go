package soak

import (
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// endure keeps lives going through the server while faults runs, and checks that each
// of them ends well and that nothing is left.
func (s *site) endure(c *caller, workers int, faults func()) {
	s.t.Helper()
	var over atomic.Bool
	c.persistent = true
	lives := make(chan int)
	go func() { lives <- s.runLives(c, workers, func(int) bool { return !over.Load() }) }()
	func() {
		defer func() { // even if faults ends the test
			over.Store(true)
			s.t.Logf("%d lives, in which %d calls were repeated", <-lives, c.repeats.Load())
		}()
		faults()
	}()
	if s.t.Failed() {
		s.t.FailNow()
	}
	if c.repeats.Load() == 0 {
		s.t.Error("no fault reached a call")
	}

	// A create whose answer was lost may have made a sandbox, which nobody kills.
	s.server.kill()
	if left := get(s.host.ListAll(s.ctx, nil))(s.t); int64(len(left)) > c.lostCreates.Load() {
		s.t.Errorf("%d sandboxes live, and %d creates got no answer", len(left), c.lostCreates.Load())
	}
	must(s.t, s.killAll(s.ctx))
	s.wantNothingLeft()
}

func TestKilledServer(t *testing.T) {
	s, random := newSite(t, role{}), newRandom(1)
	s.endure(s.serve(), 4, func() {
		for i := 0; i < size(10, 100) && !t.Failed(); i++ {
			time.Sleep(upTo(random, 300*time.Millisecond))
			s.server.kill()
			s.server = startChild(t, s.role)
		}
	})
}

// Streams break on both sides of the server.
func TestDroppedStreams(t *testing.T) {
	s, cuts := newSite(t, role{Drops: true}), newCutter(*seed)
	s.wrap = func(conn net.Conn) net.Conn { return withStream{conn, cuts.wrap(conn)} }
	s.endure(s.serve(), 4, func() {
		for cuts.count.Load() < int64(size(100, 3000)) && !t.Failed() {
			time.Sleep(10 * time.Millisecond)
		}
	})
}
