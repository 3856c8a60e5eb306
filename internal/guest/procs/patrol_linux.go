package procs

import (
	"time"

	"golang.org/x/sys/unix"
)

const patrolInterval = time.Second

// patrol asks Config.Check about once a second while the sandbox has processes,
// and kills them all if it objects. A sandbox with none costs nothing.
func (s *Supervisor) patrol() {
	for {
		time.Sleep(patrolInterval)
		if err := s.cfg.Check(); err != nil {
			notice := "tiffin: killed, because " + err.Error() + "\n"
			for _, j := range s.snapshot() {
				j.notice.Store(&notice)
			}
			_ = unix.Kill(-1, unix.SIGKILL)
		}
		if s.endPatrol() {
			return
		}
	}
}

// startPatrol follows the start of a process.
func (s *Supervisor) startPatrol() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cfg.Check != nil && !s.patrolling {
		s.patrolling = true
		go s.patrol()
	}
}

// endPatrol reports whether the sandbox has no process left to patrol.
func (s *Supervisor) endPatrol() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.patrolling = unix.Kill(-1, 0) != unix.ESRCH
	return !s.patrolling
}
