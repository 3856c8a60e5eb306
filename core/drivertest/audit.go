package drivertest

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

var auditChecks = []check{
	{"trail", checkTrail},
	{"no secrets", checkNoSecrets},
	{"a typed secret", checkTypedSecret},
	{"a reused id", checkReusedID},
}

func checkTrail(t *harness) {
	t.ownHome()
	sb := t.create(core.Spec{Workdir: "/tmp/w"})
	image, src := sb.info().Image, t.hostTree(nil)
	sb.run(core.Shell("exit 3"))
	p := sb.start(core.Exec("sleep", "600"))
	t.ok(p.Kill(t.ctx))
	sb.wait(p)
	again, err := t.connect(sb.ID()).Commands.Get(t.ctx, p.ID())
	t.ok(err)
	sb.wait(again) // A second handle sees the same exit, which must be recorded once.

	t.ok(sb.Files.Write(t.ctx, "a", []byte("old")))
	sb.read("a")
	t.ok(errOf(sb.Files.Edit(t.ctx, "a", core.Edit{Old: "old", New: "new"})))
	t.ok(sb.Files.Mkdir(t.ctx, "d"))
	t.ok(sb.Files.Move(t.ctx, "a", "d/b"))
	t.ok(sb.Files.Chmod(t.ctx, "d/b", 0o600))
	t.fails("Remove", sb.Files.Remove(t.ctx, "d"), core.ErrNotEmpty)
	t.ok(errOf(sb.Files.CopyIn(t.ctx, src, "c", core.CopyOptions{})))
	t.ok(errOf(sb.Renew(t.ctx, core.NoExpiry)))
	t.ok(sb.Pause(t.ctx))
	t.ok(sb.Resume(t.ctx))
	t.ok(sb.Kill(t.ctx))

	t.ok(errOf(t.client.Sweep(t.ctx)))
	events, err := t.client.Audit(t.ctx, sb.ID())
	t.ok(err)
	var lines []string
	for _, e := range events {
		if time.Since(e.Time).Abs() > timeLimit {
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
		slices.Sort(lines[4:6]) // The exit may be seen before the kill is answered.
	}
	t.equal("the trail", lines, []string{
		"create " + image,
		"command exit 3 /tmp/w",
		"exit exit code 3",
		"command /tmp/w sleep 600 (sleeper)",
		"exit killed by SIGKILL (exit code 137) (sleeper)",
		"signal SIGKILL (sleeper)",
		"write /tmp/w/a",
		"edit /tmp/w/a",
		"mkdir /tmp/w/d",
		"move /tmp/w/a /tmp/w/d/b",
		"chmod /tmp/w/d/b -rw-------",
		"remove /tmp/w/d failed",
		"copy /tmp/w/c " + src,
		"renew no expiry",
		"pause",
		"resume",
		"end it was killed",
	})

	t.ok(errOf(t.client.Prune(t.ctx)))
	t.fails("Audit after Prune", errOf(t.client.Audit(t.ctx, sb.ID())), core.ErrNotFound)
}

func checkTypedSecret(t *harness) {
	t.ownHome()
	value, file := unique(), filepath.Join(t.TempDir(), "token")
	t.ok(os.WriteFile(file, []byte(value+"\n"), 0o600))
	sb := t.create(core.Spec{
		Setup:   ": " + value,
		Secrets: []core.Secret{{Name: "TOKEN", File: file, Hosts: []string{"api.example.com"}}},
	})
	sb.expect("echo key="+value, "key="+value+"\n")
	t.equal("output", t.connect(sb.ID()).output(core.Exec("echo", value)), value+"\n")
	sb.write(value+".txt", "text")

	trails, err := filepath.Glob(filepath.Join(t.home.dir, "audit", "*"))
	t.ok(err)
	var all strings.Builder
	for _, trail := range trails {
		data, err := os.ReadFile(trail)
		t.ok(err)
		all.Write(data)
	}
	t.contains("the trails", all.String(), ": ********", "echo key=********", `"echo","********"`, "********.txt")
	t.equal("the trails have the value", strings.Contains(all.String(), value), false)
}

func checkReusedID(t *harness) {
	sb := t.create(core.Spec{})
	checkpoint, err := sb.Checkpoint(t.ctx)
	t.ok(err)
	t.ok(sb.Pause(t.ctx))
	_, err = sb.Commands.Start(t.ctx, core.Command{ID: "job", Script: "exit 1"})
	t.fails("Start while paused", err, core.ErrPaused)
	t.ok(sb.Resume(t.ctx))
	sb.wait(sb.start(core.Command{ID: "job", Script: "exit 2"}))
	sb.wait(sb.start(core.Command{ID: "job", Script: "exit 2"})) // This is a repeat, which runs nothing.
	t.ok(sb.Rollback(t.ctx, checkpoint.ID))
	sb.wait(sb.start(core.Command{ID: "job", Script: "exit 3"}))

	events, err := t.client.Audit(t.ctx, sb.ID())
	t.ok(err)
	var scripts []string
	var exitCodes []int
	for _, event := range events {
		if event.Kind == core.EventCommand {
			scripts = append(scripts, event.Script)
		}
		if event.Exit != nil {
			exitCodes = append(exitCodes, event.Exit.ExitCode)
		}
	}
	t.equal("the commands", scripts, []string{"exit 1", "exit 2", "exit 3"})
	t.equal("their exit codes", exitCodes, []int{2, 3})
}

func checkNoSecrets(t *harness) {
	t.ownHome()
	setting, secret := unique(), unique()
	sb := t.create(core.Spec{Env: map[string]string{"FIRST": setting}})
	printed := sb.output(core.Command{
		Script: "echo $FIRST $SECOND; cat",
		Env:    map[string]string{"SECOND": secret},
		Stdin:  strings.NewReader(secret),
	})
	t.equal("output", printed, setting+" "+secret+"\n"+secret)
	sb.write("file", secret)
	t.fails("Edit", errOf(sb.Files.Edit(t.ctx, "file", core.Edit{Old: secret + "x", New: secret})), core.ErrNoMatch)

	// The adapter's own directory may hold the sandbox's disk.
	adapterDir := filepath.Join(t.home.dir, t.suite.adapter.Name())
	read := 0
	var withSetting []string
	t.ok(filepath.WalkDir(t.home.dir, func(name string, entry fs.DirEntry, err error) error {
		if name == adapterDir {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() || !strings.Contains(name, sb.ID()) {
			return err
		}
		data, err := os.ReadFile(name)
		read += len(data)
		if strings.Contains(string(data), secret) {
			t.Errorf("%s holds a command's variable, input, output or a file's contents", name)
		}
		if strings.Contains(string(data), setting) {
			withSetting = append(withSetting, name)
		}
		return err
	}))
	if read == 0 {
		t.Error("found no record or trail to look in")
	}

	// The sandbox's own variables are stored once, for when it wakes, and end with it.
	if len(withSetting) != 1 {
		t.Fatalf("the sandbox's variable is in %q, want one file", withSetting)
	}
	stored, err := os.Stat(withSetting[0])
	t.ok(err)
	if runtime.GOOS != "windows" {
		t.equal("the mode of that file", stored.Mode().Perm(), fs.FileMode(0o600))
	}
	t.ok(sb.Kill(t.ctx))
	t.fails("that file after a kill", errOf(os.Stat(withSetting[0])), fs.ErrNotExist)
}
