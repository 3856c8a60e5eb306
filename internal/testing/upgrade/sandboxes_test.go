//go:build linux

package upgrade

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// tickScript adds a line to the file "ticks" for as long as it runs.
const tickScript = "while :; do echo >>ticks; sleep 0.2; done"

// awaitTick checks that the sandbox's tickScript still runs.
func (p program) awaitTick(t *testing.T, id string) {
	t.Helper()
	p.run(t, "exec", id, "--timeout", "1m", "--", "sh", "-c", "rm -f ticks; until [ -e ticks ]; do sleep 0.05; done")
}

func writeRunningSandbox(t *testing.T, old program) check {
	id := old.create(t, "--label", "team=upgrade", "-e", "WORD=kept", "--workdir", "/work", "--entrypoint", tickScript)
	old.sh(t, id, "echo written >note; until [ -e ticks ]; do sleep 0.05; done")
	changes := old.json(t, "diff", id)
	events, _ := old.json(t, "logs", id).([]any)

	return func(t *testing.T, current program) {
		const script, want = "pwd; echo $WORD; cat note", "/work\nkept\nwritten"
		equal(t, "listed by its label", current.run(t, "ls", "-q", "--label", "team=upgrade"), id)
		includes(t, "diff", current.json(t, "diff", id), changes)
		equal(t, "its directory, variable and file", current.sh(t, id, script), want)
		current.awaitTick(t, id)
		current.run(t, "renew", id, "--ttl", "1h")

		continued, _ := current.json(t, "logs", id).([]any)
		if len(continued) <= len(events) {
			t.Fatalf("the trail has %d events, want more than the old program's %d", len(continued), len(events))
		}
		includes(t, "the start of the trail", continued[:len(events)], events)

		equal(t, "the same in a fork", current.sh(t, current.run(t, "fork", id), script), want)

		// It wakes with today's guest.
		current.run(t, "stop", id)
		equal(t, "the same after a stop", current.sh(t, id, script), want)
		includes(t, "diff after a stop", current.json(t, "diff", id), changes)
		current.run(t, "kill", id)
	}
}

func writePausedSandbox(t *testing.T, old program) check {
	id := old.create(t, "--entrypoint", tickScript)
	old.sh(t, id, "echo written >note")
	old.run(t, "pause", id)

	return func(t *testing.T, current program) {
		includes(t, "info", current.json(t, "info", id), map[string]any{"state": "paused"})
		_, err := current.try("exec", id, "--", "true")
		if err == nil || !strings.Contains(err.Error(), "paused") {
			t.Errorf("a command gave %v, want an error that says that the sandbox is paused", err)
		}
		current.run(t, "resume", id)
		equal(t, "its file", current.sh(t, id, "cat note"), "written")
		current.awaitTick(t, id)
	}
}

// serveText serves a text on loopback, and returns the address that a sandbox has for it.
func serveText(t *testing.T, text string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, text)
	}))
	t.Cleanup(server.Close)
	return fmt.Sprint("host.tiffin.internal:", server.Listener.Addr().(*net.TCPAddr).Port)
}

// hasGateway reports whether a process of this program is the gateway of a sandbox.
func (p program) hasGateway(t *testing.T, id string) bool {
	t.Helper()
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	must(t, err)
	return slices.ContainsFunc(files, func(file string) bool {
		line, _ := os.ReadFile(file) // The process may have ended.
		args := strings.Split(string(line), "\x00")
		return args[0] == p.path && slices.Contains(args, "gateway") && slices.Contains(args, id)
	})
}

// The old program's gateway must obey a policy that today's program writes.
func writeNetworkPolicy(t *testing.T, old program) check {
	first, second := serveText(t, "first"), serveText(t, "second")
	id := old.create(t, "--allow", first)
	policy := old.json(t, "net", id)

	return func(t *testing.T, current program) {
		fetch := func(address string) string {
			t.Helper()
			return current.sh(t, id, "wget -qO- http://"+address+" || echo refused")
		}
		includes(t, "net", current.json(t, "net", id), policy)
		equal(t, "the allowed server", fetch(first), "first")
		equal(t, "the other server", fetch(second), "refused")

		current.run(t, "net", id, "--allow", second, "--remove", first)
		equal(t, "the server whose rule was added", fetch(second), "second")
		equal(t, "the server whose rule was removed", fetch(first), "refused")
		equal(t, "the old program is still the gateway", old.hasGateway(t, id), true)
		eventually(t, "the old gateway's refusal to be in the trail", func() bool {
			events, _ := current.json(t, "logs", id).([]any)
			return slices.ContainsFunc(events, func(event any) bool { return event.(map[string]any)["kind"] == "refuse" })
		})

		current.run(t, "kill", id)
		eventually(t, "the old gateway to end", func() bool { return !old.hasGateway(t, id) })
	}
}

// newRepo makes a git repository in dir that holds the file notes.txt.
func newRepo(t *testing.T, dir string) string {
	t.Helper()
	repo := filepath.Join(dir, "repo")
	must(t, exec.Command("git", "init", "--quiet", repo).Run())
	writeFile(t, repo, "notes.txt", "draft\n")
	return repo
}

func writeRepoBaseline(t *testing.T, old program) check {
	repo := newRepo(t, t.TempDir())
	id := old.create(t, "--repo", repo)
	old.sh(t, id, "echo before >>notes.txt")
	patch := old.run(t, "diff", id, "--patch")
	// From here on, only the state directory has the baseline.
	writeFile(t, repo, "notes.txt", "changed on the host\n")

	return func(t *testing.T, current program) {
		equal(t, "the patch", current.run(t, "diff", id, "--patch"), patch)
		current.run(t, "stop", id)
		equal(t, "the patch after a stop", current.run(t, "diff", id, "--patch"), patch)
		current.sh(t, id, "echo after >>notes.txt")
		for _, sandbox := range []string{id, current.run(t, "fork", id)} {
			got := current.run(t, "diff", sandbox, "--patch")
			if !strings.HasSuffix(got, "\n draft\n+before\n+after") {
				t.Errorf("the patch of %s lacks the edits of both programs:\n%s", sandbox, got)
			}
		}
	}
}
