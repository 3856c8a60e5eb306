package procs

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// stopGrace is how long processes have to end by themselves when the sandbox stops.
const stopGrace = 2 * time.Second

// HasUserProcess reports whether anything runs besides lasting shells and interpreters,
// which only wait for their next script.
func (s *Supervisor) HasUserProcess() bool {
	return slices.ContainsFunc(liveProcesses(), func(p procStat) bool {
		_, waits := s.residents.Load(p.pid)
		return !waits
	})
}

// addResident notes that a process is a lasting shell or an interpreter, until it exits.
func (s *Supervisor) addResident(c *child) {
	s.residents.Store(c.pid, c)
	go func() {
		<-c.exited
		s.residents.CompareAndDelete(c.pid, c)
	}()
}

// Stop ends the workload, as a shutdown would, and refuses commands until Reopen.
func (s *Supervisor) Stop() {
	s.gate.Lock()
	defer s.gate.Unlock()
	wasPaused := s.paused.Swap(true)
	if !wasPaused {
		// An interactive shell ignores SIGTERM, and leaves at SIGHUP.
		signalWorkload(unix.SIGTERM)
		signalWorkload(unix.SIGHUP)
		deadline := time.Now().Add(stopGrace)
		for len(liveProcesses()) > 0 && time.Now().Before(deadline) {
			time.Sleep(2 * time.Millisecond)
		}
	}
	for len(liveProcesses()) > 0 {
		// Stopping them all first leaves a fork bomb no room.
		signalWorkload(unix.SIGSTOP)
		signalWorkload(unix.SIGKILL)
		_ = s.thaw() // A frozen process cannot die on cgroup v1.
		time.Sleep(time.Millisecond)
	}
	_ = s.thaw() // A freezer with no processes is still frozen.
}

// Reopen takes commands again after Stop, and forgets the shells, contexts and commands.
func (s *Supervisor) Reopen() {
	s.sessionsMu.Lock()
	clear(s.sessions)
	s.sessionsMu.Unlock()

	s.contextsMu.Lock()
	contexts := s.contexts
	s.contexts = nil
	s.contextsMu.Unlock()
	for _, c := range contexts {
		c.stop("the sandbox stopped", true)
	}

	for _, j := range s.snapshot() {
		s.forget(j)
	}
	s.paused.Store(false)
}

// liveProcesses is workload without the processes that only wait to be reaped.
func liveProcesses() []procStat {
	return slices.DeleteFunc(workload(), func(p procStat) bool { return p.state == 'Z' && p.threads <= 1 })
}

func signalWorkload(sig unix.Signal) {
	for _, p := range workload() {
		_ = unix.Kill(p.pid, sig) // It may have exited.
	}
}
