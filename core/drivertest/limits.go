package drivertest

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// Each check asks for a bounded amount, so that a backend that fails to enforce
// a limit does its host no harm.
var limitChecks = []check{
	{"cpu", checkCPULimit},
	{"memory", checkMemoryLimit},
	{"processes", checkPIDLimit},
	{"disk", checkDiskLimit},
	{"unread output", checkUnreadOutput},
}

func checkMemoryLimit(t *trial) {
	b := t.createWith(MemoryLimit, core.Spec{Limits: core.Limits{Memory: 128 << 20}})
	t.equal("Enforced.Memory", b.info().Enforced.Memory, int64(128<<20))
	allocate := func(size int) core.Command {
		return core.Exec("dd", "if=/dev/zero", "of=/dev/null", "count=1", "bs="+strconv.Itoa(size))
	}
	t.equal("32 MiB", exitOf(b.run(allocate(32<<20))), core.Exit{})

	res, err := b.Commands.Run(t.ctx, allocate(256<<20))
	if errors.Is(err, core.ErrLost) { // some runtimes kill the whole sandbox, and must say why
		t.contains("the cause", err.Error(), "memory")
		return
	}
	t.ok(err)
	t.equal("256 MiB", exitOf(res), core.Exit{ExitCode: 137, Signal: core.SIGKILL, OutOfMemory: true})
	b.answers()
	t.equal("a later kill", exitOf(b.run(core.Shell("kill -KILL $$"))), core.Exit{ExitCode: 137, Signal: core.SIGKILL})
}

func checkCPULimit(t *trial) {
	const share = 0.05
	b := t.createWith(CPULimit, core.Spec{Limits: core.Limits{CPUs: share}})
	t.equal("Enforced.CPUs", b.info().Enforced.CPUs, share)
	b.start(core.Shell("while :; do :; done & while :; do :; done"))
	began, before := time.Now(), b.metrics().CPUTime
	time.Sleep(2 * time.Second)
	t.eventually("some CPU time", func() bool { return b.metrics().CPUTime > before })
	used := b.metrics().CPUTime - before
	// A busy machine only lowers the figure.
	if elapsed := time.Since(began); used.Seconds() > 2*share*elapsed.Seconds() {
		t.Errorf("used %s of CPU in %s, with a limit of %v cores", used, elapsed, share)
	}
}

func checkPIDLimit(t *trial) {
	const limit = 48
	b := t.createWith(PIDLimit, core.Spec{Limits: core.Limits{PIDs: limit}})
	t.equal("Enforced.PIDs", b.info().Enforced.PIDs, limit)
	// Shells differ on a fork that fails: some give up and some try again.
	hog := b.start(core.Shell(fmt.Sprintf(
		`(i=0; while [ $i -lt %d ]; do sleep 600 & i=$((i+1)); done; echo unlimited) 2>&1; exec sleep 600`, 3*limit)))
	t.eventually("a fork to fail", func() bool {
		out, err := hog.Output(t.ctx, 0)
		t.ok(err)
		if strings.Contains(out.Stdout, "unlimited") {
			t.Fatalf("started %d processes with a limit of %d", 3*limit, limit)
		}
		return out.Stdout != ""
	})
	for i := 0; ; i++ {
		if _, err := b.Commands.Start(t.ctx, core.Exec("sleep", "600")); err != nil {
			t.fails("a command with the table full", err, core.ErrLimit)
			break
		}
		if i == limit {
			t.Fatal("commands are not counted against the limit")
		}
	}

	if n := b.metrics().Processes; n > limit {
		t.Errorf("%d processes run, with a limit of %d", n, limit)
	}
	b.write("note", "still here")
	t.equal("a file", b.read("note"), "still here")
	t.ok(hog.Kill(t.ctx))
	b.answers()
}

func checkDiskLimit(t *trial) {
	const limit = 32 << 20
	b := t.createWith(DiskLimit, core.Spec{Limits: core.Limits{Disk: limit}})
	t.equal("Enforced.Disk", b.info().Enforced.Disk, int64(limit))
	b.write("kept", "precious")

	// The limit covers the folders together.
	b.sh("dd if=/dev/zero of=/tmp/first bs=1048576 count=20")
	b.refuses(core.Shell("dd if=/dev/zero of=second bs=1048576 count=20"))
	err := b.Files.WriteFrom(t.ctx, "kept", io.LimitReader(zeros{}, limit), core.WriteOptions{})
	t.fails("a write to a full disk", err, core.ErrLimit)
	t.equal("the file that was to be replaced", b.read("kept"), "precious")

	t.ok(b.Files.Remove(t.ctx, "/tmp/first"))
	b.write("third", noise(1<<20))
}

func checkUnreadOutput(t *trial) {
	const flood = 32 << 20
	b := t.create(core.Spec{})
	p := b.start(core.Shell("while :; do dd if=/dev/zero bs=1048576 count=40 2>/dev/null; sleep 1; done"))
	var out *core.Output
	t.eventually("a flood of output", func() bool {
		var err error
		out, err = p.Output(t.ctx, 0)
		t.ok(err)
		return out.Next > flood
	})
	t.equal("bytes kept and missed", int64(len(out.Stdout))+out.Missed, out.Next)
	if out.Missed < flood/2 {
		t.Errorf("the sandbox still had %d of %d bytes", len(out.Stdout), out.Next)
	}
	t.ok(p.Kill(t.ctx))
	res := b.wait(p)
	if kept := len(res.Stdout); res.Signal != core.SIGKILL || res.Missed == 0 || kept < 1<<20 || kept > 3<<20 {
		t.Errorf("%s with %d bytes kept and %d missed, want SIGKILL and the last 2 MiB", res.Exit, kept, res.Missed)
	}
}

// zeros is an endless reader.
type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
