package drivertest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

var stopChecks = []check{
	{"idle", checkIdleStopKeepsAll},
	{"asked", checkStopKeepsAll},
	{"asked, with a disk limit", checkStopWithDiskLimit},
	{"killed guest", checkKilledGuest},
	{"calls in flight", checkStopCutsCalls},
	{"many wakers", checkConcurrentWakes},
	{"retention", checkRetention},
	{"stop on close", checkStopOnClose},
	{"names", checkNames},
}

// A workspace is a sandbox with work in it, and what that work looked like.
type workspace struct {
	*testSandbox
	checkpoint core.Snapshot
	info       core.Info
	changes    []core.Change
	patch      string
	files      string
}

// describeFiles prints all that a workspace's files must keep, and its variable.
const describeFiles = `echo "$KEPT"; cat kept edited /tmp/outside; readlink link; ls -A; stat -c '%a %u %Y' edited`

// createWorkspace returns a sandbox with a checkout, changes, a checkpoint and a policy.
func (t *harness) createWorkspace(feature Feature, spec core.Spec) *workspace {
	t.Helper()
	spec.Repo = t.TempDir()
	for _, name := range []string{"kept", "edited", "deleted"} {
		t.ok(os.WriteFile(filepath.Join(spec.Repo, name), []byte(name+"\n"), 0o644))
	}
	spec.Name = unique()
	spec.Env = map[string]string{"KEPT": "a variable"}
	spec.Labels = map[string]string{"team": unique()}
	w := &workspace{testSandbox: t.createWith(feature, spec)}

	w.sh("echo first >edited")
	var err error
	w.checkpoint, err = w.Checkpoint(t.ctx)
	t.ok(err)
	w.sh("echo second >edited; chmod 751 edited; rm deleted; echo new >added; ln -s kept link; echo far >/tmp/outside")
	t.ok(w.SetNetwork(t.ctx, core.Network{Allow: []string{"allowed.test"}, Deny: []string{"denied.test"}}))
	w.info = w.testSandbox.info()
	w.changes, w.patch, w.files = w.describe()
	t.contains("the patch", w.patch, "+second", "-deleted", "+new")
	return w
}

// describe returns the changes in the checkout, the patch, and what describeFiles prints.
func (w *workspace) describe() (changes []core.Change, patch, files string) {
	w.t.Helper()
	all, err := w.Diff(w.t.ctx)
	w.t.ok(err)
	for _, change := range all {
		if strings.HasPrefix(change.Path, w.dir) || change.Path == "/tmp/outside" {
			changes = append(changes, change)
		}
	}
	var written bytes.Buffer
	w.t.ok(w.Patch(w.t.ctx, &written, core.PatchOptions{}))
	return changes, written.String(), w.sh(describeFiles)
}

// checkStopped checks that the sandbox is stopped for a reason, and that looking at it,
// listing it and sweeping leave it so, with no machine running.
func (w *workspace) checkStopped(reason string) {
	t := w.t
	t.Helper()
	other := t.connect(w.info.Name)
	info := other.info()
	t.equal("State", info.State, core.Stopped)
	t.contains("the reason", info.LastStop.Reason, reason)
	if info.LastStop.At.Before(info.CreatedAt) || info.LastStop.At.After(time.Now()) {
		t.Errorf("it was created at %s, and stopped at %s", info.CreatedAt, info.LastStop.At)
	}
	t.equal("Metrics", other.metrics(), core.Metrics{})
	running, err := t.client.List(t.ctx, w.info.Labels)
	t.ok(err)
	t.equal("List", running, []core.Info{})

	t.eventually("a sweep to leave no machine running", func() bool {
		swept, err := t.client.Sweep(t.ctx)
		t.ok(err)
		t.equal("Sweep", swept, []string{})
		status, _ := t.status(w.ID())
		return !status.Running
	})
	all, err := t.client.ListAll(t.ctx, w.info.Labels)
	t.ok(err)
	if len(all) != 1 || all[0].ID != w.ID() || all[0].State != core.Stopped || !all[0].SurvivesCrash {
		t.Errorf("ListAll gives %+v, want only %s, stopped and safe from a crash", all, w.ID())
	}
}

