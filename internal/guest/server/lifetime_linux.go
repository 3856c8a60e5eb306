package server

import (
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// setUpTimeout is how long a new guest waits for the host's next call.
	setUpTimeout = 5 * time.Minute
	// maxProcessPoll is the longest wait between two looks at the processes that keep
	// an otherwise idle sandbox in use.
	maxProcessPoll = 30 * time.Second
)

// A workload is what a lifetime's alarms act on.
type workload interface {
	// hasUserProcess reports whether something still runs that a command left behind.
	hasUserProcess() bool
	// stopByItself does the work of a stop that an alarm has begun. wasIdle says that
	// no call was open.
	stopByItself(wasIdle bool)
	pauseIfDue()
}

// A lifetime decides when the sandbox stops or ends, with or without a client.
type lifetime struct {
	// ended gets the reason, once, when the guest is to exit.
	ended    chan string
	workload workload

	mu       sync.Mutex // guards the fields below
	state    wire.Role
	settings wire.InitRequest
	lease    time.Duration
	paused   bool
	exiting  bool
	// dueToPause says that a deadline that pauses has come, and has not been moved since.
	dueToPause bool

	calls, jobs, ownerCount      int
	expiry, idle, maxRun, orphan alarm

	// These describe the stop, in the state RoleStopped.
	stopReason string
	stoppedAt  time.Time
}

// An alarm is a timer that cannot ring once it has been set again.
type alarm struct{ timer *time.Timer }

func newLifetime(w workload) *lifetime {
	l := &lifetime{ended: make(chan string, 1), workload: w, state: wire.RoleStarting}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restartIdle()
	return l
}

// role returns the state of the guest, as its greeting gives it.
func (l *lifetime) role() wire.Role {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// given returns what Init was given.
func (l *lifetime) given() wire.InitRequest {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settings
}

// start begins a run.
func (l *lifetime) start(req wire.InitRequest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = wire.RoleGuest
	l.settings = req
	l.paused = false
	l.setDeadline(req.RenewRequest)
	l.restartIdle()
	l.watchOwner()
	l.set(&l.maxRun, req.MaxRun > 0, req.MaxRun, func() {
		l.stop("it reached the longest time that one run may take", false)
	})
}

// renew moves the deadline, or restarts the lease.
func (l *lifetime) renew(req wire.RenewRequest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != wire.RoleGuest {
		return
	}
	l.setDeadline(req)
	if l.settings.IdleTimeout == 0 {
		l.restartIdle()
	}
}

// admit reports whether a call may run. If it is a use, finishCall must follow.
func (l *lifetime) admit(isUse, followsStop bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.exiting || l.state == wire.RoleStopped && !followsStop {
		return false
	}
	if isUse {
		l.calls++
		l.restartIdle()
	}
	return true
}

func (l *lifetime) finishCall() { l.change(func() { l.calls-- }) }

// addJobs counts the commands and cells that run.
func (l *lifetime) addJobs(delta int) { l.change(func() { l.jobs += delta }) }

func (l *lifetime) setPaused(paused bool) { l.change(func() { l.paused = paused }) }

func (l *lifetime) isDueToPause() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dueToPause && l.state == wire.RoleGuest
}

// change changes what the sandbox is doing, which restarts its idle timeout.
func (l *lifetime) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	l.restartIdle()
}

// owners counts the owner's connections.
func (l *lifetime) owners(delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ownerCount += delta
	l.watchOwner()
}

// beginStop stops the sandbox for a host that asks, and tells of the first stop.
func (l *lifetime) beginStop(reason string) wire.StopReply {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enterStopped(reason)
	return wire.StopReply{Reason: l.stopReason, Ago: time.Since(l.stoppedAt)}
}

// endIfStopped has the guest exit, unless another run has begun since it stopped.
func (l *lifetime) endIfStopped() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == wire.RoleStopped {
		l.exit(l.stopReason)
	}
}

// end has the guest exit.
func (l *lifetime) end(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.exit(reason)
}
