//go:build linux

package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tiffin-sandbox/tiffin/core"
)

func (c *cli) info(ref string) (info core.Info) {
	c.Helper()
	c.decode(&info, "info", ref, "--json")
	return info
}

func TestStopAndWake(t *testing.T) {
	c := newCLI(t)
	id := c.create("--name", "my.api", "-e", "WORD=kept")
	c.ok("exec", "my.api", "--", "sh", "-c", "echo $WORD >note")
	c.prints("", "stop", id[:5])
	c.prints("", "ls", "-q")
	if row := strings.Fields(strings.Split(c.ok("ls", "--all"), "\n")[1]); !slices.Equal(row[:3], []string{id, "my.api", "stopped"}) {
		t.Errorf("ls --all: %q", row)
	}
	if info := c.ok("info", id); !strings.Contains(info, "it was asked to") || !strings.Contains(info, "until it is killed") {
		t.Errorf("info:\n%s", info)
	}
	c.prints("", "prune")
	c.fails(1, "--name: sandbox "+id+" is already named", "create", "--name", "my.api")

	c.ok("cp", "my.api:note", ".")
	c.holds("note", "kept\n")
	c.ok("stop", id)
	c.ok("start", id)
	c.prints(id+"\n", "ls", "-q")
	c.ok("stop", id)
	c.ok("kill", "--all")
	c.leftNothing()
}

func TestADamagedRecordKeepsItsFiles(t *testing.T) {
	c := newCLI(t)
	id := c.create("--name", "work", "-e", "WORD=kept")
	c.ok("exec", id, "--", "touch", "note")
	c.check(os.Truncate(filepath.Join(c.home, "sandboxes", id+".json"), 20))
	if got := c.run("prune"); got.stdout != "" {
		t.Errorf("prune: %+v", got)
	}
	if got := c.run("ls", "--all"); !strings.Contains(got.stderr, id) {
		t.Errorf("ls does not name it: %+v", got)
	}
	c.fails(125, "tiffin start "+id, "exec", id, "--", "true")
	if got := c.run("start", id); got.code != 0 || !strings.Contains(got.stderr, "repaired") {
		t.Errorf("start: %+v", got)
	}
	c.prints("note\nkept\n", "exec", "work", "--", "sh", "-c", "ls; echo $WORD")
}

func TestAChangedCheckoutIsKept(t *testing.T) {
	c := newCLI(t)
	c.write("main.txt", "old\n")
	c.write(".gitignore", "build\n")
	c.ok("run", "--repo", ".", "--", "touch", "build")
	c.leftNothing()

	got := c.run("run", "--repo", ".", "--", "sh", "-c", "echo new >main.txt; exit 3")
	advice := regexp.MustCompile("^tiffin: .*`tiffin apply (\\w+)`.*\n$").FindStringSubmatch(got.stderr)
	if got.code != 3 || advice == nil || c.info(advice[1]).State != core.Stopped {
		t.Fatalf("run: %+v", got)
	}
	if patch := c.ok("diff", advice[1], "--patch"); !strings.HasSuffix(patch, "-old\n+new\n") {
		t.Errorf("the patch:\n%s", patch)
	}

	cmd, _ := c.background("run", "--name", "killed", "--repo", ".", "--", "sh", "-c", "echo late >main.txt; echo ready; sleep 600")
	c.check(cmd.Process.Kill())
	c.wait(cmd)
	c.eventually("it stops", func() bool { return c.info("killed").State == core.Stopped })
	c.prints("late\n", "exec", "killed", "--", "cat", "main.txt")
}

func TestMCPReturnsToANamedSandbox(t *testing.T) {
	c := newCLI(t)
	session := func(script string, flags ...string) string {
		t.Helper()
		transport := &sdk.CommandTransport{Command: c.command(append([]string{"mcp", "--name", "desk"}, flags...)...)}
		client, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
		c.check(err)
		var texts []string
		for range 2 {
			result, err := client.CallTool(t.Context(), &sdk.CallToolParams{Name: "run_command", Arguments: map[string]any{"command": script}})
			c.check(err)
			texts = append(texts, result.Content[0].(*sdk.TextContent).Text)
		}
		c.check(client.Close())
		return strings.Join(texts, "\n")
	}
	session("echo yesterday >note", "--allow", "allowed.test")
	if state := c.info("desk").State; state != core.Stopped {
		t.Errorf("the sandbox is %s after its client has left", state)
	}
	if text := session("cat note"); strings.Count(text, "yesterday") != 2 || strings.Count(text, "Its files are kept") != 1 {
		t.Errorf("the next day's results:\n%s", text)
	}
	if text := session("cat note", "--memory", "64M"); !strings.Contains(text, "another --memory") {
		t.Errorf("with a limit that it does not have:\n%s", text)
	}
	session("true", "--allow", "other.test")
	if allowed := c.info("desk").Network.Allow; !slices.Equal(allowed, []string{"other.test"}) {
		t.Errorf("it may reach %q", allowed)
	}
}