// checkWhole checks that the next call finds all the work as it was.
func (w *workspace) checkWhole() {
	t := w.t
	t.Helper()
	changes, patch, files := w.describe()
	t.equal("the files and the variable", files, w.files)
	t.equal("the changes", changes, w.changes)
	t.equal("the patch", patch, w.patch)
	info := w.testSandbox.info()
	t.equal("Name", info.Name, w.info.Name)
	t.equal("Labels", info.Labels, w.info.Labels)
	t.equal("Network", info.Network, w.info.Network)
	t.equal("it has a gateway, or has stopped again",
		info.Gateway != core.GatewayNone || info.State == core.Stopped, true)

	t.ok(w.Rollback(t.ctx, w.checkpoint.ID))
	w.expect("cat edited deleted; ls; echo $KEPT", "first\ndeleted\ndeleted\nedited\nkept\na variable\n")
}

func checkStopKeepsAll(t *harness) {
	t.ownHome()
	w := t.createWorkspace(0, core.Spec{Entrypoint: []string{"sh", "-c", "echo ran >>/tmp/runs"}})
	w.awaitFile("../tmp/runs")
	w.start(core.Shell(
		`trap 'echo bye >/tmp/farewell; exit' TERM; trap '' HUP; echo >/tmp/ready; while :; do sleep 1; done`))
	w.awaitFile("../tmp/ready")
	t.ok(w.Stop(t.ctx))
	t.ok(w.Stop(t.ctx))
	w.checkStopped("asked")

	t.eventually("the entrypoint to run again", func() bool { return w.sh("cat /tmp/runs") == "ran\nran\n" })
	w.expect("cat /tmp/farewell", "bye\n")
	t.ok(w.Stop(t.ctx)) // A second run must hand on what the first did.
	w.checkWhole()
}

// Some backends bound the disk by keeping the files in memory.
func checkStopWithDiskLimit(t *harness) {
	t.ownHome()
	w := t.createWorkspace(DiskLimit, core.Spec{Limits: core.Limits{Disk: 64 << 20}, IdleTimeout: shortTimeout})
	t.eventually("the sandbox to stop", func() bool { return w.testSandbox.info().State == core.Stopped })
	w.expect("cat edited", "second\n") // No sweep has released its machine.
	t.ok(w.Stop(t.ctx))
	w.checkStopped("")
	w.checkWhole()
}

func checkIdleStopKeepsAll(t *harness) {
	t.ownHome()
	w := t.createWorkspace(0, core.Spec{IdleTimeout: shortTimeout})
	t.eventually("the sandbox to stop", func() bool { return w.testSandbox.info().State == core.Stopped })
	w.checkStopped("idle")
	w.checkWhole()
}

// A backend keeps the files of a guest that dies, or has said that it would not.
func checkKilledGuest(t *harness) {
	t.ownHome()
	w := t.createWorkspace(0, core.Spec{})
	if !w.info.SurvivesCrash {
		t.ok(t.home.driver.Destroy(t.ctx, w.ID()))
		t.fails("Read", errOf(w.Files.Read(t.ctx, "edited")), core.ErrLost)
		swept, err := t.client.Sweep(t.ctx)
		t.ok(err)
		t.equal("Sweep", swept, []string{w.ID()})
		return
	}
	restarter, ok := t.home.driver.(driver.Restarter)
	if !ok {
		t.Fatal("the sandbox is said to survive a crash, and its driver cannot restart it")
	}
	if w.info.Isolation == core.VirtualMachine {
		w.sh("sync") // Killing a machine is a power cut for its kernel.
	}
	p := w.start(core.Exec("sleep", "600"))
	t.ok(restarter.Stop(t.ctx, w.ID()))
	t.fails("Wait", errOf(p.Wait(t.ctx)), core.ErrStopped)
	w.checkStopped("")
	w.checkWhole()
}

// What a stop cuts short fails with the cause. It is not run again, and wakes nothing.
func checkStopCutsCalls(t *harness) {
	sb := t.create(core.Spec{})
	other := t.connect(sb.ID())
	background := sb.start(core.Exec("sleep", "600"))
	watcher, err := other.Files.Watch(t.ctx, "/etc", core.WatchOptions{})
	t.ok(err)
	defer watcher.Close()
	inFlight := make(chan error, 1)
	go func() { inFlight <- errOf(other.Commands.Run(t.ctx, core.Shell("echo ran >>runs; sleep 600"))) }()
	sb.awaitFile("runs")

	t.ok(t.client.Stop(t.ctx, sb.ID(), "the test is done with it"))
	t.fails("a command in flight", <-inFlight, core.ErrStopped, "the test is done with it")
	t.fails("a watch", errOf(watcher.Next()), core.ErrStopped)
	t.fails("Wait", errOf(background.Wait(t.ctx)), core.ErrStopped)
	t.equal("State", sb.info().State, core.Stopped)

	other.expect("cat runs", "ran\n")
	t.equal("LastStop", other.LastStop().Reason, "the test is done with it")
	t.fails("Wait in the next run", errOf(background.Wait(t.ctx)), core.ErrStopped)
	sb.checkResponds()
}

