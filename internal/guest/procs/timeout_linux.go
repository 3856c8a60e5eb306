package procs

import (
	"sync"
	"time"
)

// A timeout is a timer that stands still while the sandbox is paused. The zero
// value never fires.
type timeout struct {
	mu        sync.Mutex // guards all the fields
	timer     *time.Timer
	left      time.Duration
	since     time.Time
	suspended bool
}

func (t *timeout) start(d time.Duration, fire func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d > 0 {
		t.timer, t.left, t.since = time.AfterFunc(d, fire), d, time.Now()
	}
}

func (t *timeout) suspend() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil && t.timer.Stop() {
		t.left, t.suspended = t.left-time.Since(t.since), true
	}
}

func (t *timeout) resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.suspended {
		t.since, t.suspended = time.Now(), false
		t.timer.Reset(t.left)
	}
}

func (t *timeout) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
	}
	t.suspended = false
}
