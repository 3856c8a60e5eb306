package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/coverage"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/syntax"
	"github.com/tiffin-sandbox/tiffin/core"
)

// A meter measures which changed lines commands run. Its fields do not change, so any
// goroutine may use it.
type meter struct {
	// sources are the changed files that have code, and goFiles is as in [coverage.Profile].
	sources, goFiles map[string]string
	// pythonLines is the list that [coverage.PythonProbes] reads.
	pythonLines []byte
	// vitestProviders holds the projects that have what Vitest needs to measure.
	vitestProviders map[plan.Project]bool
}

func (r *reviewer) newMeter() *meter {
	m := &meter{sources: map[string]string{}, goFiles: map[string]string{}, vitestProviders: map[plan.Project]bool{}}
	for _, line := range r.changedCode() {
		name := line.File
		if path.Ext(name) == ".py" && !strings.ContainsAny(name, "\r\n") {
			m.pythonLines = fmt.Appendf(m.pythonLines, "%d %s\n", line.Line, path.Join(workdir, name))
		}
		if _, seen := m.sources[name]; seen {
			continue
		}
		m.sources[name] = r.head.tree.Read(name)
		if path.Ext(name) != ".go" {
			continue
		}
		if importPath := r.goImportPath(path.Dir(name)); importPath != "" {
			m.goFiles[path.Join(importPath, path.Base(name))] = name
		}
	}
	for _, step := range r.head.plan.Of(plan.Test) {
		manifest := r.head.tree.Read(path.Join(step.Project.Dir, "package.json"))
		m.vitestProviders[step.Project] = strings.Contains(manifest, `"@vitest/coverage-`)
	}
	return m
}

func (m *meter) newProfile() *coverage.Profile {
	return &coverage.Profile{Root: workdir, Sources: m.sources, GoFiles: m.goFiles}
}

// instrument returns a step that does what another does in sb, and leaves data on the lines
// that it ran. It sets variables where it can, so that it works on any command.
func (m *meter) instrument(ctx context.Context, sb *core.Sandbox, step plan.Step) (plan.Step, error) {
	script := "export TIFFIN_COVERAGE=" + coverageDir + "\n"
	if err := sb.Files.Mkdir(ctx, coverageDir); err != nil {
		return step, err
	}

	packages := make(map[string]bool)
	for file := range m.goFiles {
		packages[path.Dir(file)] = true
	}
	if len(packages) > 0 {
		list := strings.Join(slices.Sorted(maps.Keys(packages)), ",")
		flags := " -coverprofile=" + coverageDir + "/go.cover -coverpkg=" + list
		script += `export GOCOVERDIR=` + coverageDir + ` GOFLAGS="${GOFLAGS:-}"` + plan.Quote(flags) + "\n"
	}

	if len(m.pythonLines) > 0 {
		err := sb.Files.WriteAll(ctx,
			core.File{Path: coverageDir + "/python.list", Data: m.pythonLines},
			core.File{Path: coverageDir + "/tiffin_probes.py", Data: []byte(coverage.PythonProbes)},
		)
		if err != nil {
			return step, err
		}
		script += pythonProbesScript
	}

	switch {
	case !slices.ContainsFunc(slices.Collect(maps.Keys(m.sources)), syntax.IsScript):
	case strings.Contains(step.Script, "--no-coverage"): // The runner would refuse the contradiction.
	case step.Runner == plan.Jest:
		step = step.With("--coverage", "--coverageReporters=json", "--coverageThreshold={}",
			"--coverageDirectory="+coverageDir)
	case step.Runner == plan.Vitest && m.vitestProviders[step.Project]:
		step = step.With("--coverage.reporter=json", "--coverage.reportOnFailure",
			"--coverage.reportsDirectory="+coverageDir+"/vitest")
		if !strings.Contains(step.Script, "--coverage ") {
			step = step.With("--coverage.enabled")
		}
	default:
		script += "export NODE_V8_COVERAGE=" + coverageDir + "\n"
	}
	step.Script = script + step.Script
	return step, nil
}

// pythonProbesScript has the project's virtual environment load the probes as it starts, unless
// a test has cleared the variables.
const pythonProbesScript = `for site in "${VIRTUAL_ENV:-/none}"/lib/python*/site-packages; do
	if [ -w "$site" ]; then
		cp "$TIFFIN_COVERAGE/tiffin_probes.py" "$site"
		echo 'import os; "TIFFIN_COVERAGE" in os.environ and __import__("tiffin_probes")' >"$site/tiffin_probes.pth"
	fi
done
`

