package procs

import (
	"time"

	"golang.org/x/sys/unix"
)

const monitorInterval = time.Second

// monitor checks the limits that nothing else enforces, at least once a second while the
// sandbox has processes. A sandbox with none costs nothing.
func (s *Supervisor) monitor() {
	wait := monitorInterval
	if s.cfg.MemoryLimit > 0 {
		wait = memoryInterval(s.cfg.MemoryLimit)
	}
	for {
		time.Sleep(wait)
		wait = s.enforceMemory()
		err := s.cfg.CheckDisk()
		if err == nil && s.cfg.Check != nil {
			err = s.cfg.Check()
		}
		if err != nil {
			s.killWorkload(err)
		}
		if s.stopMonitorIfIdle() {
			return
		}
	}
}

// killWorkload kills every process, and has each job's output end with the cause.
func (s *Supervisor) killWorkload(cause error) {
	notice := "tiffin: killed, because " + cause.Error() + "\n"
	for _, j := range s.snapshot() {
		j.notice.Store(&notice)
	}
	// One call leaves a fork bomb no room. A relay that it also ends is dialled again.
	_ = unix.Kill(-1, unix.SIGKILL)
}

// startMonitor starts the monitor, unless it runs already. Call it after a process starts.
func (s *Supervisor) startMonitor() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.monitoring {
		s.monitoring = true
		go s.monitor()
	}
}

// stopMonitorIfIdle marks the monitor as stopped if no process is left, and reports whether it did.
func (s *Supervisor) stopMonitorIfIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.monitoring = len(workload()) > 0
	return !s.monitoring
}
