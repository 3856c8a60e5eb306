package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
)

// A testID names a test within one step. The zero value is the command as a whole.
type testID struct {
	suite, name string
	nth         int
}

func idOf(t results.Test) testID { return testID{t.Suite, t.Name, t.Nth} }

// first returns the id of the first test with this one's name.
func (id testID) first() testID { return testID{suite: id.suite, name: id.name} }

// statuses returns how each test of a run ended. A nil run has none.
func (r *run) statuses() map[testID]results.Status {
	all := make(map[testID]results.Status)
	if r != nil {
		for _, t := range append(slices.Clip(r.tests), r.failing()...) {
			all[idOf(t)] = t.Status
		}
	}
	return all
}

// failing returns the tests that failed, and the command if they do not explain its end.
func (r *run) failing() []results.Test {
	failing := slices.DeleteFunc(slices.Clone(r.tests), func(t results.Test) bool { return t.Status != results.Failed })
	if r.failed() && (len(failing) == 0 || r.TimedOut || r.ExitCode > 128) {
		failing = append(failing, results.Test{Status: results.Failed, Output: r.Output, Aborts: true})
	}
	return failing
}

// tests judges the run of a test command.
func (c comparison) tests(ctx context.Context, run *run) error {
	step, before := run.step, c.base.find(run.step)
	was, moved := before.statuses(), c.movedFailures()
	failing, old := run.failing(), c.alsoFailing(before, run)
	blames := make(map[testID]Blame)
	for _, t := range failing {
		switch _, existed := was[idOf(t).first()]; {
		case old[idOf(t)]:
			blames[idOf(t)] = BlameOld
		case !existed && moved[t.Name] > 0:
			blames[idOf(t)] = BlameOld
			moved[t.Name]--
		case !existed && before != nil && before.TimedOut: // the base never got to it
			c.into.doubt(excerpt(t.Output), "%s fails, and the base timed out before it ran", t)
		default:
			blames[idOf(t)] = BlameNew
		}
	}
	if err := c.findFlaky(ctx, run, blames); err != nil {
		return err
	}

	anyNew := false
	for _, t := range failing {
		f := Failure{blames[idOf(t)], string(plan.Test), t.String(), c.after.locate(step.Dir, t), excerpt(t.Output)}
		if f.Name == "" {
			f.Name = fmt.Sprintf("%s: %s%s", step, run.Outcome, run.advice())
		}
		if anyNew = anyNew || f.Blame == BlameNew; f.Blame != "" {
			c.into.Failures = append(c.into.Failures, f)
		}
	}
	switch {
	case anyNew:
	case run.TimedOut || run.OutOfMemory:
		c.into.doubt(run.Output, "%s did not finish: %s%s", step, run.Outcome, run.advice())
	case run.Passed == 0 && (run.failed() || before != nil && before.Passed > 0):
		c.into.doubt(excerpt(results.Readable(run.output)),
			"%s passed no test on the %s: %s%s", step, c.after.name, run.Outcome, run.advice())
	default:
		c.aborted(run, blames)
		if before != nil {
			c.missing(before, run)
		}
	}
	return nil
}

// aborted doubts a run in which an old failure kept tests from running, since those may be the
// ones that the change breaks.
func (c comparison) aborted(run *run, blames map[testID]Blame) {
	isDoubted := false
	for _, t := range run.failing() {
		if t.Aborts && blames[idOf(t)] == BlameOld {
			c.into.doubt(excerpt(t.Output), "%s fails on both sides, and may keep tests from running",
				cmp.Or(t.String(), run.step.String()))
			isDoubted = true
		}
	}
	// An old or flaky failure explains the exit code, which would otherwise show a crash or an early stop.
	if !isDoubted && run.Failed > 0 && run.failed() && results.Unfinished(run.output) {
		c.into.doubt(run.Output, "%s stopped before it had run all its tests: %s", run.step, run.Outcome)
	}
}

// movedFailures counts, by name, the tests that failed on the base and are not where
// they were: their file, class or package may have been renamed.
func (c comparison) movedFailures() map[string]int {
	moved := make(map[string]int)
	for _, before := range c.base.runs {
		now := c.after.find(before.step).statuses()
		for _, t := range before.tests {
			if _, stayed := now[idOf(t).first()]; t.Status == results.Failed && t.Name != "" && !stayed {
				moved[t.Name]++
			}
		}
	}
	return moved
}

