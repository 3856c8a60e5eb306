//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
)

// newRemoteCLI returns a cli with TIFFIN_URL, and a state folder apart from its server's.
func newRemoteCLI(t *testing.T) *cli {
	c := newCLI(t)
	url := c.serve("--listen", "127.0.0.1:0").url
	c.home = filepath.Join(t.TempDir(), "client")
	c.env = []string{"TIFFIN_BACKEND=", "TIFFIN_URL=" + url, "TIFFIN_API_KEY=" + testKey}
	return c
}

func TestWorkComesHomeFromAServer(t *testing.T) {
	c := newRemoteCLI(t)
	c.write("lock", "one\n")
	c.git("git init -q; git config user.name Me; git config user.email me@example.com; git add .; git commit -qm first")
	id := c.create("--repo", ".", "--history", "--setup", "cp lock /installed", "--setup-file", "lock", "--copy", "lock:/copied",
		"--allow", "listed.example")
	c.prints("one\none\nfirst\n", "exec", id, "--", "sh", "-c", "cat /installed /copied; git log --format=%s")

	for _, round := range []string{"second", "third"} {
		c.ok("exec", id, "--", "sh", "-c", "echo $0 >>lock; git commit -qam $0; echo $0 >loose", round)
		c.ok("apply", id)
		c.holds("loose", round+"\n")
	}
	if got := c.git("git log --format=%s; git status --short"); got != "third\nsecond\nfirst\n?? loose\n" {
		t.Errorf("at home:\n%s", got)
	}
	c.prints("", "diff", id, "--patch")
	onServer, err := c.client.Connect(t.Context(), id)
	c.check(err)
	if _, err := onServer.Apply(t.Context(), core.ApplyOptions{}); err == nil {
		t.Error("the server's machine took the client's path for its own")
	}
	if info := c.ok("info", id); !strings.Contains(info, "on the server") {
		t.Errorf("info:\n%s", info)
	}
	if _, err := os.Stat(c.home); err == nil {
		t.Error("the client has made a state folder")
	}
}

func TestBuildingAndBatchesOnAServer(t *testing.T) {
	c := newRemoteCLI(t)
	c.write("note", "from the client\n")
	c.write("Dockerfile", "FROM host\nCOPY note /note\nRUN cat /note /note >/twice\nENV NOTE=/twice\n")
	if got := c.run("build", ".", "--tag", "built"); got.code != 0 {
		t.Fatalf("build: %+v", got)
	}
	c.prints("from the client\nfrom the client\n", "run", "--image", "built", "--", "sh", "-c", "cat $NOTE")

	c.write("tasks.jsonl", `{"id": "a", "command": "cat /note"}`+"\n")
	if got := c.run("batch", "tasks.jsonl", "--image", "built"); got.code != 0 || !strings.Contains(got.stdout, "from the client") {
		t.Errorf("batch: %+v", got)
	}
	c.prints("", "ls", "--all", "-q")
}

func TestWhatAServerCannotDoIsRefused(t *testing.T) {
	c := newRemoteCLI(t)
	c.fails(125, "--toolchains: a server cannot", "run", "--toolchains", "--", "true")
	c.fails(125, "cannot mount this machine's files", "run", "--mount", ".:/mnt", "--", "true")
	c.fails(125, "limits.memory", "run", "--memory", "1000G", "--", "true")
	c.fails(1, "--backend auto", "image", "ls")
	c.prints("[]\n", "image", "ls", "--json", "--backend", "auto")

	c.env = append(c.env, "TIFFIN_API_KEY=not-the-key")
	c.fails(1, "check TIFFIN_API_KEY", "ls")
	c.env = append(c.env, "TIFFIN_URL=unix:"+filepath.Join(c.dir, "absent"))
	c.fails(125, "cannot reach the server", "run", "--", "true")
	c.env = append(c.env, "TIFFIN_URL=localhost:8080")
	c.fails(1, "http://HOST:PORT", "ls")

	// A server ignores the TIFFIN_URL of its shell.
	if url := c.serve("--listen", "127.0.0.1:0").url; !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Errorf("the server is at %q", url)
	}
}

func TestAKilledClientsSandboxesGo(t *testing.T) {
	c := newRemoteCLI(t)
	for _, flags := range [][]string{{"run"}, {"run", "--name", "kept"}} {
		cmd, _ := c.background(append(flags, "--", "sh", "-c", "touch work; echo ready; sleep 600")...)
		c.check(cmd.Process.Kill())
		c.wait(cmd)
	}
	c.eventually("nothing runs", func() bool { return c.ok("ls", "-q") == "" })
	c.prints(c.info("kept").ID+"\n", "ls", "--all", "-q")
	c.prints("work\n", "exec", "kept", "--", "ls")
}
