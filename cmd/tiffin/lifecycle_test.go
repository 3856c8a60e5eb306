//go:build linux

package main

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

func TestLifecycle(t *testing.T) {
	c := newCLI(t)
	c.prints("[]\n", "ls", "--json")
	id := c.create("--ttl", "1h", "--idle-timeout", "30m", "--label", "job=1")

	var info struct {
		core.Info
		Metrics *core.Metrics
	}
	c.decode(&info, "info", id, "--json")
	if info.ID != id || info.Labels["job"] != "1" || info.IdleTimeout != 30*time.Minute || info.Metrics == nil ||
		info.ExpiresAt.Sub(info.CreatedAt) != time.Hour {
		t.Errorf("info: %+v", info)
	}

	deadline, err := time.Parse(time.RFC3339+"\n", c.ok("renew", id, "--ttl", "5h"))
	if err != nil || time.Until(deadline) < 4*time.Hour {
		t.Errorf("renewed until %s (%v)", deadline, err)
	}
	c.prints("never\n", "renew", id, "--ttl", "none")

	c.prints("", "pause", id)
	row := strings.Fields(strings.Split(c.ok("ls"), "\n")[1])
	if want := []string{id, "-", "paused", "local", "host", "never", "job=1"}; !slices.Equal(slices.Delete(row, 5, 6), want) {
		t.Errorf("ls without the age: %q, want %q", row, want)
	}
	c.fails(125, "tiffin resume "+id, "exec", id, "--", "true")
	c.prints("", "resume", id)
	c.prints("awake\n", "exec", id, "--", "echo", "awake")

	c.prints("", "kill", id)
	c.fails(1, "it was killed", "info", id)
	var events []core.Event
	c.decode(&events, "logs", id, "--json")
	if !slices.ContainsFunc(events, func(e core.Event) bool { return slices.Equal(e.Args, []string{"echo", "awake"}) }) {
		t.Errorf("the trail lacks the command: %+v", events)
	}

	c.ok("prune", "--keep-logs")
	if logs := c.ok("logs", id); !strings.Contains(logs, "echo awake") || !strings.Contains(logs, "exit code 0") {
		t.Errorf("logs:\n%s", logs)
	}
	c.prints("[]\n", "prune", "--json")
	c.fails(1, "no sandbox", "logs", id)
}

func TestKillSelects(t *testing.T) {
	c := newCLI(t)
	a, b, d := c.create("--label", "k=a"), c.create("--label", "k=b"), c.create()
	c.prints(b+"\n", "ls", "-q", "--label", "k=b")
	c.ok("kill", "--label", "k=b")
	c.prints(a+"\n"+d+"\n", "ls", "-q")
	c.fails(1, `no sandbox "../x"`, "kill", "../x", a)
	c.prints(d+"\n", "ls", "-q")
	c.ok("kill", "--all")
	c.leftNothing()
}

func TestExpiryIsExplained(t *testing.T) {
	c := newCLI(t)
	id := c.create()
	c.ok("renew", id, "--ttl", "1s")
	c.eventually("it expires", func() bool { return c.ok("ls", "-q") == "" })
	c.fails(125, "expired", "exec", id, "--", "true")
	c.prints(id+"\n", "prune")
}

func TestCreateKeepsNoSandboxWhoseIDWasLost(t *testing.T) {
	c := newCLI(t)
	r, w, err := os.Pipe()
	c.check(err)
	defer w.Close()
	c.check(r.Close())
	cmd := c.command("create")
	cmd.Stdout = w
	c.start(cmd)
	if code := c.wait(cmd); code != 141 {
		t.Errorf("code %d, want 141", code)
	}
	c.leftNothing()
}

func TestTextCannotSteerTheTerminal(t *testing.T) {
	const hostile = "\x1b]0;x\a\r\nforged\t\u009b2J\u202e\x7f"
	c := newCLI(t)
	c.write(hostile, "")
	id := c.create("--label", hostile+"="+hostile, "--workdir", "/"+hostile, "--copy", hostile+":"+hostile)
	c.ok("exec", id, "--", "true", hostile)

	for _, args := range [][]string{
		{"ls"}, {"info", id}, {"logs", id}, {"ls", "--json"}, {"info", id, "--json"}, {"logs", id, "--json"},
		{"cp", id + ":/no" + hostile, "."},
	} {
		got := c.run(args...)
		text := got.stdout + got.stderr
		if !strings.Contains(text, "forged") || strings.Contains(text, "\nforged") || strings.ContainsAny(text, "\x1b\a\r\t\u009b\u202e\x7f") {
			t.Errorf("tiffin %q printed %q", args, text)
		}
	}
	var infos []core.Info
	c.decode(&infos, "ls", "--json")
	if got := infos[0].Labels[hostile]; got != hostile {
		t.Errorf("JSON changed the label to %q", got)
	}
}
