package review

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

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
	defer func() { into.Checks = checks(r.base, after) }()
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
			if err := c.diagnostics(ctx, run); err != nil {
				return err
			}
		case plan.Test:
			if err := c.tests(ctx, run); err != nil {
				return err
			}
		}
	}
	if into.decide() == Block {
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
	if len(into.Doubts) == 0 && !slices.ContainsFunc(checks(r.base, after), Check.passedTests) {
		into.doubt("", "no test passed on the %s. For a runner that is not known, "+
			"have --test print TAP, or write JUnit XML to $TIFFIN_REPORTS", after.name)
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
func (c comparison) diagnostics(ctx context.Context, run *run) error {
	if !run.failed() {
		return nil
	}
	step := run.step
	before, err := c.onBase(ctx, step)
	if err != nil {
		return err
	}
	failedBefore := before != nil && before.failed()
	added, allIgnored := c.addedComplaints(ctx, before, run)
	for _, f := range added {
		// A project does not live by a linter that the review chose and that its base fails.
		if failedBefore && step.Kind == plan.Lint && step.Project != (plan.Project{}) {
			f.Blame = BlameTolerated
		}
		c.into.Failures = append(c.into.Failures, f)
	}

	whole := Failure{Blame: BlameNew, Kind: string(step.Kind), Name: step.String(), Output: run.Output}
	switch {
	case len(added) > 0:
	case allIgnored && step.Kind == plan.Lint:
		c.into.note("%s complains only of files that are generated or ignored", step)
	case !failedBefore:
		c.into.Failures = append(c.into.Failures, whole)
	case step.Kind == plan.Build || run.advice() != "":
		c.into.doubt(run.Output, "%s fails on both sides: %s%s", step, run.Outcome, run.advice())
	default:
		whole.Blame = BlameOld
		c.into.Failures = append(c.into.Failures, whole)
	}
	return nil
}

// onBase returns the base's run of a step's counterpart, which it makes if need be, or nil if
// the base has no such step.
func (c comparison) onBase(ctx context.Context, step plan.Step) (*run, error) {
	i := slices.IndexFunc(c.base.plan, func(old plan.Step) bool { return old.Key() == step.Key() })
	if before := c.base.find(step); before != nil || i < 0 {
		return before, nil
	}
	before, err := c.runInFork(ctx, c.base, c.base.plan[i], "")
	if err != nil {
		return nil, err
	}
	c.base.runs = append(c.base.runs, before)
	return before, nil
}

// addedComplaints returns a run's complaints that the base's run, which may be nil, lacks. It also
// reports whether there are complaints, and all are of files that the configuration or git ignores.
func (c comparison) addedComplaints(ctx context.Context, before, after *run) (added []Failure, allIgnored bool) {
	step := after.step
	// Lines move, and so do those that a message mentions.
	key := func(file, message string) [2]string { return [2]string{file, numbers.ReplaceAllString(message, "")} }
	old := make(map[[2]string]int)
	if before != nil && before.failed() {
		for _, d := range results.Diagnostics(before.output) {
			old[key(c.renamed(c.base.resolve(step.Dir, d.File)), d.Message)]++
		}
	}

	complaints := results.Diagnostics(after.output)
	var untracked []string
	ignored := 0
	for _, d := range complaints {
		at := Location{c.after.resolve(step.Dir, d.File), d.Line}
		switch k := key(at.File, d.Message); {
		case at.File == "":
			untracked = append(untracked, inRepository(step.Dir, d.File))
		case step.Kind == plan.Lint && c.config.Ignores(at.File):
			ignored++
		case old[k] > 0:
			old[k]--
		default:
			added = append(added, Failure{Blame: BlameNew, Kind: string(step.Kind), Name: d.Message, Location: at})
		}
	}
	byGit, _ := c.after.tree.Ignored(ctx, untracked) // If that cannot be told, they count.
	for _, name := range untracked {
		if byGit[name] {
			ignored++
		}
	}
	return added, ignored > 0 && ignored == len(complaints)
}

// inRepository returns the path from the top of the repository of a file that a command in dir named.
func inRepository(dir, name string) string {
	if inside, ok := strings.CutPrefix(name, workdir+"/"); ok {
		return inside
	}
	return path.Join(dir, name)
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
