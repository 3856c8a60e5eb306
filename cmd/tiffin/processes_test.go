//go:build linux

package main

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
)

// hereAndOnServer runs a test on this machine, and again as the client of a server.
func hereAndOnServer(t *testing.T, test func(*cli)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) { test(newCLI(t)) })
	t.Run("remote", func(t *testing.T) { test(newRemoteCLI(t)) })
}

func TestDetachedCommands(t *testing.T) {
	hereAndOnServer(t, func(c *cli) {
		id := c.create()
		const script = `echo ready; read word; echo "$word" >&2; exit 3`
		process := strings.TrimSpace(c.ok("exec", id, "-di", "--", "sh", "-c", script))
		if table := c.ok("ps", id); !strings.Contains(table, process) || !strings.Contains(table, "running") {
			c.Errorf("ps:\n%s", table)
		}

		// An interrupt leaves the command running.
		watcher, _ := c.background("attach", id, process)
		c.check(watcher.Process.Signal(syscall.SIGINT))
		c.wait(watcher)
		if got, want := c.runWithInput("late\n", "attach", id, process, "-i"), (outcome{"ready\n", "late\n", 3}); got != want {
			c.Errorf("attach: got %+v, want %+v", got, want)
		}

		c.prints("[]\n", "ps", id, "--json")
		if table := c.ok("ps", id, "--all"); !strings.Contains(table, "exit code 3") {
			c.Errorf("ps --all:\n%s", table)
		}
		c.fails(127, "nonesuch", "exec", id, "-d", "--", "nonesuch")
		c.fails(125, "has no process", "attach", id, "nonesuch")

		c.ok("stop", id)
		c.prints("[]\n", "ps", id, "--all", "--json")
		if state := c.info(id).State; state != core.Stopped {
			c.Errorf("after ps, a stopped sandbox is %s", state)
		}
	})
}

func TestAttachOnATerminal(t *testing.T) {
	hereAndOnServer(t, func(c *cli) {
		id := c.create()
		process := strings.TrimSpace(c.ok("exec", id, "-dt", "-e", "PS1=ready", "--", "sh"))
		term := c.onTerminal("attach", id, process, "-i")
		term.shows("ready")
		term.press("n=6; stty size\r")
		term.shows("30 100")
		term.press("\x1d")
		term.exits(0)

		term = c.onTerminal("attach", id, process, "-i")
		term.shows("30 100")
		term.press("exit $n\r")
		term.exits(6)
	})
}

func TestFollowingAndFindingATrail(t *testing.T) {
	hereAndOnServer(t, func(c *cli) {
		id := c.create("--label", "job=a", "--label", "team=t")
		other := c.create("--label", "team=t")
		c.ok("exec", id, "--", "echo", "ready")
		follower, output := c.background("logs", id, "-f", "--json")
		c.ok("exec", id, "--", "echo", "later")
		c.await(output, `"later"`)
		c.ok("kill", id)
		if code := c.wait(follower); code != 0 {
			c.Errorf("logs -f exited with %d", code)
		}
		c.await(output, `"end"`)
		var kinds []string
		for line := range strings.Lines(output.String()) {
			var event core.Event
			c.check(json.Unmarshal([]byte(line), &event))
			kinds = append(kinds, string(event.Kind))
		}
		if got := strings.Join(kinds, " "); got != "create command exit command exit end" {
			c.Errorf("got the events %s", got)
		}

		c.prints(id+"\n", "ls", "--ended", "--label", "team=t", "-q")
		c.prints(c.ok("logs", id), "logs", "--label", "job=a")
		c.fails(1, other, "logs", "--label", "team=t")
		c.fails(1, "no sandbox has the labels", "logs", "--label", "job=b")
	})
}
