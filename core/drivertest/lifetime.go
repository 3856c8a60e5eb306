package drivertest

import (
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

var lifetimeChecks = []check{
	{"idle timeout", checkIdleTimeout},
	{"busy is not idle", checkBusyIsNotIdle},
	{"paused is not idle", checkPausedIsNotIdle},
	{"held by a handle", checkAutoRenew},
	{"renew at the last moment", checkLateRenewal},
	{"ttl", checkTTL},
	{"no expiry", checkNoExpiry},
	{"maximum lifetime", checkMaxLifetime},
}

// endsAt waits for a sandbox to end, and checks that it was not early.
func (t *trial) endsAt(id string, deadline time.Time) {
	t.Helper()
	t.awaitEnd(id)
	// A guest's clock may run a little fast.
	if early := time.Until(deadline); early > 200*time.Millisecond {
		t.Errorf("the sandbox ended %s before its deadline", early)
	}
}

func checkTTL(t *trial) {
	t.ownHome()
	b := t.create(core.Spec{TTL: brief})
	info := b.info()
	t.equal("time to live", info.ExpiresAt.Sub(info.CreatedAt), brief)
	b.start(core.Exec("sleep", "600"))
	t.ok(b.Pause(t.ctx)) // neither work, a pause nor an open handle puts off a TTL that was given
	t.endsAt(b.ID(), info.ExpiresAt)

	t.fails("Read", errOf(b.Files.Read(t.ctx, "x")), core.ErrLost, "expired", "lost")
	t.fails("Renew", errOf(b.Renew(t.ctx, time.Hour)), core.ErrLost, "expired")
	infos, err := t.client.List(t.ctx, nil)
	t.ok(err)
	t.equal("List", infos, []core.Info{})
}

func checkAutoRenew(t *trial) {
	creator, err := t.tryCreate(t.open(core.Options{DefaultTTL: brief}), core.Spec{})
	t.ok(err)
	holder := t.connect(creator.ID())
	t.ok(creator.Close())
	time.Sleep(brief + time.Second)
	holder.answers()

	deadline := holder.info().ExpiresAt
	t.ok(holder.Close())
	t.endsAt(holder.ID(), deadline)
}

func checkNoExpiry(t *trial) {
	born := t.create(core.Spec{TTL: core.NoExpiry})
	t.equal("ExpiresAt", born.info().ExpiresAt.IsZero(), true)
	_, err := born.Renew(t.ctx, brief)
	t.ok(err)
	deadline, err := born.Renew(t.ctx, core.NoExpiry)
	t.ok(err)
	t.equal("the deadline is zero", deadline.IsZero(), true)
	t.ok(born.Close())

	time.Sleep(brief + time.Second)
	b := t.connect(born.ID())
	b.answers()
	t.fails("a negative TTL", errOf(b.Renew(t.ctx, -time.Hour)), core.ErrInvalid)
	deadline, err = b.Renew(t.ctx, time.Second)
	t.ok(err)
	t.endsAt(b.ID(), deadline)
}

// A renewal that was acknowledged holds, whoever sweeps or restarts after it.
func checkLateRenewal(t *trial) {
	t.ownHome()
	first := t.open(core.Options{})
	b, err := t.tryCreate(first, core.Spec{TTL: brief})
	t.ok(err)
	old := b.info().ExpiresAt
	time.Sleep(time.Until(old) - brief/3)
	deadline, err := b.Renew(t.ctx, 0)
	t.ok(err)
	t.ok(first.Close())

	time.Sleep(time.Until(old) + 100*time.Millisecond)
	swept, err := t.client.Sweep(t.ctx)
	t.ok(err)
	t.equal("swept at the old deadline", swept, []string{})
	if got := t.connect(b.ID()).info().ExpiresAt; !got.Equal(deadline) {
		t.Errorf("the sandbox expires at %s, want the acknowledged %s", got, deadline)
	}
	t.endsAt(b.ID(), deadline)
}

func checkMaxLifetime(t *trial) {
	client := t.open(core.Options{MaxLifetime: brief})
	for _, ttl := range []time.Duration{time.Hour, core.NoExpiry} {
		t.fails("Create", errOf(t.tryCreate(client, core.Spec{TTL: ttl})), core.ErrInvalid, "Spec.TTL")
	}
	b, err := t.tryCreate(client, core.Spec{})
	t.ok(err)
	created := b.info().CreatedAt
	t.fails("Renew by a client with no maximum", errOf(t.connect(b.ID()).Renew(t.ctx, time.Hour)), core.ErrInvalid)
	t.endsAt(b.ID(), created.Add(brief))
}

func checkIdleTimeout(t *trial) {
	// Automatic renewals come more often than the timeout, and are not use.
	b, err := t.tryCreate(t.open(core.Options{DefaultTTL: 2 * brief}), core.Spec{IdleTimeout: brief})
	t.ok(err)
	var used time.Time
	for range 5 {
		time.Sleep(brief / 4)
		used = time.Now()
		b.lstat(".")
	}
	t.eventually("the sandbox to end though it is measured", func() bool { return errOf(b.Metrics(t.ctx)) != nil })
	t.endsAt(b.ID(), used.Add(brief))
	t.fails("Run", errOf(b.Commands.Run(t.ctx, core.Exec("true"))), core.ErrLost, "idle")
}

func checkBusyIsNotIdle(t *trial) {
	b := t.create(core.Spec{IdleTimeout: brief})
	b.expect("sleep 5; echo ok", "ok\n") // in silence, for longer than brief
	b.answers()
}

func checkPausedIsNotIdle(t *trial) {
	b := t.create(core.Spec{IdleTimeout: brief})
	t.ok(b.Pause(t.ctx))
	time.Sleep(brief + time.Second)
	t.ok(b.Resume(t.ctx))
	b.answers()
}
