package procs

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// haltGrace is how long Halt waits for the jobs that it killed to be reported.
const haltGrace = 2 * time.Second

// WhileFrozen runs fn while the workload and its timeouts are frozen. Unlike a pause,
// it makes new commands wait rather than fail.
func (s *Supervisor) WhileFrozen(fn func() error) error {
	s.gate.Lock()
	defer s.gate.Unlock()
	if s.paused.Load() || len(workload()) == 0 {
		return fn()
	}
	for _, j := range s.snapshot() {
		j.timeout.suspend()
		defer j.timeout.resume()
	}
	err := s.freeze()
	if err == nil {
		err = fn()
	}
	return errors.Join(err, s.thaw())
}

// Halt kills the workload of a sandbox that is about to be replaced, so that
// callers learn how their commands ended. No command starts after it, until Reopen.
func (s *Supervisor) Halt() {
	s.gate.Lock()
	s.paused.Store(true)
	for _, p := range workload() {
		_ = unix.Kill(p.pid, unix.SIGKILL)
	}
	_ = s.thaw()
	s.gate.Unlock()

	// A job in the foreground is forgotten once its caller has heard its end.
	unheard := func(j *Job) bool { return !j.req.Background || !isClosed(j.done) }
	for end := time.Now().Add(haltGrace); time.Now().Before(end) && slices.ContainsFunc(s.snapshot(), unheard); {
		time.Sleep(time.Millisecond)
	}
}
