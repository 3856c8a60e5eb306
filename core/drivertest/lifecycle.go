package drivertest

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

var lifecycleChecks = []check{
	{"pause", checkPause},
	{"defaults", checkDefaults},
	{"connect", checkConnect},
	{"labels", checkLabels},
	{"kill", checkKill},
	{"kill while paused", checkKillPaused},
	{"ephemeral", checkEphemeral},
	{"metrics", checkMetrics},
	{"failed create", checkFailedCreate},
	{"driver", checkDriver},
}

func checkDefaults(t *harness) {
	sb := t.shared()
	info := sb.info()
	t.equal("ID", info.ID, sb.ID())
	t.equal("Backend", info.Backend, t.suite.adapter.Name())
	t.equal("State", info.State, core.Running)
	t.equal("Workdir", info.Workdir, sb.Workdir())
	t.equal("Limits", info.Limits, core.Limits{Memory: 2 << 30, PIDs: 1024, Disk: 10 << 30})
	if info.Image == "" {
		t.Error("Image is empty, want the reference that was booted")
	}
	if info.Isolation != core.SharedKernel && info.Isolation != core.VirtualMachine {
		t.Errorf("Isolation is %q", info.Isolation)
	}
	t.equal("ExpiresAt is zero", info.ExpiresAt.IsZero(), true)
	t.equal("AutoRenew", info.AutoRenew, true)
	res, err := sb.Commands.Run(t.ctx, core.Shell("pwd; id -u"))
	t.ok(err)
	t.equal("directory and user", res.Stdout, sb.Workdir()+"\n0\n")
}

func checkConnect(t *harness) {
	first := t.create(core.Spec{Workdir: "/tmp/made/here", Env: map[string]string{"KEPT": "yes"}})
	first.write("note", "hello")
	p := first.start(core.Shell("echo early; " + awaitGo + "echo late"))
	first.awaitOutput(p, "early")
	t.ok(first.Close())
	_, err := first.Commands.Run(t.ctx, core.Exec("true"))
	t.fails("a command on a closed handle", err, core.ErrInvalid, "closed")

	t.client = t.open(core.Options{})
	second := t.connect(first.ID())
	t.equal("Workdir", second.Workdir(), "/tmp/made/here")
	second.expect("cat note; echo $KEPT", "helloyes\n")
	p, err = second.Commands.Get(t.ctx, p.ID())
	t.ok(err)
	t.ok(second.Files.Write(t.ctx, "go", nil))
	t.equal("output from both sides of the change of handle", second.wait(p).Stdout, "early\nlate\n")

	for _, id := range []string{"saaaaaaaaaaa", "", "../../escape"} {
		t.fails("connect to "+id, errOf(t.client.Connect(t.ctx, id)), core.ErrNotFound)
		t.fails("kill "+id, t.client.Kill(t.ctx, id), core.ErrNotFound)
	}
}

func checkLabels(t *harness) {
	team := unique()
	odd := map[string]string{"team": team, "a key/with spaces": "ünï, \"quoted\"\n$(text)"}
	older := t.create(core.Spec{Labels: odd})
	newer := t.create(core.Spec{Labels: map[string]string{"team": team, "empty": ""}})
	list := func(labels map[string]string) (ids []string) {
		infos, err := t.client.List(t.ctx, labels)
		t.ok(err)
		for _, info := range infos {
			ids = append(ids, info.ID)
		}
		return ids
	}
	t.equal("Labels", older.info().Labels, odd)
	t.equal("one label", list(map[string]string{"team": team}), []string{older.ID(), newer.ID()})
	t.equal("two labels", list(odd), []string{older.ID()})
	t.equal("an empty value", list(map[string]string{"team": team, "empty": ""}), []string{newer.ID()})
	t.equal("another value", list(map[string]string{"team": unique()}), []string(nil))
	t.equal("listed with no labels", slices.Contains(list(nil), older.ID()), true)
	t.ok(older.Kill(t.ctx))
	t.equal("after a kill", list(map[string]string{"team": team}), []string{newer.ID()})
}

func checkKill(t *harness) {
	sb := t.create(core.Spec{})
	other := t.connect(sb.ID())
	inFlight := make(chan error, 1)
	go func() { inFlight <- errOf(other.Commands.Run(t.ctx, core.Shell(startDetached+"wait"))) }()
	sb.awaitFile("pids")

	done, cancel := context.WithCancel(t.ctx)
	cancel()
	t.ok(sb.Kill(done))
	if t.isListed(sb.ID()) {
		t.Error("the driver lists a sandbox that was killed")
	}
	t.ok(sb.Kill(t.ctx))
	t.fails("a command in flight", <-inFlight, core.ErrLost, "killed")
	for _, handle := range []*testSandbox{sb, other} {
		t.fails("Run", errOf(handle.Commands.Run(t.ctx, core.Exec("true"))), core.ErrLost, "killed")
		t.fails("Read", errOf(handle.Files.Read(t.ctx, "pids")), core.ErrLost, "killed")
		t.fails("Info", errOf(handle.Info(t.ctx)), core.ErrLost, "killed")
		t.fails("Renew", errOf(handle.Renew(t.ctx, time.Hour)), core.ErrLost, "killed")
	}
	t.fails("Connect", errOf(t.client.Connect(t.ctx, sb.ID())), core.ErrNotFound, "killed")
}