// findFlaky runs a step's new failures again for as long as there are any, and clears those that
// then pass, or that fail on the base after all.
func (c comparison) findFlaky(ctx context.Context, first *run, blames map[testID]Blame) error {
	sides := slices.Repeat([]*side{c.after}, c.Reruns)
	if c.Reruns > 0 && c.base.find(first.step) != nil {
		sides = append(sides, c.base)
	}
	for _, s := range sides {
		suspects := slices.DeleteFunc(first.failing(), func(t results.Test) bool { return blames[idOf(t)] != BlameNew })
		if len(suspects) == 0 {
			break
		}
		cleared, err := c.rerun(ctx, s, first, suspects)
		if err != nil {
			return err
		}
		for _, t := range cleared {
			blames[idOf(t)] = BlameFlaky
		}
	}
	return nil
}

// rerun runs some of a run's failures on a side, and returns those that this clears. It runs
// them alone if it can. But a test may fail only among the others, or only without them, so it
// takes a run of the whole step to clear one.
func (c comparison) rerun(ctx context.Context, s *side, first *run, suspects []results.Test) ([]results.Test, error) {
	whole := s.find(first.step).step
	if narrow, ok := whole.Only(suspects); ok {
		alone, err := c.runInFork(ctx, s, narrow, ", only what failed")
		if err != nil {
			return nil, err
		}
		// A failure stands if it happens again, and on the base if it does not happen there.
		statuses := alone.statuses()
		isInDoubt := func(t results.Test) bool { return (statuses[idOf(t)] == results.Failed) == (s == c.base) }
		if !slices.ContainsFunc(suspects, isInDoubt) {
			return nil, nil
		}
	}
	again, err := c.runInFork(ctx, s, whole, ", again")
	if err != nil {
		return nil, err
	}
	cleared := again.passing(first)
	if s == c.base {
		cleared = c.alsoFailing(again, first)
	}
	return slices.DeleteFunc(slices.Clone(suspects), func(t results.Test) bool { return !cleared[idOf(t)] }), nil
}

// passing returns those of an earlier run's failures that pass in this one.
func (r *run) passing(earlier *run) map[testID]bool {
	statuses, passing := r.statuses(), make(map[testID]bool)
	clean := r.Passed > 0 && len(r.failing()) == 0
	for _, t := range earlier.failing() {
		// A subtest, a suite or a command that does not fail may have no result of its own.
		status, ran := statuses[idOf(t)]
		if !ran {
			status, ran = statuses[idOf(t).first()]
		}
		passing[idOf(t)] = ran && status == results.Passed || !ran && clean
	}
	return passing
}

// missing looks for tests that passed on the base, and did not run. Those whose file
// the change touches go among the TestEdits; for the others, something else stopped them.
func (c comparison) missing(before, after *run) {
	now := after.statuses()
	functions := make(map[testID]bool) // a test's parameters may differ from run to run
	anywhere := make(map[string]bool)
	for _, t := range after.tests {
		functions[testID{suite: t.Suite, name: t.Func}], anywhere[t.Func] = true, true
	}
	var stopped, unplaced []string
	for _, t := range before.tests {
		status, ran := now[idOf(t)]
		stillRuns := ran && status != results.Skipped || !ran && functions[testID{suite: t.Suite, name: t.Func}]
		if t.Status != results.Passed || stillRuns {
			continue
		}
		if ran {
			c.skipped(t, c.after.locate(after.step.Dir, t))
		}
		switch at := c.base.definition(before.step.Dir, t); {
		case at.Line > 0 && !c.touched(at.File):
			stopped = append(stopped, t.String())
		case ran: // The change may have skipped it on purpose.
		case anywhere[t.Func]: // it moved
		case at.Line == 0:
			unplaced = append(unplaced, t.String())
		default:
			if at := c.after.definedIn(c.renamed(at.File), t); at.Line > 0 { // where the runner no longer finds it
				c.skipped(t, at)
			}
		}
	}
	if len(unplaced) > 0 && len(after.tests) < len(before.tests) { // or else names merely vary
		c.into.Notes = append(c.into.Notes, Note{
			fmt.Sprintf("%s passed on the base and did not run on the %s", count(len(unplaced), "test"), c.after.name),
			excerpt(strings.Join(unplaced, "\n")),
		})
	}
	if len(stopped) > 0 {
		c.into.doubt(excerpt(strings.Join(stopped, "\n")),
			"%s passed on the base and did not run on the %s, with no change to their files",
			count(len(stopped), "test"), c.after.name)
	}
}

// skipped names a test that is still defined and no longer runs, which says more than
// that it was edited.
func (c comparison) skipped(t results.Test, at Location) {
	c.into.TestEdits = append(slices.DeleteFunc(c.into.TestEdits, func(e TestEdit) bool {
		return e.Name == t.Func && e.File == at.File && e.Action == "edited"
	}), TestEdit{"skipped", t.Name, at})
}
