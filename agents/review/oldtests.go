package review

import (
	"context"
	"slices"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/testsrc"
	"github.com/tiffin-sandbox/tiffin/core"
)

// tryOldTests runs the base's version of the tests that the change deletes or edits against the
// head's code. One that fails there shows behaviour that the change alters.
func (r *reviewer) tryOldTests(ctx context.Context) error {
	if len(r.report.TestEdits) == 0 || len(r.hunks) == 0 {
		return nil
	}
	for _, before := range r.base.runsOf(plan.Test) {
		isOwn := func(e TestEdit) bool { return plan.Within(before.step.Dir, e.File) }
		if before.Passed == 0 || !slices.ContainsFunc(r.report.TestEdits, isOwn) {
			continue
		}
		r.progress("head: %s, with the base's tests", before.step)
		failing, err := r.failingOldTests(ctx, before, r.editedTests(before), nil)
		if err != nil {
			return err
		}
		causes, err := r.causesOf(ctx, before, failing)
		if err != nil {
			return err
		}
		for _, t := range failing {
			r.report.OldTests = append(r.report.OldTests, OldTest{
				Name: t.String(), Location: r.base.locate(before.step.Dir, t),
				Output: excerpt(t.Output), Causes: causes,
			})
		}
	}
	return nil
}

// editedTests returns those of a base run's tests that the change alters. It returns nil if
// that could be any of them, as when a helper or a file of data is edited.
func (r *reviewer) editedTests(before *run) []results.Test {
	var edited []results.Test
	for _, edit := range r.report.TestEdits {
		count := len(edited)
		for _, t := range before.tests {
			if t.Func == edit.Name {
				edited = append(edited, t)
			}
		}
		if edit.Name == "" || len(edited) == count {
			return nil
		}
	}
	return edited
}

// withOldTests returns a variant of the head that also has all the base's tests and none of its own.
func (r *reviewer) withOldTests(v variant) variant {
	files := variant(merged(v))
	for _, d := range r.deltas {
		if testsrc.IsTestFile(d.New) {
			files[d.New] = ""
		}
	}
	for _, d := range r.deltas {
		if testsrc.IsTestFile(d.Old) {
			files[d.Old] = r.base.tree.Read(d.Old)
			continue
		}
		if _, tests := testsrc.Split(d.Old, r.base.tree.Read(d.Old)); tests != "" && d.New != "" {
			text, isVaried := files[d.New]
			if !isVaried {
				text = r.head.tree.Read(d.New)
			}
			code, _ := testsrc.Split(d.New, text)
			files[d.New] = code + tests
		}
	}
	return files
}

// failingOldTests runs some tests of a base run, or all if there are none, on a variant of the
// head. It returns those that fail there, and that failed on neither side before.
func (r *reviewer) failingOldTests(
	ctx context.Context, before *run, tests []results.Test, v variant,
) ([]results.Test, error) {
	step, _ := before.step.Only(tests)
	var failing []results.Test
	failedBuild, err := r.inVariant(ctx, r.withOldTests(v), func(fork *core.Sandbox) error {
		after, err := r.run(ctx, fork, step, core.Command{Env: r.head.env[step.Project]})
		if err == nil {
			failing = after.failing()
		}
		return err
	})
	if failedBuild != nil {
		failing = []results.Test{{Name: "the build of the base's tests", Output: failedBuild.Output, Aborts: true}}
	}

	onBase, onHead := before.statuses(), r.head.find(step).statuses()
	failing = slices.DeleteFunc(failing, func(t results.Test) bool {
		return onBase[idOf(t)] == results.Failed || onHead[idOf(t)] == results.Failed
	})
	for i, t := range failing {
		if t.String() == "" {
			failing[i].Name = step.String()
		}
	}
	return failing, err
}

// causesOf returns the changed lines whose undoing lets some of the base's tests pass again.
func (r *reviewer) causesOf(ctx context.Context, before *run, failing []results.Test) ([]Span, error) {
	if len(failing) == 0 {
		return nil, nil
	}
	var causes []hunk
	err := r.withinBudget(ctx, "the search for what breaks the base's tests", func(ctx context.Context) (err error) {
		causes, err = r.isolate(r.hunks, func(v variant) (bool, error) {
			r.progress("head: %s, with the base's tests and a part of the change undone", before.step)
			still, err := r.failingOldTests(ctx, before, failing, v)
			return len(still) == 0, err
		})
		return err
	})
	return spansOf(causes), err
}