func checkKillPaused(t *harness) {
	sb := t.create(core.Spec{})
	sb.start(core.Exec("sleep", "600"))
	t.ok(sb.Pause(t.ctx))
	t.ok(t.client.Kill(t.ctx, sb.ID()))
	if t.isListed(sb.ID()) {
		t.Error("the driver lists a sandbox that was killed")
	}
}

func checkEphemeral(t *harness) {
	client := t.open(core.Options{})
	sb, err := t.tryCreate(client, core.Spec{Ephemeral: true})
	t.ok(err)
	t.ok(t.connect(sb.ID()).Close())
	sb.checkResponds() // Only the handle from Create owns the sandbox.
	t.ok(client.Close())
	if t.isListed(sb.ID()) {
		t.Error("an ephemeral sandbox outlived its client")
	}
}

func checkPause(t *harness) {
	sb := t.create(core.Spec{})
	sb.sh(`setsid sh -c 'while :; do echo >>ticks; sleep 0.05; done' >/dev/null 2>&1 &`)
	sb.awaitFile("ticks")
	waiting := sb.start(core.Command{Script: awaitGo, Timeout: time.Hour})
	began := time.Now()
	timed := sb.start(core.Command{Args: []string{"sleep", "600"}, Timeout: pausedTimeout})
	t.ok(sb.Pause(t.ctx))
	pausedAt := time.Now()
	t.ok(sb.Pause(t.ctx))
	ticks := sb.lstat("ticks").Size

	t.equal("State", t.connect(sb.ID()).info().State, core.Paused)
	t.fails("Run", errOf(sb.Commands.Run(t.ctx, core.Exec("true"))), core.ErrPaused)
	t.fails("Start", errOf(sb.Commands.Start(t.ctx, core.Exec("true"))), core.ErrPaused)
	sb.write("go", "written while paused")
	t.equal("a file", sb.read("go"), "written while paused")
	time.Sleep(pauseLength)
	t.equal("ticks while paused", sb.lstat("ticks").Size, ticks)

	paused := time.Since(pausedAt)
	t.ok(sb.Resume(t.ctx))
	t.equal("a command with a timeout timed out", sb.wait(timed).TimedOut, true)
	t.notBefore("a paused command timed out", began.Add(pausedTimeout+paused))
	t.ok(sb.Resume(t.ctx))
	t.equal("State", sb.info().State, core.Running)
	t.equal("a command that was paused", exitOf(sb.wait(waiting)), core.Exit{})
	t.eventually("more ticks", func() bool { return sb.lstat("ticks").Size > ticks })
}

func checkMetrics(t *harness) {
	const held = 16 << 20
	sb := t.create(core.Spec{})
	idle := sb.metrics()
	// dd fills its buffer and then blocks on a pipe that nothing reads.
	sb.start(core.Shell(fmt.Sprintf("dd if=/dev/zero bs=%d count=1 | sleep 600", held)))
	spinner := sb.start(core.Shell("while :; do :; done"))
	var busy core.Metrics
	t.eventually("the metrics to rise", func() bool {
		busy = sb.metrics()
		return busy.Memory >= idle.Memory+held/2 && busy.Processes >= idle.Processes+3 &&
			busy.CPUTime >= idle.CPUTime+100*time.Millisecond
	})
	t.ok(spinner.Kill(t.ctx))
	t.eventually("the total to keep the time of a process that ended", func() bool {
		after := sb.metrics()
		return after.Processes < busy.Processes && after.CPUTime >= busy.CPUTime
	})
}

// A create that fails leaves nothing behind, which closing the state directory checks.
func checkFailedCreate(t *harness) {
	t.ownHome()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	faults := &faultyAdapter{Adapter: t.suite.adapter, booted: func(id string, _ *driver.Machine) { t.home.add(id) }}
	client := t.open(core.Options{Adapter: faults})
	image := t.suite.opts.Image

	_, err := client.Create(ctx, core.Spec{Image: image, User: "nosuchuser"})
	t.fails("an unknown user", err, core.ErrNotFound, "nosuchuser")
	_, err = client.Create(ctx, core.Spec{Image: "dir:" + t.TempDir() + "/missing"})
	if err == nil {
		t.Error("created a sandbox from an image that does not exist")
	}
	faults.booted = func(id string, _ *driver.Machine) {
		t.home.add(id)
		cancel()
	}
	t.fails("a cancelled create", errOf(client.Create(ctx, core.Spec{Image: image})), context.Canceled)
}

func checkDriver(t *harness) {
	id := t.suite.shared.ID()
	status, _ := t.status(id)
	if !status.Running || time.Since(status.CreatedAt).Abs() > time.Hour {
		t.Errorf("List says %+v of a sandbox that runs", status)
	}

	dialing, cancel := context.WithCancel(t.ctx)
	conn, err := t.home.driver.Dial(dialing, id)
	cancel()
	t.ok(err)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(io.Discard, conn)
	}()
	select {
	case <-ended:
		t.Error("a stream ended with the context of Dial")
	case <-time.After(300 * time.Millisecond):
	}
	_ = conn.Close()
	select {
	case <-ended:
	case <-t.ctx.Done():
		t.Error("Close did not interrupt Read")
	}

	t.ownHome()
	if t.isListed(id) {
		t.Error("List reports a sandbox of another state directory")
	}
	t.fails("Dial an unknown sandbox", errOf(t.home.driver.Dial(t.ctx, "saaaaaaaaaaa")), driver.ErrNotFound)
	t.ok(t.home.driver.Destroy(t.ctx, "saaaaaaaaaaa"))
}
