//go:build linux

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/batch"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const commitAll = "git add .; git -c user.name=Me -c user.email=me@example.com commit -qm change"

// onBothBackends runs a test on this machine, and through a server.
func onBothBackends(t *testing.T, test func(c *cli)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) { test(newCLI(t)) })
	t.Run("remote", func(t *testing.T) { test(newRemoteCLI(t)) })
}

// batch runs tiffin batch, which must score every task, and returns what it remarks.
func (c *cli) batch(args ...string) string {
	c.Helper()
	got := c.run(append([]string{"batch"}, args...)...)
	if got.code != 0 {
		c.Fatalf("tiffin batch %q: %+v", args, got)
	}
	return got.stderr
}

func (c *cli) result(file, id string) (result batch.Result) {
	c.Helper()
	c.check(json.Unmarshal([]byte(c.results(file)[id]), &result))
	return result
}

func TestBatchRunsAgainWhenAnInputChanges(t *testing.T) {
	edit := func(c *cli, text string) { c.write("in/f", text) }
	for name, tt := range map[string]struct {
		fields string
		flags  []string
		change func(c *cli, text string)
	}{
		"--repo":       {flags: []string{"--repo", "in"}, change: edit},
		"--copy":       {flags: []string{"--copy", "in:."}, change: edit},
		"--setup-file": {flags: []string{"--setup", "cp in/f f", "--setup-file", "in/f*"}, change: edit},
		"snapshot": {flags: []string{"--image", "base"}, change: func(c *cli, text string) {
			c.write("image/Dockerfile", "FROM host\nWORKDIR /app\nRUN printf "+text+" >f")
			c.ok("build", "image", "--quiet", "--tag", "base")
		}},
		"dockerfile": {fields: `, "dockerfile": "."`, change: func(c *cli, text string) {
			c.write("in/Dockerfile", "FROM host\nWORKDIR /app\nCOPY f .")
			edit(c, text)
		}},
		"branch": {fields: `, "repo": ".", "revision": "main"`, change: func(c *cli, text string) {
			edit(c, text)
			c.git("cd in; git init -q -b main; " + commitAll)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCLI(t)
			// The batch's own files are in the folder that it copies.
			task := `{"id": "t", "command": "cat f"` + tt.fields + "}\n"
			c.write("in/tasks", task)
			args := append([]string{"in/tasks", "-o", "in/out/results", "--allow-path", "in"}, tt.flags...)
			tt.change(c, "first")
			c.batch(args...)
			first := c.results("in/out/results")["t"]

			c.write("in/tasks", task+`{"id": "added", "command": "test ! -e out/results"}`)
			if name != "branch" { // That would be another commit.
				tt.change(c, "first")
			}
			if c.batch(args...); c.results("in/out/results")["t"] != first || c.result("in/out/results", "added").Status != batch.Passed {
				t.Errorf("with the same inputs: %q, after %s", c.results("in/out/results"), first)
			}

			tt.change(c, "second")
			if c.batch(args...); c.result("in/out/results", "t").Stdout != "second" || c.results("in/out/results.old")["t"] != first {
				t.Errorf("with other inputs: %q", c.results("in/out/results"))
			}
		})
	}
}

func TestBatchTasksSeeTheSameInputs(t *testing.T) {
	onBothBackends(t, func(c *cli) {
		inputs := []string{"repo/r", "copied/c", "lock", "own", "hidden"}
		for _, name := range inputs {
			c.write(name, "first ")
		}
		c.git("cd repo; git init -q; " + commitAll)
		// The second task has an environment of its own, which is prepared after the edits.
		c.write("tasks", `{"id": "waits", "command": "until test -e /go; do sleep 0.02; done"}
			{"id": "later", "workdir": "/app", "copy": {"/own": "own"}, "command": "cat r /copied/c /installed /own", `+
			`"verifier": {"copy": {"/hidden": "hidden"}, "command": "cat /hidden"}}`)
		cmd := c.command("batch", "tasks", "-o", "results", "-j", "1", "--allow-path", ".",
			"--repo", "repo", "--copy", "copied:/copied", "--setup", "cp lock /installed", "--setup-file", "lock")
		c.start(cmd)
		var id string
		c.eventually("the first task runs", func() bool {
			id = strings.TrimSpace(c.ok("ls", "-q", "--label", "batch.task=waits"))
			return id != ""
		})
		for _, name := range inputs {
			c.write(name, "second ")
		}
		c.run("exec", id, "--", "touch", "/go") // The sandbox may end before this does.
		if code := c.wait(cmd); code != 0 {
			c.Fatalf("exit code %d: %q", code, c.results("results"))
		}
		if later := c.result("results", "later"); later.Stdout+later.Verifier.Stdout != strings.Repeat("first ", 5) {
			c.Errorf("got %+v and %+v", later.Outcome, later.Verifier)
		}
		if left, _ := filepath.Glob(filepath.Join(c.home, "batch", "*", "*")); len(left) > 0 {
			c.Errorf("the copies %q are left", left)
		}
	})
}

