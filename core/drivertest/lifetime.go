package drivertest

import (
	"errors"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

var lifetimeChecks = []check{
	{"held by a handle", checkAutoRenew},
	{"released by a handle", checkAutoRenewStops},
	{"idle timeout", checkIdleTimeout},
	{"busy is not idle", checkBusyIsNotIdle},
	{"background is not idle", checkBackgroundIsNotIdle},
	{"paused is idle", checkPausedIsIdle},
	{"a shell is idle", checkShellIsIdle},
	{"pause on expiry", checkPauseOnExpiry},
	{"stop on expiry", checkStopOnExpiry},
	{"renew at the last moment", checkLateRenewal},
	{"no expiry", checkNoExpiry},
	{"maximum lifetime", checkMaxLifetime},
	{"ttl from create", checkTTLFromCreate},
	{"ttl", checkTTL},
}

// Neither work, a pause nor an open handle puts off a TTL that was given.
func checkTTL(t *harness) {
	t.ownHome()
	sb := t.create(core.Spec{TTL: time.Hour})
	info := sb.info()
	t.equal("time to live", info.ExpiresAt.Sub(info.CreatedAt), time.Hour)
	sb.start(core.Exec("sleep", "600"))
	t.ok(sb.Pause(t.ctx))
	t.endsAt(sb.ID(), sb.expireSoon())

	t.fails("Read", errOf(sb.Files.Read(t.ctx, "x")), core.ErrLost, "expired", "lost")
	t.fails("Renew", errOf(sb.Renew(t.ctx, time.Hour)), core.ErrLost, "expired")
	infos, err := t.client.List(t.ctx, nil)
	t.ok(err)
	t.equal("List", infos, []core.Info{})
}

// The guest enforces the TTL of a Spec that nobody renews, while the handle is open.
func checkTTLFromCreate(t *harness) {
	sb, deadline := t.createShortLived(core.Options{}, core.Spec{TTL: shortTimeout})
	if sb == nil {
		return
	}
	t.endsAt(sb.ID(), deadline)
	t.fails("Read", errOf(sb.Files.Read(t.ctx, "x")), core.ErrLost, "expired")
}

// A handle from Connect keeps a sandbox with no TTL running.
func checkAutoRenew(t *harness) {
	// A handle renews after a third of this. The other two thirds are as long as core
	// waits for any guest to answer, so a machine that misses them has lost its streams.
	const ttl = 45 * time.Second
	creator, err := t.tryCreate(t.open(core.Options{DefaultTTL: ttl}), core.Spec{})
	t.ok(err)
	holder := t.connect(creator.ID())
	t.ok(creator.Close())
	time.Sleep(ttl - shortTimeout)
	holder.keepsRunning()
}

// With no handle to keep it running, it stops some time after its last use.
func checkAutoRenewStops(t *harness) {
	client := t.open(core.Options{DefaultTTL: shortTimeout, ManualKeepAlive: true})
	sb, err := t.tryCreate(client, core.Spec{})
	t.ok(err)
	time.Sleep(shortTimeout / 2)
	deadline := time.Now().Add(shortTimeout)
	sb.write("note", "kept")
	sb.stopsAt(deadline, "idle")
	sb.expect("cat note", "kept")
}

func checkStopOnExpiry(t *harness) {
	sb := t.create(core.Spec{TTL: time.Hour, OnExpiry: core.Stopped})
	sb.write("note", "kept")
	sb.start(core.Exec("sleep", "600"))
	sb.stopsAt(sb.expireSoon(), "expired")
	t.ok(errOf(sb.Renew(t.ctx, time.Hour)))
	sb.expect("cat note", "kept")
}

func checkPauseOnExpiry(t *harness) {
	sb := t.create(core.Spec{TTL: time.Hour, OnExpiry: core.Paused})
	p := sb.start(core.Shell(awaitGo + "echo resumed"))
	deadline := sb.expireSoon()
	t.eventually("the guest to pause it", func() bool {
		_, err := sb.Commands.Start(t.ctx, core.Exec("true"))
		return errors.Is(err, core.ErrPaused)
	})
	t.notBefore("it was paused", deadline)
	t.equal("State", sb.info().State, core.Paused)
	t.ok(errOf(sb.Renew(t.ctx, time.Hour)))
	t.ok(sb.Resume(t.ctx))
	sb.write("go", "")
	t.equal("a command from before", sb.wait(p).Stdout, "resumed\n")
}

func checkNoExpiry(t *harness) {
	creator := t.create(core.Spec{TTL: core.NoExpiry})
	t.equal("ExpiresAt is zero", creator.info().ExpiresAt.IsZero(), true)
	t.fails("a negative TTL", errOf(creator.Renew(t.ctx, -time.Hour)), core.ErrInvalid)

	old, answered := creator.shortenTTL(shortTimeout)
	if !answered {
		return
	}
	deadline, err := creator.Renew(t.ctx, core.NoExpiry)
	if !t.beforeEnd(creator.ID(), old, err) {
		return
	}
	t.equal("the deadline is zero", deadline.IsZero(), true)
	t.ok(creator.Close())

	time.Sleep(time.Until(old) + time.Second)
	sb := t.connect(creator.ID())
	sb.checkResponds()
	t.endsAt(sb.ID(), sb.expireSoon())
}

// A renewal that was acknowledged holds, whoever sweeps or restarts after it.
func checkLateRenewal(t *harness) {
	t.ownHome()
	first := t.open(core.Options{})
	sb, err := t.tryCreate(first, core.Spec{TTL: 2 * time.Hour})
	t.ok(err)
	began := time.Now()
	repeated, err := sb.Renew(t.ctx, 0)
	t.ok(err)
	if repeated.Before(began.Add(2*time.Hour)) || repeated.After(time.Now().Add(2*time.Hour)) {
		t.Errorf("a renewal with no TTL at %s gave the deadline %s, want two hours later", began, repeated)
	}

	old, answered := sb.shortenTTL(shortTimeout)
	if !answered {
		return
	}
	time.Sleep(time.Until(old) - shortTimeout/3)
	deadline, err := sb.Renew(t.ctx, time.Hour)
	if !t.beforeEnd(sb.ID(), old, err) {
		return
	}
	t.ok(first.Close())

	time.Sleep(time.Until(old) + time.Second)
	swept, err := t.client.Sweep(t.ctx)
	t.ok(err)
	t.equal("swept after the old deadline", swept, []string{})
	second := t.connect(sb.ID())
	got := second.info().ExpiresAt
	if !got.Equal(deadline) {
		t.Errorf("the sandbox expires at %s, want the acknowledged %s", got, deadline)
	}
	t.endsAt(sb.ID(), second.expireSoon())
}

// The maximum bounds one run, whoever renews the sandbox and whatever it is doing.
func checkMaxLifetime(t *harness) {
	sb, deadline := t.createShortLived(core.Options{MaxLifetime: shortTimeout}, core.Spec{TTL: core.NoExpiry})
	t.ok(errOf(t.connect(sb.ID()).Renew(t.ctx, 2*time.Hour)))
	_, err := sb.Commands.Run(t.ctx, core.Exec("sleep", "600"))
	t.fails("Run", err, core.ErrStopped, "longest")
	t.notBefore("the sandbox stopped", deadline)

	deadline = time.Now().Add(shortTimeout)
	t.ok(sb.Start(t.ctx))
	sb.stopsAt(deadline, "longest")
}

// Each call restarts the idle timeout, except a measurement, a description or a renewal.
func checkIdleTimeout(t *harness) {
	sb := t.create(core.Spec{IdleTimeout: shortTimeout})
	var deadline time.Time
	for range 5 {
		time.Sleep(shortTimeout / 4)
		earlier := deadline
		deadline = time.Now().Add(shortTimeout)
		sb.lstat(".")
		if stop := sb.LastStop(); stop.At.After(earlier.Add(-shortTimeout)) && stop.At.Before(earlier.Add(-clockSkew)) {
			t.Errorf("the sandbox stopped at %s, before its deadline of %s", stop.At, earlier)
		}
	}
	t.eventually("the sandbox to stop though it is measured and renewed", func() bool {
		t.ok(errOf(sb.Renew(t.ctx, time.Hour)))
		sb.metrics()
		return sb.info().State == core.Stopped
	})
	sb.stopsAt(deadline, "idle")
}

// A command that is silent for longer than the idle timeout runs to its end.
func checkBusyIsNotIdle(t *harness) {
	sb := t.create(core.Spec{IdleTimeout: shortTimeout})
	silence := shortTimeout + time.Second
	sb.expect(fmt.Sprintf("echo started; sleep %.0f; echo ended", silence.Seconds()), "started\nended\n")
}

// What a command has left running keeps its sandbox in use, and the wait starts when that ends.
func checkBackgroundIsNotIdle(t *harness) {
	sb := t.create(core.Spec{IdleTimeout: shortTimeout})
	job := 3 * shortTimeout
	deadline := time.Now().Add(job + shortTimeout)
	sb.sh(fmt.Sprintf("(sleep %.0f; echo done >result) >/dev/null 2>&1 &", job.Seconds()))
	sb.stopsAt(deadline, "idle")
	sb.expect("cat result", "done\n")
}

func checkShellIsIdle(t *harness) {
	sb := t.create(core.Spec{IdleTimeout: shortTimeout})
	deadline := time.Now().Add(shortTimeout)
	sb.output(core.Command{Script: "here=yes", Session: "shell"})
	sb.stopsAt(deadline, "idle")
	t.equal("the next run's shell", sb.output(core.Command{Script: "echo ${here:-no}", Session: "shell"}), "no\n")
}

func checkPausedIsIdle(t *harness) {
	sb := t.create(core.Spec{IdleTimeout: shortTimeout})
	sb.start(core.Exec("sleep", "600"))
	deadline := time.Now().Add(shortTimeout)
	t.ok(sb.Pause(t.ctx))
	sb.stopsAt(deadline, "paused")
	t.ok(sb.Resume(t.ctx))
	sb.checkResponds()
}
