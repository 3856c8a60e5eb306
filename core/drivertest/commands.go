package drivertest

import (
	"context"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing/iotest"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

var commandChecks = []check{
	{"locale and a removed working directory", checkEverydaySettings},
	{"timeout takes the tree", checkTimeout},
	{"cancel takes the tree", checkCancel},
	{"ends with its own process", checkSurvivors},
	{"exit status", checkExitStatus},
	{"text is not rewritten", checkText},
	{"directory", checkDir},
	{"environment", checkEnvironment},
	{"input", checkStdin},
	{"many at once", checkConcurrency},
}

func checkSurvivors(t *harness) {
	sb := t.shared()
	for _, prefix := range []string{"", "setsid "} {
		pid, ok := strings.CutPrefix(sb.sh(prefix+"sleep 600 & echo up $!"), "up ")
		t.equal("printed up", ok, true)
		t.equal(prefix+"sleep lives", len(sb.stillRunning(pid)), 1)
		sb.sh("kill " + pid)
	}
	// This prints more than a pipe holds, so it blocks, or dies of SIGPIPE, unless it is drained.
	sb.expect("("+awaitGo+"seq 1 100000 && seq 1 100000 >&2 && touch survived) & echo up", "up\n")
	sb.write("go", "")
	sb.awaitFile("survived")
}

func checkTimeout(t *harness) {
	sb := t.shared()
	bystander := sb.start(core.Exec("sleep", "600"))
	script := "echo so far; (" + awaitGo + "touch late) &\n" + startDetached + "wait"
	res := sb.run(core.Command{Script: script, Timeout: shortTimeout})
	if !res.TimedOut || res.ExitCode != 124 || res.Duration < shortTimeout-100*time.Millisecond {
		t.Errorf("got %#v, want a timeout after %s", res, shortTimeout)
	}
	sb.write("go", "")

	// The script's files say how far it had come. It lists its processes after it prints.
	for _, name := range []string{"starting", "pids"} {
		if !sb.exists(name) {
			continue
		}
		t.equal("the output until the timeout", res.Stdout, "so far\n")
		pids := sb.read(name)
		if pids != "" {
			sb.checkGone(pids)
		}
	}
	time.Sleep(300 * time.Millisecond)
	t.equal("the file late exists", sb.exists("late"), false)
	t.equal("a bystander lives", len(sb.stillRunning(strconv.Itoa(bystander.PID()))), 1)
}

func checkCancel(t *harness) {
	sb := t.shared()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	cancelled := core.Command{
		Script:   startDetached + "echo ready; wait",
		Dir:      sb.dir,
		OnStdout: func(string) { cancel() },
	}
	_, err := sb.Commands.Run(ctx, cancelled)
	t.fails("Run", err, context.Canceled)
	sb.checkGone(sb.read("pids"))

	_, err = sb.Commands.Run(ctx, core.Exec("touch", sb.path("ran")))
	t.fails("Run with a context that is done", err, context.Canceled)
	t.equal("it ran", sb.exists("ran"), false)
}

func checkExitStatus(t *harness) {
	sb := t.shared()
	for script, want := range map[string]core.Exit{
		"true":          {},
		"exit 1":        {ExitCode: 1},
		"exit 124":      {ExitCode: 124},
		"exit 137":      {ExitCode: 137},
		"exit 255":      {ExitCode: 255},
		"kill -TERM $$": {ExitCode: 143, Signal: core.SIGTERM},
		"kill -KILL $$": {ExitCode: 137, Signal: core.SIGKILL},
	} {
		t.equal(script, exitOf(sb.run(core.Command{Script: script, Timeout: time.Hour})), want)
	}

	sb.write("plain", "no right to run")
	for program, want := range map[string]int{"no-such-program": 127, "./missing": 127, "./plain": 126, sb.dir: 126} {
		res := sb.run(core.Exec(program))
		t.equal(program, exitOf(res), core.Exit{ExitCode: want})
		t.contains("stderr", res.Stderr, program)
	}
	// A signal that was ignored when a command started would stay ignored.
	sb.expect("grep -E '^Sig(Ign|Blk)' /proc/self/status | tr -d '0\\t' ", "SigBlk:\nSigIgn:\n")
}

func checkText(t *harness) {
	sb := t.shared()
	args := []string{"a b", "it's", `"`, "", "$HOME", "`id`", "*", "a\nb", `\n`, "; exit 9", "é\xff"}
	printed := sb.output(core.Exec("printf", append([]string{"[%s]"}, args...)...))
	t.equal("arguments", printed, "["+strings.Join(args, "][")+"]")
	sb.expect("echo a && echo b", "a\nb\n")
	sb.expect("cat <<'END'\n$x 'y' \"z\"\nEND", "$x 'y' \"z\"\n")
	sb.expect("echo done # a comment to the very end", "done\n")
	sb.expect(": "+strings.Repeat("x", 100<<10)+"; echo long", "long\n")

	sb.sh("cd /; export LEFT=over")
	sb.expect(`echo "$PWD [$LEFT]"`, sb.dir+" []\n") // Each command has a fresh shell.
}

func checkDir(t *harness) {
	sb := t.shared()
	const odd = "it's a $dir"
	t.ok(sb.Files.Mkdir(t.ctx, sb.path(odd)))
	t.equal("absolute", sb.output(core.Command{Args: []string{"pwd"}, Dir: sb.path(odd)}), sb.path(odd)+"\n")
	name := unique()
	t.ok(sb.Files.Mkdir(t.ctx, name))
	t.equal("relative", sb.output(core.Command{Script: "pwd", Dir: name}), path.Join(sb.Workdir(), name)+"\n")
	_, err := sb.Commands.Run(t.ctx, core.Command{Script: "pwd", Dir: sb.path("missing")})
	t.fails("a missing directory", err, core.ErrNotFound, "missing")
}

func checkEnvironment(t *harness) {
	faults := &faultyAdapter{Adapter: t.suite.adapter, booted: func(_ string, m *driver.Machine) {
		m.Env = append(m.Env, "A=image", "B=image", "C=image", "PATH=/tmp/tools:/usr/local/bin:/usr/bin:/bin")
	}}
	client := t.open(core.Options{Adapter: faults})
	sb, err := t.tryCreate(client, core.Spec{Env: map[string]string{"B": "sandbox", "C": "sandbox"}})
	t.ok(err)
	const script, want = `printf %s "$A $B $C"`, "image sandbox it's\ta = $command"
	env := map[string]string{"C": "it's\ta = $command"}
	t.equal("a script", sb.output(core.Command{Script: script, Env: env}), want)
	t.equal("a session", sb.output(core.Command{Script: script, Env: env, Session: "s"}), want)
	t.equal("a terminal", sb.output(core.Command{Script: script, Env: env, Terminal: &core.TerminalSize{}}), want)

	tool := []byte("#!/bin/sh\necho found\n")
	t.ok(sb.Files.WriteAll(t.ctx,
		core.File{Path: "/tmp/tools/first", Data: tool, Mode: 0o755},
		core.File{Path: "/tmp/own/second", Data: tool, Mode: 0o755},
	))
	t.equal("the image's PATH", sb.output(core.Exec("first")), "found\n")
	ownPath := map[string]string{"PATH": "/tmp/own"}
	t.equal("the command's PATH", sb.output(core.Command{Args: []string{"second"}, Env: ownPath}), "found\n")

	plain := t.shared()
	plain.sh(`[ -n "$PATH" ] && [ -n "$HOME" ]`)
	for name, value := range t.suite.opts.ImageEnv {
		t.contains("the environment", "\n"+plain.output(core.Exec("env")), "\n"+name+"="+value+"\n")
	}
}

func checkStdin(t *harness) {
	sb := t.shared()
	t.equal("no input", strings.TrimSpace(sb.sh("wc -c")), "0")
	input := randomBytes(3 << 20)
	t.equal("cat", sb.output(core.Command{Args: []string{"cat"}, Stdin: strings.NewReader(input)}), input)
	t.equal("endless input", sb.output(core.Command{Args: []string{"head", "-c", "3"}, Stdin: zeros{}}), "\x00\x00\x00")

	silent, w := io.Pipe()
	defer w.Close()
	t.equal("input that never comes", sb.output(core.Command{Script: "echo ok", Stdin: silent}), "ok\n")

	broken := fmt.Errorf("the source broke: %w", io.EOF)
	failing := io.MultiReader(strings.NewReader("part"), iotest.ErrReader(broken))
	_, err := sb.Commands.Run(t.ctx, core.Command{Script: "cat && touch whole", Dir: sb.dir, Stdin: failing})
	t.fails("input that fails", err, broken)
	t.equal("the command took part of its input for the whole", sb.exists("whole"), false)
}

func checkConcurrency(t *harness) {
	sb := t.shared()
	var running sync.WaitGroup
	for i := range 80 {
		running.Go(func() {
			n := strconv.Itoa(i)
			res, err := sb.Commands.Run(t.ctx, core.Exec("sh", "-c", "echo $0; exit $0", n))
			if err != nil || res.Stdout != n+"\n" || res.ExitCode != i {
				t.Errorf("command %d: %#v, %v", i, res, err)
			}
		})
	}
	running.Wait()
}

func checkEverydaySettings(t *harness) {
	sb := t.create(core.Spec{})
	t.contains("the locale", sb.sh("echo $LANG"), "UTF-8")
	sb.sh(`rm -rf "$PWD"`)
	sb.expect("pwd", sb.Workdir()+"\n")
}
