package drivertest

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

// A box is a sandbox and a folder in it. Its methods work in that folder, and
// end the trial at an error.
type box struct {
	*core.Sandbox
	t   *trial
	dir string
}

// path returns the absolute path of a name in the box's folder.
func (b *box) path(name string) string { return path.Join(b.dir, name) }

func (b *box) run(cmd core.Command) *core.Result {
	b.t.Helper()
	cmd.Dir = cmp.Or(cmd.Dir, b.dir)
	res, err := b.Commands.Run(b.t.ctx, cmd)
	b.t.ok(err)
	return res
}

// output returns the standard output of a command that must succeed.
func (b *box) output(cmd core.Command) string {
	b.t.Helper()
	res := b.run(cmd)
	if res.ExitCode != 0 {
		b.t.Fatalf("%.300q %.300q: %s\nstdout: %.500s\nstderr: %.500s", cmd.Args, cmd.Script, res.Exit, res.Stdout, res.Stderr)
	}
	return res.Stdout
}

func (b *box) sh(script string) string {
	b.t.Helper()
	return b.output(core.Shell(script))
}

// expect checks what a script prints.
func (b *box) expect(script, want string) {
	b.t.Helper()
	b.t.equal(script, b.sh(script), want)
}

// refuses checks that a script fails, and not for want of a program.
func (b *box) refuses(cmd core.Command) {
	b.t.Helper()
	if res := b.run(cmd); res.ExitCode == 0 || res.ExitCode == 127 {
		b.t.Errorf("%q: %s, want it refused\nstdout: %.500s\nstderr: %.500s", cmd.Script, res.Exit, res.Stdout, res.Stderr)
	}
}

// answers checks that the sandbox still runs commands.
func (b *box) answers() {
	b.t.Helper()
	b.expect("echo ok", "ok\n")
}

// start runs a command in the background, until the trial ends.
func (b *box) start(cmd core.Command) *core.Process {
	b.t.Helper()
	cmd.Dir = cmp.Or(cmd.Dir, b.dir)
	p, err := b.Commands.Start(b.t.ctx, cmd)
	b.t.ok(err)
	if b.Sandbox == b.t.suite.shared {
		b.t.Cleanup(func() { _ = p.Kill(b.t.ctx) }) // the sandbox may have forgotten it
	}
	return p
}

func (b *box) wait(p *core.Process) *core.Result {
	b.t.Helper()
	res, err := p.Wait(b.t.ctx)
	b.t.ok(err)
	return res
}

// awaitOutput waits until a process has printed text.
func (b *box) awaitOutput(p *core.Process, text string) *core.Output {
	b.t.Helper()
	var out *core.Output
	b.t.eventually("the output "+text, func() bool {
		var err error
		out, err = p.Output(b.t.ctx, 0)
		b.t.ok(err)
		found := strings.Contains(out.Stdout, text)
		if !found && out.Exit != nil {
			b.t.Fatalf("the process ended (%s) without printing %q: %q %q", out.Exit, text, out.Stdout, out.Stderr)
		}
		return found
	})
	return out
}

// living returns those of the processes, given as numbers between spaces, that
// still run. One that only waits to be reaped does not.
func (b *box) living(pids string) []string {
	b.t.Helper()
	const script = `for pid in $PIDS; do
		if read -r _ _ state _ 2>/dev/null </proc/$pid/stat && [ "$state" != Z ]; then echo $pid; fi
	done`
	if strings.TrimSpace(pids) == "" {
		b.t.Fatal("the command gave no process ids")
	}
	return strings.Fields(b.output(core.Command{Script: script, Env: map[string]string{"PIDS": pids}}))
}

// gone checks that none of the processes runs.
func (b *box) gone(pids string) {
	b.t.Helper()
	if living := b.living(pids); len(living) > 0 {
		b.t.Errorf("of the processes %v, %v still run", strings.Fields(pids), living)
	}
}

func (b *box) write(name, text string) {
	b.t.Helper()
	b.t.ok(b.Files.Write(b.t.ctx, b.path(name), []byte(text)))
}

func (b *box) read(name string) string {
	b.t.Helper()
	data, err := b.Files.Read(b.t.ctx, b.path(name))
	b.t.ok(err)
	return string(data)
}

func (b *box) lstat(name string) core.FileInfo {
	b.t.Helper()
	info, err := b.Files.Lstat(b.t.ctx, b.path(name))
	b.t.ok(err)
	return info
}

func (b *box) exists(name string) bool {
	b.t.Helper()
	_, err := b.Files.Lstat(b.t.ctx, b.path(name))
	if !errors.Is(err, core.ErrNotFound) {
		b.t.ok(err)
	}
	return err == nil
}

func (b *box) awaitFile(name string) {
	b.t.Helper()
	b.t.eventually("the file "+name, func() bool { return b.exists(name) })
}

// relative returns the paths of files from the box's folder.
func (b *box) relative(files []core.FileInfo) string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimPrefix(file.Path, b.dir+"/")
	}
	return strings.Join(names, " ")
}

// list returns the paths of a folder's entries, between spaces.
func (b *box) list(dir string) string {
	b.t.Helper()
	files, err := b.Files.List(b.t.ctx, b.path(dir))
	b.t.ok(err)
	return b.relative(files)
}

func (b *box) info() core.Info {
	b.t.Helper()
	info, err := b.Info(b.t.ctx)
	b.t.ok(err)
	return info
}

func (b *box) metrics() core.Metrics {
	b.t.Helper()
	m, err := b.Metrics(b.t.ctx)
	b.t.ok(err)
	return m
}

// Pieces of script.
const (
	// awaitGo waits until the check writes the file "go".
	awaitGo = "until [ -e go ]; do sleep 0.05; done; "

	// scatter starts four sleepers, which between them leave the shell's process
	// group, session, family and environment. It lists them in the file "pids".
	scatter = `sleeper='echo $$ >>scattered; exec sleep 600'
		: >scattered
		sh -c "$sleeper" &
		setsid sh -c "$sleeper" &
		(setsid sh -c "$sleeper" >/dev/null 2>&1 &)
		(env -i PATH="$PATH" setsid sh -c "trap '' TERM HUP; $sleeper" &)
		until [ $(wc -l <scattered) -eq 4 ]; do sleep 0.05; done
		mv scattered pids
	`
)

// exitOf returns how a command ended, without the duration.
func exitOf(res *core.Result) core.Exit {
	exit := res.Exit
	exit.Duration = 0
	return exit
}
