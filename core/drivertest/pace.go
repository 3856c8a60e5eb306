package drivertest

import "time"

// Some checks must take a few steps before a short TTL or timeout runs out. A
// machine that is too slow for that shows nothing about the adapter, so the check
// is skipped and run again with the next of these times. The last run has no
// such excuse.
var briefs = []time.Duration{4 * time.Second, 12 * time.Second, 30 * time.Second}

// clockSkew is how far a guest's clock may run ahead during a check.
const clockSkew = 200 * time.Millisecond

// race says that the next steps can be right only until a deadline. It holds
// until the next race, or a wait for a sandbox's end.
func (t *trial) race(deadline time.Time) { t.due = deadline }

// hurry is race for steps that have t.brief from now.
func (t *trial) hurry() { t.race(time.Now().Add(t.brief)) }

// retryIfLate ends a run that has lost its race, unless it is the last.
func (t *trial) retryIfLate() {
	t.Helper()
	t.retryIf(!t.due.IsZero() && time.Until(t.due) < clockSkew)
}

// retryIf ends a run that was too slow, unless it is the last.
func (t *trial) retryIf(slow bool) {
	t.Helper()
	if slow && t.brief != briefs[len(briefs)-1] {
		t.slow = true
		t.Skipf("this machine needs more than %s for the check, which will run again with longer", t.brief)
	}
}

// These stand in for the methods of testing.T, to tell a lost race from a failure.

func (t *trial) Error(args ...any) {
	t.Helper()
	t.retryIfLate()
	t.T.Error(args...)
}

func (t *trial) Errorf(format string, args ...any) {
	t.Helper()
	t.retryIfLate()
	t.T.Errorf(format, args...)
}

func (t *trial) Fatal(args ...any) {
	t.Helper()
	t.retryIfLate()
	t.T.Fatal(args...)
}

func (t *trial) Fatalf(format string, args ...any) {
	t.Helper()
	t.retryIfLate()
	t.T.Fatalf(format, args...)
}
