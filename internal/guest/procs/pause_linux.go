package procs

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const freezeTimeout = 30 * time.Second

var errPaused = fault.Paused.Errorf("the sandbox is paused: resume it first")

// Pause freezes the workload and its timeouts. With no freezer it uses SIGSTOP.
func (s *Supervisor) Pause() error {
	s.gate.Lock()
	defer s.gate.Unlock()
	if s.paused.Load() {
		return nil
	}
	// The timeouts stop first, since freezing takes time.
	s.eachTimeout((*timeout).suspend)
	if err := s.freeze(); err != nil {
		_ = s.thaw()
		s.eachTimeout((*timeout).resume)
		return err
	}
	s.paused.Store(true)
	return nil
}

// Resume undoes Pause.
func (s *Supervisor) Resume() error {
	s.gate.Lock()
	defer s.gate.Unlock()
	if !s.paused.Load() {
		return nil
	}
	if err := s.thaw(); err != nil {
		return err
	}
	s.paused.Store(false)
	s.eachTimeout((*timeout).resume)
	return nil
}

func (s *Supervisor) eachTimeout(fn func(*timeout)) {
	for _, j := range s.snapshot() {
		fn(&j.timeout)
	}
}

// Shutdown readies the workload for the guest's exit, which kills it. A frozen
// process cannot die on cgroup v1.
func (s *Supervisor) Shutdown() {
	if s.cfg.Cgroup.CanFreeze() {
		_ = unix.Kill(-1, unix.SIGKILL)
		_ = s.cfg.Cgroup.Thaw()
	}
}

func (s *Supervisor) freeze() error {
	seen := make(map[int]bool)
	wasFrozen := false
	for deadline := time.Now().Add(freezeTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var fresh []int
		still := true
		for _, p := range workload() {
			halted := p.state == 'T' || p.state == 't' || p.state == 'Z'
			if !seen[p.pid] && (s.cfg.Cgroup.CanFreeze() || !halted) {
				fresh, seen[p.pid] = append(fresh, p.pid), true
			}
			// One that sleeps uninterruptibly, as in vfork, stops before it runs again.
			still = still && (halted || p.state == 'D')
		}
		if wasFrozen && len(fresh) == 0 {
			return nil
		}
		if s.cfg.Cgroup.CanFreeze() {
			var err error
			if wasFrozen, err = s.cfg.Cgroup.Freeze(fresh); err != nil {
				return err
			}
			continue
		}
		s.stopped = append(s.stopped, fresh...)
		for _, pid := range s.stopped {
			_ = unix.Kill(pid, unix.SIGSTOP)
		}
		wasFrozen = still
	}
	return fault.Unavailable.Errorf("the sandbox's processes did not stop within %s", freezeTimeout)
}

func (s *Supervisor) thaw() error {
	if s.cfg.Cgroup.CanFreeze() {
		return s.cfg.Cgroup.Thaw()
	}
	// Children first, so that a shell does not find its job stopped.
	for _, pid := range slices.Backward(s.stopped) {
		_ = unix.Kill(pid, unix.SIGCONT)
	}
	s.stopped = nil
	return nil
}

// Measure returns what the workload uses.
func (s *Supervisor) Measure() wire.Metrics {
	var reaped unix.Rusage
	// Getrusage cannot fail with these arguments.
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped)
	m := wire.Metrics{CPUTime: time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano())}
	for _, p := range workload() {
		m.CPUTime += p.cpu
		m.Memory += p.rss
		m.Processes++
	}
	if memory, ok := s.cfg.Cgroup.Memory(); ok {
		m.Memory = memory
	}
	return m
}