func checkConcurrentWakes(t *harness) {
	const callers = 4
	sb := t.create(core.Spec{})
	t.ok(sb.Stop(t.ctx))
	var calls sync.WaitGroup
	for i := range callers {
		handle := t.connect(sb.ID())
		calls.Go(func() {
			if err := handle.Files.Write(t.ctx, fmt.Sprint("from-", i), nil); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	sb.expect("echo from-*", "from-0 from-1 from-2 from-3\n")
	events, err := sb.Audit(t.ctx)
	t.ok(err)
	var phases []core.EventKind
	for _, event := range events {
		if event.Kind == core.EventStop || event.Kind == core.EventStart {
			phases = append(phases, event.Kind)
		}
	}
	t.equal("the trail", phases, []core.EventKind{core.EventStop, core.EventStart})
}

func checkRetention(t *harness) {
	t.ownHome()
	keptFor := func(spec core.Spec) time.Duration {
		sb := t.create(spec)
		t.ok(sb.Stop(t.ctx))
		info := sb.info()
		return max(info.KeepUntil.Sub(info.LastStop.At), 0)
	}
	t.equal("by default", keptFor(core.Spec{}), 7*24*time.Hour)
	t.equal("with a name", keptFor(core.Spec{Name: "kept"}), time.Duration(0))

	brief := t.create(core.Spec{Name: "brief", Keep: shortTimeout})
	earliest := time.Now().Add(shortTimeout)
	if err := brief.Stop(t.ctx); !errors.Is(err, core.ErrLost) {
		t.ok(err)
	}
	t.eventually("a sweep to remove it", func() bool {
		swept, err := t.client.Sweep(t.ctx)
		t.ok(err)
		return len(swept) > 0
	})
	t.notBefore("it was removed", earliest)
	t.fails("Connect", errOf(t.client.Connect(t.ctx, brief.ID())), core.ErrNotFound, "unused")
	t.connect("kept").checkResponds()
}

func checkStopOnClose(t *harness) {
	t.ownHome()
	closed := t.create(core.Spec{StopOnClose: true})
	closed.write("note", "kept")
	t.ok(closed.Close())
	again := t.connect(closed.ID())
	t.equal("State", again.info().State, core.Stopped)
	again.expect("cat note", "kept")

	c := t.createInChild(core.Spec{StopOnClose: true})
	orphan := t.connect(c.id)
	orphan.write("note", "kept")
	c.kill()
	t.eventually("it to stop with its owner", func() bool { return orphan.info().State == core.Stopped })
	orphan.expect("cat note", "kept")
}

func checkNames(t *harness) {
	t.ownHome()
	sb := t.create(core.Spec{Name: "my-work"})
	t.equal("by name", t.connect("my-work").ID(), sb.ID())
	t.equal("by the start of its id", t.connect(sb.ID()[:6]).ID(), sb.ID())
	t.fails("a bad name", errOf(t.tryCreate(t.client, core.Spec{Name: "My Work"})), core.ErrInvalid, "Spec.Name")

	t.ok(sb.Stop(t.ctx))
	t.fails("a name that is taken", errOf(t.tryCreate(t.client, core.Spec{Name: "my-work"})), core.ErrExists, sb.ID())
	t.create(core.Spec{Name: "my-work", Tenant: "another"})
	t.fails("the start of two ids", errOf(t.client.Connect(t.ctx, "s")), core.ErrInvalid)

	t.ok(t.client.Kill(t.ctx, "my-work"))
	t.fails("a name that only a tenant has", errOf(t.client.Connect(t.ctx, "my-work")), core.ErrNotFound)
	second := t.create(core.Spec{Name: "my-work"})
	t.equal("a name that was given again", t.connect("my-work").ID(), second.ID())
}