func TestBatchDoesNotScoreAFullDisk(t *testing.T) {
	for name, isRemote := range map[string]bool{"local": false, "remote": true} {
		t.Run(name, func(t *testing.T) {
			c := newCLI(t)
			disk := t.TempDir()
			if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=64m"); err != nil {
				testrig.Missing(t, "only root can make a small disk: %v", err)
			}
			t.Cleanup(func() { c.check(unix.Unmount(disk, unix.MNT_DETACH)) })
			c.home = filepath.Join(disk, "home")
			if isRemote {
				c.write("tiffin.toml", "version = 1\n[limits]\nreserve = 0\n")
				url := c.serve("--config", "tiffin.toml", "--listen", "127.0.0.1:0").url
				c.home = filepath.Join(t.TempDir(), "client")
				c.env = []string{"TIFFIN_BACKEND=", "TIFFIN_URL=" + url, "TIFFIN_API_KEY=" + testKey}
			}
			c.write("tasks", `{"id": "t", "command": "head -c 100M /dev/zero >big"}`)
			args := []string{"tasks", "-o", "results", "--retries", "1"}
			got, result := c.run(append([]string{"batch"}, args...)...), c.result("results", "t")
			if got.code != 1 || result.Status != batch.Unscored || result.Attempts != 2 || !strings.Contains(result.Error, "disk was full") {
				t.Errorf("got %+v and %+v", got, result)
			}

			c.check(unix.Mount("", disk, "", unix.MS_REMOUNT, "size=256m"))
			if c.batch(args...); c.result("results", "t").Status != batch.Passed {
				t.Errorf("with room: %q", c.results("results"))
			}
		})
	}
}

func TestBatchWithStages(t *testing.T) {
	onBothBackends(t, func(c *cli) {
		c.write("suite/env/Dockerfile", "FROM host\nWORKDIR /app\nENV GREETING=hello")
		c.write("suite/shop/code", "bug\n")
		c.write("suite/hidden/test.sh", "grep -q fix code && grep -q bug /installed && test $GREETING = hello")
		c.git("cd suite/shop; git init -q; " + commitAll + "; git tag broken; echo fix >code; " + commitAll)
		c.write("suite/tasks", `{"id": "t", "dockerfile": "env", "repo": "shop", "revision": "broken", "setup": "cp code /installed", `+
			`"command": "test $TIFFIN_TRIAL != 2 || echo fix >code", "verifier": {"copy": {"/tests": "hidden"}, "command": "sh /tests/test.sh"}}`)
		c.fails(1, "--allow-path", "batch", "suite/tasks")

		args := []string{"suite/tasks", "--allow-path", "suite", "-o", "results", "--keep-failed", "--repeat"}
		if got := c.batch(append(args, "2")...); !strings.HasSuffix(got,
			"2 of 2 trials: 1 passed, 1 failed\ntiffin: mean reward 0.500, pass@1 0.500, pass@2 1.000\n") {
			c.Errorf("got %s", got)
		}
		if got := c.batch(append(args, "4")...); !strings.Contains(got, "with 2 of 4 trials finished") ||
			!strings.HasSuffix(got, "mean reward 0.250, pass@1 0.250, pass@4 1.000\n") {
			c.Errorf("got %s", got)
		}

		text, err := os.ReadFile(filepath.Join(c.dir, "results"))
		c.check(err)
		var kept []string
		for line := range strings.Lines(string(text)) {
			var result batch.Result
			c.check(json.Unmarshal([]byte(line), &result))
			if isFixed := strings.Contains(*result.Patch.Text, "-bug\n+fix\n"); isFixed != (result.Trial == 2) {
				c.Errorf("got %s", line)
			}
			kept = append(kept, strings.Fields(result.Kept)...)
		}
		c.prints("", "ls", "-q")
		if all := strings.Fields(c.ok("ls", "-q", "--all")); len(kept) != 3 || !slices.Equal(slices.Sorted(slices.Values(all)), slices.Sorted(slices.Values(kept))) {
			c.Fatalf("the results name %q, and there are %q", kept, all)
		}
		c.prints("bug\ntest.sh\n", "exec", kept[0], "--", "sh", "-c", "cat code; ls /tests")
	})
}

func TestBatchHidesAFileOfVerifiers(t *testing.T) {
	c := newCLI(t)
	c.write("f", "")
	c.write("tasks", `{"id": "t", "command": "ls", "verifier": {"command": "true"}}`)
	if c.batch("tasks", "--repo", ".", "-o", "results"); c.result("results", "t").Stdout != "f\n" {
		t.Errorf("got %q", c.results("results"))
	}
}
