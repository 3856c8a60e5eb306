package review

import (
	"context"
	"regexp"
	"slices"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
)

// A comparison sets what ran on a side against what ran on the base.
type comparison struct {
	*reviewer
	after  *side
	deltas []source.Delta
	into   *Report
}

// compare adds a side's checks, failures and doubts to a report.
func (r *reviewer) compare(ctx context.Context, after *side, into *Report) error {
	into.Checks = checks(r.base, after)
	if after.sb == nil {
		into.Doubts = append(into.Doubts, after.setupFailure)
		return nil
	}
	deltas, err := r.base.tree.Deltas(ctx, after.tree)
	if err != nil {
		return err
	}
	c := comparison{r, after, deltas, into}
	for _, run := range after.runs {
		switch run.step.Kind {
		case plan.Build, plan.Lint:
			c.diagnostics(run)
		case plan.Test:
			if err := c.tests(ctx, run); err != nil {
				return err
			}
		}
	}
	if len(into.failures(BlameNew)) > 0 {
		return nil // which may be why the rest did not run
	}

	for _, before := range r.base.runs {
		step := before.step
		gone := !slices.ContainsFunc(after.tree.Names(), func(name string) bool { return plan.Within(step.Dir, name) })
		switch {
		case step.Kind == plan.Setup || gone || after.find(step) != nil:
		case before.Passed > 0:
			into.doubt("", "%s ran tests on the base, and is not found on the %s", step, after.name)
		default:
			into.note("%s ran on the base, and is not found on the %s", step, after.name)
		}
	}
	if len(into.Doubts) == 0 && !slices.ContainsFunc(into.Checks, Check.passedTests) {
		into.doubt("", "no test passed on the %s. For a runner that is not known, have --test print TAP, or write JUnit XML to $TIFFIN_REPORTS", after.name)
	}
	return nil
}

// checks pairs the runs of two sides.
func checks(base, after *side) []Check {
	var all []Check
	for _, s := range []*side{after, base} {
		for _, run := range s.runs {
			if s == base && after.find(run.step) != nil {
				continue
			}
			check := Check{Kind: string(run.step.Kind), Command: run.step.Title, Dir: run.step.Dir}
			if before := base.find(run.step); before != nil {
				check.Base = &before.Outcome
			}
			if s == after {
				check.Head = &run.Outcome
			}
			all = append(all, check)
		}
	}
	return all
}

var numbers = regexp.MustCompile(`\d+`)

// diagnostics judges a build or a linter. Where that failed on the base too, the
// change answers only for the complaints that it adds.
func (c comparison) diagnostics(run *run) {
	if !run.failed() {
		return
	}
	step, before := run.step, c.base.find(run.step)
	failedBefore := before != nil && before.failed()
	// Lines move, and so do those that a message mentions.
	key := func(file, message string) [2]string { return [2]string{file, numbers.ReplaceAllString(message, "")} }
	old := make(map[[2]string]int)
	if failedBefore {
		for _, d := range results.Diagnostics(before.output) {
			old[key(c.renamed(c.base.resolve(step.Dir, d.File)), d.Message)]++
		}
	}

	count := len(c.into.Failures)
	for _, d := range results.Diagnostics(run.output) {
		at := Location{c.after.resolve(step.Dir, d.File), d.Line}
		if k := key(at.File, d.Message); old[k] > 0 {
			old[k]--
		} else if at.File != "" {
			c.into.Failures = append(c.into.Failures, Failure{Blame: BlameNew, Kind: string(step.Kind), Name: d.Message, Location: at})
		}
	}
	whole := Failure{Blame: BlameNew, Kind: string(step.Kind), Name: step.String(), Output: run.Output}
	switch {
	case len(c.into.Failures) > count:
	case !failedBefore:
		c.into.Failures = append(c.into.Failures, whole)
	case step.Kind == plan.Build || run.advice() != "":
		c.into.doubt(run.Output, "%s fails on both sides: %s%s", step, run.Outcome, run.advice())
	default:
		whole.Blame = BlameOld
		c.into.Failures = append(c.into.Failures, whole)
	}
}

// renamed returns where a file of the base is now.
func (c comparison) renamed(name string) string {
	for _, d := range c.deltas {
		if d.Old == name && d.New != "" && name != "" {
			return d.New
		}
	}
	return name
}

// touched reports whether a file of the base is not as it was.
func (c comparison) touched(name string) bool {
	return slices.ContainsFunc(c.deltas, func(d source.Delta) bool { return d.Old == name })
}
