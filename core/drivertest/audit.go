package drivertest

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

var auditChecks = []check{
	{"trail", checkTrail},
	{"no secrets", checkNoSecrets},
}

func checkTrail(t *trial) {
	t.ownHome()
	b := t.create(core.Spec{Workdir: "/tmp/w"})
	image, src := b.info().Image, t.hostTree(nil)
	b.run(core.Shell("exit 3"))
	p := b.start(core.Exec("sleep", "600"))
	t.ok(p.Kill(t.ctx))
	b.wait(p)
	again, err := t.connect(b.ID()).Commands.Get(t.ctx, p.ID())
	t.ok(err)
	b.wait(again) // a second witness of the same exit

	t.ok(b.Files.Write(t.ctx, "a", []byte("old")))
	b.read("a")
	t.ok(errOf(b.Files.Edit(t.ctx, "a", core.Edit{Old: "old", New: "new"})))
	t.ok(b.Files.Mkdir(t.ctx, "d"))
	t.ok(b.Files.Move(t.ctx, "a", "d/b"))
	t.ok(b.Files.Chmod(t.ctx, "d/b", 0o600))
	t.fails("Remove", b.Files.Remove(t.ctx, "d"), core.ErrNotEmpty)
	t.ok(errOf(b.Files.CopyIn(t.ctx, src, "c", core.CopyOptions{})))
	t.ok(errOf(b.Renew(t.ctx, core.NoExpiry)))
	t.ok(b.Pause(t.ctx))
	t.ok(b.Resume(t.ctx))
	t.ok(b.Kill(t.ctx))

	t.ok(errOf(t.client.Sweep(t.ctx)))
	events, err := t.client.Audit(t.ctx, b.ID())
	t.ok(err)
	var lines []string
	for _, e := range events {
		if time.Since(e.Time).Abs() > patience {
			t.Errorf("%s is dated %s", e.Kind, e.Time)
		}
		words := append([]string{string(e.Kind), e.Script, e.Path, e.Detail}, e.Args...)
		if e.Exit != nil {
			words = append(words, e.Exit.String())
		}
		if e.Process == p.ID() {
			words = append(words, "(sleeper)")
		}
		if e.Error != "" {
			words = append(words, "failed")
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " "))
	}
	if len(lines) > 6 {
		slices.Sort(lines[4:6]) // the exit may be seen before the kill is answered
	}
	t.equal("the trail", lines, []string{
		"create " + image,
		"command exit 3 /tmp/w", "exit exit code 3",
		"command /tmp/w sleep 600 (sleeper)", "exit killed by SIGKILL (exit code 137) (sleeper)", "signal SIGKILL (sleeper)",
		"write /tmp/w/a", "edit /tmp/w/a", "mkdir /tmp/w/d", "move /tmp/w/a /tmp/w/d/b", "chmod /tmp/w/d/b -rw-------",
		"remove /tmp/w/d failed", "copy /tmp/w/c " + src,
		"renew no expiry", "pause", "resume", "end it was killed",
	})

	t.ok(errOf(t.client.Prune(t.ctx)))
	t.fails("Audit after Prune", errOf(t.client.Audit(t.ctx, b.ID())), core.ErrNotFound)
}

func checkNoSecrets(t *trial) {
	t.ownHome()
	secret := unique()
	b := t.create(core.Spec{Env: map[string]string{"FIRST": secret}})
	t.equal("output", b.output(core.Command{
		Script: "echo $FIRST $SECOND; cat", Env: map[string]string{"SECOND": secret}, Stdin: strings.NewReader(secret),
	}), secret+" "+secret+"\n"+secret)
	b.write("file", secret)
	t.fails("Edit", errOf(b.Files.Edit(t.ctx, "file", core.Edit{Old: secret + "x", New: secret})), core.ErrNoMatch)

	// The adapter's own folder may hold the sandbox's disk.
	own, read := filepath.Join(t.home.dir, t.suite.adapter.Name()), 0
	t.ok(filepath.WalkDir(t.home.dir, func(name string, entry fs.DirEntry, err error) error {
		if name == own {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() || !strings.Contains(name, b.ID()) {
			return err
		}
		data, err := os.ReadFile(name)
		if read += len(data); strings.Contains(string(data), secret) {
			t.Errorf("%s holds a variable's value, input, output or a file's contents", name)
		}
		return err
	}))
	if read == 0 {
		t.Error("found no record or trail to look in")
	}
}
