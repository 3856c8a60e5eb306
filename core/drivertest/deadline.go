package drivertest

import (
	"errors"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

// The checks of deadlines do not depend on the machine's speed. Where the API allows
// it, a check finishes its set-up under a long deadline and only then shortens it. It
// asserts that the end does come, and that it comes no sooner than a time computed
// from a clock that was read before the call. A slow machine can only delay an end.

const (
	// shortTimeout is the TTL or timeout whose end a check waits for.
	shortTimeout = 4 * time.Second
	// pausedTimeout is the timeout of a command or a cell that a check then pauses.
	pausedTimeout = shortTimeout / 2
	// pauseLength is how long that pause lasts, which is longer than the timeout.
	pauseLength = pausedTimeout + 500*time.Millisecond
	// clockSkew is how far a guest's clock may run ahead of the host's during a check.
	clockSkew = 200 * time.Millisecond
)

// notBefore checks that a deadline has come. It is called once something has ended.
func (t *harness) notBefore(what string, deadline time.Time) {
	t.Helper()
	early := time.Until(deadline)
	if early > clockSkew {
		t.Fatalf("%s %s before its deadline", what, early)
	}
}

// awaitEnd waits for a sandbox's guest to end, without making a call on it.
func (t *harness) awaitEnd(id string) {
	t.Helper()
	t.eventually("the guest to end", func() bool {
		status, _ := t.status(id)
		return !status.Running
	})
}

// endsAt waits for a sandbox to end, and checks that it did not end before a deadline.
func (t *harness) endsAt(id string, deadline time.Time) {
	t.Helper()
	t.awaitEnd(id)
	t.notBefore("the sandbox ended", deadline)
}

// stopsAt waits for a sandbox to stop, and checks that it did not stop before a deadline.
func (sb *testSandbox) stopsAt(deadline time.Time, reason string) {
	sb.t.Helper()
	sb.t.eventually("the sandbox to stop", func() bool { return sb.info().State == core.Stopped })
	sb.t.notBefore("the sandbox stopped", deadline)
	sb.t.contains("the reason", sb.LastStop().Reason, reason)
}

// keepsRunning checks that a sandbox does not stop, though no call is made for longer
// than shortTimeout.
func (sb *testSandbox) keepsRunning() {
	sb.t.Helper()
	before := sb.LastStop()
	time.Sleep(shortTimeout + time.Second)
	info := sb.info()
	sb.t.equal("State", info.State, core.Running)
	sb.t.equal("LastStop", info.LastStop.Reason, before.Reason)
}

// beforeEnd takes the error of a call on a sandbox that is due to end at a deadline,
// and reports whether the call succeeded. The only other right result is ErrLost once
// the deadline has come, from a sandbox that does end. Anything else fails the check.
func (t *harness) beforeEnd(id string, deadline time.Time, err error) bool {
	t.Helper()
	if !errors.Is(err, core.ErrLost) {
		t.ok(err)
		return true
	}
	t.notBefore("the call failed with `"+err.Error()+"`", deadline)
	t.Logf("the deadline came before the call: %v", err)
	t.awaitEnd(id)
	return false
}

// shortenTTL gives the sandbox a short time to live, and returns its deadline. It
// reports false if that time came before the guest's answer did.
func (sb *testSandbox) shortenTTL(ttl time.Duration) (deadline time.Time, answered bool) {
	sb.t.Helper()
	earliest := time.Now().Add(ttl)
	deadline, err := sb.Renew(sb.t.ctx, ttl)
	if !sb.t.beforeEnd(sb.ID(), earliest, err) {
		return earliest, false
	}
	return deadline, true
}

// expireSoon gives the sandbox a moment more to live, and returns its deadline.
func (sb *testSandbox) expireSoon() time.Time {
	sb.t.Helper()
	deadline, _ := sb.shortenTTL(shortTimeout / 4)
	return deadline
}

// createShortLived creates a sandbox that opts or spec give shortTimeout to live, and
// returns the earliest time at which it may end. The sandbox is nil if that time came
// during Create.
func (t *harness) createShortLived(opts core.Options, spec core.Spec) (*testSandbox, time.Time) {
	t.Helper()
	var id string
	var deadline time.Time
	opts.Adapter = &faultyAdapter{Adapter: t.suite.adapter, booted: func(bootedID string, _ *driver.Machine) {
		id = bootedID
		deadline = time.Now().Add(shortTimeout) // No timer starts before the machine has booted.
	}}
	sb, err := t.tryCreate(t.open(opts), spec)
	if id == "" {
		t.Fatalf("the sandbox did not boot: %v", err)
	}
	if !t.beforeEnd(id, deadline, err) {
		return nil, deadline
	}
	return sb, deadline
}