// collect adds to a profile the data that an instrumented step left in sb.
func (m *meter) collect(ctx context.Context, sb *core.Sandbox, step plan.Step, into *coverage.Profile) error {
	// The last two are where nyc and c8 put their data, whatever they are told.
	dir := path.Join(workdir, step.Dir)
	var all [][]byte
	for _, folder := range []string{coverageDir, dir + "/.nyc_output", dir + "/coverage/tmp"} {
		files, err := readAll(ctx, sb, folder, "**/*.{cover,lcov,json}")
		switch {
		case errors.Is(err, core.ErrLimit):
			// A part of the data, or that of other steps alone, would make lines seem unrun.
			for name := range m.sources {
				into.MarkPartial(name)
			}
			return nil
		case err != nil && !errors.Is(err, core.ErrNotFound) && !errors.Is(err, core.ErrNotDir):
			return err
		}
		all = append(all, files...)
	}
	for _, data := range all {
		into.Add(ctx, step.Dir, data)
	}
	return ctx.Err()
}

// runMeasured runs a step in sb, and adds the changed lines that it ran to a profile.
func (r *reviewer) runMeasured(
	ctx context.Context, sb *core.Sandbox, step plan.Step, env map[string]string, into *coverage.Profile,
) (*run, error) {
	if len(r.meter.sources) == 0 {
		return r.run(ctx, sb, step, core.Command{Env: env})
	}
	instrumented, err := r.meter.instrument(ctx, sb, step)
	if err != nil {
		return nil, err
	}
	run, err := r.run(ctx, sb, instrumented, core.Command{Env: env})
	if err != nil {
		return nil, err
	}
	run.step = step
	if run.wasCutShort() {
		for name := range r.meter.sources {
			if path.Ext(name) != ".py" { // Python's probes write as they go, and the others as a program ends.
				into.MarkPartial(name)
			}
		}
	}
	return run, r.meter.collect(ctx, sb, step, into)
}

// wasCutShort reports whether a program of a run may have ended before it wrote its coverage
// data, as a Go test that panics does.
func (r *run) wasCutShort() bool {
	if !r.failed() {
		return false
	}
	tests := r.tests
	if r.step.Kind != plan.Test { // A reproducer's tests have not been read.
		tests = results.Parse(r.output)
	}
	wasKilled := r.TimedOut || r.ExitCode > 128
	return wasKilled || slices.ContainsFunc(tests, func(t results.Test) bool { return t.Aborts }) ||
		goCrash.MatchString(r.output)
}

// goCrash matches the start of what a Go program prints as it crashes. Without -v or -json,
// `go test` does not print that as part of a test's output.
var goCrash = regexp.MustCompile(`(?m)^(panic|fatal error): `)

// testWithCoverage runs the head's tests, and fills r.profile.
func (r *reviewer) testWithCoverage(ctx context.Context) error {
	for _, step := range r.head.plan.Of(plan.Test) {
		r.progress("head: %s", step)
		err := inFork(ctx, r.head, func(fork *core.Sandbox) error {
			run, err := r.runMeasured(ctx, fork, step, r.head.env[step.Project], r.profile)
			if err == nil {
				r.head.runs = append(r.head.runs, run)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ruleOutCoverage repeats, unmeasured, each of the head's test runs in which measuring may be what
// failed. A single test's failure needs no such run if it is to be run again anyway.
func (r *reviewer) ruleOutCoverage(ctx context.Context) error {
	for i, measured := range r.head.runs {
		if measured.step.Kind != plan.Test || len(r.meter.sources) == 0 {
			continue
		}
		was := r.base.find(measured.step).statuses()
		isSuspect := func(t results.Test) bool { return was[idOf(t)] != results.Failed && (t.Aborts || r.Reruns == 0) }
		if !slices.ContainsFunc(measured.failing(), isSuspect) {
			continue
		}
		plain, err := r.runInFork(ctx, r.head, measured.step, ", without measuring")
		if err != nil {
			return err
		}
		r.head.runs[i] = plain
		if plain.Passed > measured.Passed { // The data lacks what those tests ran.
			r.profile = r.meter.newProfile()
		}
	}
	return nil
}

// coverage sums up which changed lines the head's tests ran. It returns nil if no code changed.
func (r *reviewer) coverage() *Coverage {
	lines := r.changedCode()
	if len(lines) == 0 {
		return nil
	}
	c := &Coverage{}
	follows := false // This says that the line of code before did not run either.
	for _, h := range r.hunks {
		for i, line := range h.code {
			ran, known := r.profile.Line(line.File, line.Line)
			switch {
			case ran:
				c.Ran++
			case known && follows && i > 0:
				c.NotRun++
				c.Gaps[len(c.Gaps)-1].EndLine = line.Line
			case known:
				c.NotRun++
				c.Gaps = append(c.Gaps, Span{line.Location, line.Line})
			case !r.profile.Measured(line.File): // Otherwise the line only declares something.
				c.Unmeasured++
			}
			follows = known && !ran
		}
	}
	return c
}
