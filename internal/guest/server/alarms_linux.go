package server

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// The methods in this file set a lifetime's alarms, and need its mutex.

func (l *lifetime) setDeadline(req wire.RenewRequest) {
	l.lease, l.dueToPause = 0, false
	if req.Lease {
		l.lease = req.TTL
	}
	l.set(&l.expiry, req.TTL > 0 && !req.Lease, req.TTL, func() {
		switch l.settings.OnExpiry {
		case wire.ExpiryStops:
			l.stop("it expired", false)
		case wire.ExpiryPauses:
			l.dueToPause = true
			go l.workload.pauseIfDue()
		default:
			l.exit("it expired")
		}
	})
}

func (l *lifetime) watchOwner() {
	const reason = "the process that made it ended"
	isOwned := l.settings.Ephemeral || l.settings.StopWithOwner
	isOrphan := l.state == wire.RoleGuest && isOwned && l.ownerCount == 0
	l.set(&l.orphan, isOrphan, l.settings.OwnerGrace, func() {
		if l.settings.Ephemeral {
			l.exit(reason)
		} else {
			l.stop(reason, false)
		}
	})
}

// restartIdle starts the wait that follows the last use, if nothing is in progress.
func (l *lifetime) restartIdle() {
	switch l.state {
	case wire.RoleStarting:
		l.set(&l.idle, l.calls == 0, setUpTimeout, func() { l.exit("its creator went away") })
	case wire.RoleStopped:
		// Even a guest that need not hold its files waits a little, for the host to end it.
		wait := cmp.Or(l.settings.AwaitSave, setUpTimeout)
		l.set(&l.idle, l.calls == 0, wait, func() { l.exit(l.stopReason) })
	default:
		timeout := cmp.Or(l.settings.IdleTimeout, l.lease)
		isIdle := l.paused || l.calls+l.jobs == 0
		l.set(&l.idle, isIdle && timeout > 0, timeout, func() { l.stopIfIdle(timeout) })
	}
}

// stopIfIdle stops a sandbox whose idle timeout is over, unless a process still runs.
func (l *lifetime) stopIfIdle(timeout time.Duration) {
	switch {
	case l.paused:
		l.stop(fmt.Sprint("it was paused and idle for ", timeout), l.calls == 0)
	case l.workload.hasUserProcess():
		l.awaitLastProcess(min(timeout/4, maxProcessPoll))
	default:
		l.stop(fmt.Sprint("it was idle for ", timeout), true)
	}
}

// awaitLastProcess restarts the idle timeout once the user's processes have ended.
func (l *lifetime) awaitLastProcess(interval time.Duration) {
	l.set(&l.idle, true, interval, func() {
		if l.workload.hasUserProcess() {
			l.awaitLastProcess(interval)
		} else {
			l.restartIdle()
		}
	})
}

func (l *lifetime) stop(reason string, wasIdle bool) {
	if l.enterStopped(reason) {
		go l.workload.stopByItself(wasIdle)
	}
}

// enterStopped refuses further work, and reports whether the sandbox was running.
func (l *lifetime) enterStopped(reason string) bool {
	if l.state == wire.RoleStopped {
		return false
	}
	l.state = wire.RoleStopped
	l.stopReason, l.stoppedAt = reason, time.Now()
	// The host may renew a stopped sandbox without telling its guest.
	l.set(&l.expiry, false, 0, nil)
	l.restartIdle()
	l.watchOwner()
	return true
}

func (l *lifetime) exit(reason string) {
	if !l.exiting {
		l.exiting = true
		l.ended <- reason
	}
}

// set stops an alarm and, if on, starts it again. It calls ring with l.mu held.
func (l *lifetime) set(a *alarm, on bool, after time.Duration, ring func()) {
	if a.timer != nil {
		a.timer.Stop()
	}
	a.timer = nil
	if !on {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if a.timer == timer {
			ring()
		}
	})
	a.timer = timer
}
