package review

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
	"github.com/tiffin-sandbox/tiffin/core"
)

// maxResults bounds a command's output, and all of its reports together.
const maxResults = 128 << 20

// pytestOptions make pytest, however it is started, run and name all its tests.
const pytestOptions = " --junitxml=" + reportsDir + "/pytest.xml -o junit_family=xunit1" +
	" --continue-on-collection-errors --maxfail=0 --tb=short"

// testVariables start the script of every test step.
const testVariables = `export TIFFIN_REPORTS=` + reportsDir +
	` PYTEST_ADDOPTS="${PYTEST_ADDOPTS:-}` + pytestOptions + "\"\n"

// A run is a step that has ended.
type run struct {
	step plan.Step
	Outcome
	// output is all that it printed, and tests are those of a test step.
	output string
	tests  []results.Test
}

func (r *run) failed() bool { return r.ExitCode != 0 }

// advice returns what to add to the description of a failure that is not the code's.
func (r *run) advice() string {
	switch {
	case r.TimedOut:
		return " (see --command-timeout)"
	case r.OutOfMemory:
		return " (see --memory)"
	case r.ExitCode == 127:
		return " (a program is missing: see --image and --setup)"
	}
	return ""
}

// String describes the outcome in a few words.
func (o Outcome) String() string {
	var parts []string
	for i, n := range []int{o.Passed, o.Failed, o.Skipped} {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, []string{"passed", "failed", "skipped"}[i]))
		}
	}
	switch {
	case o.TimedOut:
		parts = append(parts, "timed out")
	case o.OutOfMemory:
		parts = append(parts, "out of memory")
	case o.ExitCode != 0 && o.Failed == 0:
		parts = append(parts, fmt.Sprintf("exit code %d", o.ExitCode))
	case len(parts) == 0:
		return "ok"
	}
	return strings.Join(parts, ", ")
}

// inFork calls fn with a fresh fork of a side.
func inFork(ctx context.Context, s *side, fn func(*core.Sandbox) error) error {
	fork, err := s.sb.Fork(ctx, core.ForkOptions{Ephemeral: true})
	if err != nil {
		return err
	}
	defer fork.Kill(context.WithoutCancel(ctx))
	return fn(fork)
}

func (r *reviewer) runInFork(ctx context.Context, s *side, step plan.Step, remark string) (run *run, err error) {
	r.progress("%s: %s%s", s.name, step, remark)
	err = inFork(ctx, s, func(fork *core.Sandbox) error {
		run, err = r.run(ctx, fork, step, core.Command{Env: s.env[step.Project]})
		return err
	})
	return run, err
}

// run runs a step in sb. Of command, it takes the variables, the user and any shorter timeout.
func (r *reviewer) run(ctx context.Context, sb *core.Sandbox, step plan.Step, command core.Command) (*run, error) {
	script, dir := step.Script, path.Join(workdir, step.Dir)
	if step.Kind == plan.Test {
		script = testVariables + script
		// An earlier step may have run in the same fork.
		if err := errors.Join(sb.Files.RemoveAll(ctx, reportsDir), sb.Files.Mkdir(ctx, reportsDir)); err != nil {
			return nil, err
		}
	}
	if err := sb.Files.Mkdir(ctx, dir); err != nil { // one side may lack it
		return nil, err
	}
	var output capped
	command.Script, command.Dir = "set -e\n"+script, dir
	command.Timeout = min(cmp.Or(command.Timeout, r.CommandTimeout), r.CommandTimeout)
	command.CombineOutput, command.Stdout = true, &output
	res, err := sb.Commands.Run(ctx, command)
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", step, err)
	}
	run := &run{step: step, output: output.buf.String()}
	run.Outcome = Outcome{
		ExitCode: res.ExitCode, TimedOut: res.TimedOut, OutOfMemory: res.OutOfMemory, Duration: res.Duration,
	}
	if run.failed() {
		run.Output = excerpt(results.Readable(run.output))
	}
	if step.Kind == plan.Test {
		err = run.readTests(ctx, sb)
	}
	return run, err
}

func (r *run) readTests(ctx context.Context, sb *core.Sandbox) error {
	reports, err := readAll(ctx, sb, reportsDir, "**/*.{xml,json}")
	if err != nil {
		return err
	}
	r.tests = results.Parse(r.output, reports...)
	for i, t := range r.tests {
		r.tests[i].Suite = strings.TrimPrefix(t.Suite, workdir+"/")
		r.tests[i].Name = strings.TrimPrefix(t.Name, workdir+"/")
		if r.step.Runner == plan.CTest && t.Status == results.Failed {
			r.tests[i].Aborts = true // Each is a whole program, which may hold any number of tests.
		}
		switch t.Status {
		case results.Passed:
			r.Passed++
		case results.Failed:
			r.Failed++
		case results.Skipped:
			r.Skipped++
		}
	}
	return nil
}

// readAll reads the files in a folder of sb that match a pattern, up to maxResults in all.
func readAll(ctx context.Context, sb *core.Sandbox, dir, pattern string) ([][]byte, error) {
	found, err := sb.Files.Glob(ctx, pattern, core.GlobOptions{Dir: dir, Limit: 100_000})
	if err != nil {
		return nil, err
	}
	var contents [][]byte
	left := maxResults
	for _, file := range found.Files {
		data, err := readUpTo(ctx, sb, file.Path, left)
		if err != nil {
			return nil, err
		}
		contents, left = append(contents, data), left-len(data)
	}
	return contents, nil
}

// readUpTo reads a file of sb, and fails if it is over a limit.
func readUpTo(ctx context.Context, sb *core.Sandbox, name string, limit int) ([]byte, error) {
	file, err := sb.Files.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%w: %s is too large", core.ErrLimit, name)
	}
	return data, err
}

// capped keeps a command's output. Past maxResults it ends the command, since to
// drop any might hide a failure.
type capped struct{ buf bytes.Buffer }

func (c *capped) Write(p []byte) (int, error) {
	if c.buf.Len()+len(p) > maxResults {
		return 0, fmt.Errorf("%w: it printed more than %d MiB", core.ErrLimit, maxResults>>20)
	}
	return c.buf.Write(p)
}
