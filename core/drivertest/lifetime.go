package drivertest

import (
	"fmt"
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
	if early := time.Until(deadline); early > clockSkew {
		t.Errorf("the sandbox ended %s before its deadline", early)
	}
}

// expireSoon gives the sandbox a moment more to live, and returns its deadline.
func (b *box) expireSoon() time.Time {
	b.t.Helper()
	ttl := b.t.brief / 4
	b.t.race(time.Now().Add(ttl))
	deadline, err := b.Renew(b.t.ctx, ttl)
	b.t.ok(err)
	return deadline
}

func checkTTL(t *trial) {
	t.ownHome()
	t.hurry()
	b := t.create(core.Spec{TTL: t.brief})
	info := b.info()
	t.race(info.ExpiresAt)
	t.equal("time to live", info.ExpiresAt.Sub(info.CreatedAt), t.brief)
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
	ttl := 2 * t.brief // no race covers a renewal in the background, so it gets more room
	t.race(time.Now().Add(ttl))
	creator, err := t.tryCreate(t.open(core.Options{DefaultTTL: ttl}), core.Spec{})
	t.ok(err)
	holder := t.connect(creator.ID())
	t.ok(creator.Close())
	t.race(time.Time{})
	time.Sleep(ttl + time.Second)
	holder.answers()

	deadline := holder.info().ExpiresAt
	t.ok(holder.Close())
	t.endsAt(holder.ID(), deadline)
}

func checkNoExpiry(t *trial) {
	born := t.create(core.Spec{TTL: core.NoExpiry})
	t.equal("ExpiresAt", born.info().ExpiresAt.IsZero(), true)
	t.hurry()
	_, err := born.Renew(t.ctx, t.brief)
	t.ok(err)
	deadline, err := born.Renew(t.ctx, core.NoExpiry)
	t.ok(err)
	t.race(time.Time{})
	t.equal("the deadline is zero", deadline.IsZero(), true)
	t.ok(born.Close())

	time.Sleep(t.brief + time.Second)
	b := t.connect(born.ID())
	b.answers()
	t.fails("a negative TTL", errOf(b.Renew(t.ctx, -time.Hour)), core.ErrInvalid)
	t.endsAt(b.ID(), b.expireSoon())
}

// A renewal that was acknowledged holds, whoever sweeps or restarts after it.
func checkLateRenewal(t *trial) {
	t.ownHome()
	first := t.open(core.Options{})
	t.hurry()
	b, err := t.tryCreate(first, core.Spec{TTL: t.brief})
	t.ok(err)
	old := b.info().ExpiresAt
	t.race(old)
	time.Sleep(time.Until(old) - t.brief/3)
	deadline, err := b.Renew(t.ctx, 0)
	t.ok(err)
	t.race(deadline)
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
	client := t.open(core.Options{MaxLifetime: t.brief})
	for _, ttl := range []time.Duration{time.Hour, core.NoExpiry} {
		t.fails("Create", errOf(t.tryCreate(client, core.Spec{TTL: ttl})), core.ErrInvalid, "Spec.TTL")
	}
	t.hurry()
	b, err := t.tryCreate(client, core.Spec{})
	t.ok(err)
	deadline := b.info().CreatedAt.Add(t.brief)
	t.race(deadline)
	t.fails("Renew by a client with no maximum", errOf(t.connect(b.ID()).Renew(t.ctx, time.Hour)), core.ErrInvalid)
	t.endsAt(b.ID(), deadline)
}

func checkIdleTimeout(t *trial) {
	// Automatic renewals come more often than the timeout, and are not use.
	t.hurry()
	b, err := t.tryCreate(t.open(core.Options{DefaultTTL: 2 * t.brief}), core.Spec{IdleTimeout: t.brief})
	t.ok(err)
	var used time.Time
	for range 5 {
		time.Sleep(t.brief / 4)
		used = time.Now()
		b.lstat(".")
		t.race(used.Add(t.brief))
	}
	t.race(time.Time{})
	t.eventually("the sandbox to end though it is measured", func() bool { return errOf(b.Metrics(t.ctx)) != nil })
	t.endsAt(b.ID(), used.Add(t.brief))
	t.fails("Run", errOf(b.Commands.Run(t.ctx, core.Exec("true"))), core.ErrLost, "idle")
}

func checkBusyIsNotIdle(t *trial) {
	silence := t.brief + time.Second
	t.race(time.Now().Add(silence + t.brief))
	b := t.create(core.Spec{IdleTimeout: t.brief})
	b.expect(fmt.Sprintf("sleep %.0f; echo ok", silence.Seconds()), "ok\n")
	b.answers()
}

func checkPausedIsNotIdle(t *trial) {
	t.hurry()
	b := t.create(core.Spec{IdleTimeout: t.brief})
	t.ok(b.Pause(t.ctx))
	time.Sleep(t.brief + time.Second)
	t.hurry()
	t.ok(b.Resume(t.ctx))
	b.answers()
}