func TestDiskUsageAndPrune(t *testing.T) {
	c := newCLI(t)
	kept := strings.TrimSpace(c.run("create", "--setup", "echo used >/used").stdout)
	c.ok("exec", kept, "--", "sh", "-c", "head -c 3M /dev/urandom >big")
	c.ok("stop", kept)
	c.run("run", "--setup", "echo unused >/unused", "--", "true")

	var usage, unused []core.Usage
	c.decode(&usage, "df", "--json")
	if first := usage[0]; first.ID != kept || first.Bytes < 3<<20 || !strings.Contains(c.ok("df"), "setup     2") {
		t.Errorf("df: %+v", usage)
	}
	for range 2 { // The first deletes nothing.
		c.decode(&unused, "prune", "--dry-run", "--keep-logs", "--json")
		if len(unused) != 1 || unused[0].Kind != core.UsageSetup {
			t.Fatalf("prune --dry-run: %+v", unused)
		}
	}
	c.ok("prune")
	c.prints("", "prune", "--dry-run")
	if left := c.ok("snapshot", "ls", "-q"); strings.Count(left, "\n") != 1 || strings.Contains(left, unused[0].ID) {
		t.Errorf("the snapshots that are left: %q", left)
	}
	c.prints("used\n", "exec", kept, "--", "cat", "/used")
}

// gatewayOf returns the process id of a sandbox's gateway, or zero.
func gatewayOf(id string) int {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); bytes.HasPrefix(line, []byte(binary+"\x00gateway\x00")) && bytes.Contains(line, []byte(id)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			return pid
		}
	}
	return 0
}

func TestTheGatewayComesBack(t *testing.T) {
	c := newCLI(t)
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	id := c.create("--allow", "host.tiffin.internal:"+server.URL[strings.LastIndex(server.URL, ":")+1:])
	first := gatewayOrFatal(t, id)
	c.check(syscall.Kill(first, syscall.SIGKILL))
	c.eventually("another takes its place", func() bool {
		pid := gatewayOf(id)
		return pid != 0 && pid != first && c.info(id).Gateway == core.GatewayElsewhere
	})

	c.ok("stop", id)
	c.eventually("it ends with the stop", func() bool { return gatewayOf(id) == 0 })
	c.ok("exec", id, "--", "true")
	c.check(syscall.Kill(gatewayOrFatal(t, id), syscall.SIGTERM))
	c.eventually("info says that it is down", func() bool { return strings.Contains(c.ok("info", id), "down, so there is no network") })
}

func gatewayOrFatal(t *testing.T, id string) int {
	t.Helper()
	pid := gatewayOf(id)
	if pid == 0 {
		t.Fatal("there is no gateway")
	}
	return pid
}

func TestASuspendedSnapshotDoesNotHoldUpCommands(t *testing.T) {
	c := newCLI(t)
	id := c.create()
	c.ok("exec", id, "--", "truncate", "-s", "4G", "big")
	snapshot := c.command("snapshot", "create", id)
	c.start(snapshot)
	c.eventually("the snapshot is under way", func() bool {
		incoming, _ := filepath.Glob(filepath.Join(c.home, "snapshots", "drafts", "*", "incoming"))
		if len(incoming) == 0 {
			return false
		}
		info, err := os.Stat(incoming[0])
		return err == nil && info.Size() > 0
	})
	c.check(snapshot.Process.Signal(syscall.SIGSTOP))
	c.prints("answered\n", "exec", id, "--", "echo", "answered")
	c.check(snapshot.Process.Kill())
	c.wait(snapshot)
}
