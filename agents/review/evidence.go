package review

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/mutate"
	"github.com/tiffin-sandbox/tiffin/core"
)

// gatherEvidence adds to the report what shows how well the tests check the change.
func (r *reviewer) gatherEvidence(ctx context.Context) error {
	ranTests := slices.ContainsFunc(r.head.runs, func(run *run) bool { return run.Passed+run.Failed > 0 })
	if !ranTests {
		return nil
	}
	r.report.Coverage = r.coverage()
	if c := r.report.Coverage; c != nil && c.Unmeasured > 0 && r.report.blocksOn(OnUncovered) {
		r.report.doubt("", "lines that no test runs are to block, and %s could not be measured",
			count(c.Unmeasured, "changed line"))
	}
	if r.report.decide() != Pass {
		return nil // The author has enough to do, and the tests may prove nothing.
	}
	if err := r.tryOldTests(ctx); err != nil {
		return err
	}
	return r.withinBudget(ctx, "the mutations", r.tryMutations)
}

// withinBudget calls fn with a context that ends after MutationTime, which is no error.
func (r *reviewer) withinBudget(ctx context.Context, what string, fn func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, r.MutationTime)
	defer cancel()
	err := fn(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		r.report.note("%s stopped after %s: see --mutation-time", what, r.MutationTime)
		return nil
	}
	return err
}

// A mutant is a changed line with a fault.
type mutant struct {
	line codeLine
	text string
}

// mutants returns the mutants of the changed lines that tests may have run. Each hunk has its
// first before any has its second, and likewise each line of a hunk.
func (r *reviewer) mutants() []mutant {
	var byHunk [][]mutant
	for _, h := range r.hunks {
		var byLine [][]mutant
		for _, line := range h.code {
			if ran, known := r.profile.Line(line.File, line.Line); known && !ran || len(line.text) != len(line.masked) {
				continue
			}
			var ofLine []mutant
			for _, text := range mutate.Line(line.text, line.masked) {
				ofLine = append(ofLine, mutant{line, text})
			}
			byLine = append(byLine, ofLine)
		}
		byHunk = append(byHunk, interleave(byLine))
	}
	return interleave(byHunk)
}

// interleave returns the first item of each list, then the second of each, and so on.
func interleave[T any](lists [][]T) []T {
	var all []T
	for i := 0; len(lists) > 0; i++ {
		lists = slices.DeleteFunc(lists, func(list []T) bool { return len(list) <= i })
		for _, list := range lists {
			all = append(all, list[i])
		}
	}
	return all
}

// tryMutations runs the head's tests on a few mutants, each in a fork.
func (r *reviewer) tryMutations(ctx context.Context) error {
	noted := make(map[string]bool)
	for _, m := range r.mutants() {
		if len(r.report.Mutations) >= r.Mutations {
			break
		}
		if name := m.line.File; r.profile.RanAsCopy(name) {
			if !noted[name] {
				r.report.note("the tests run a copy of %s, which no mutation would reach: "+
					"install the project with `pip install -e`", name)
			}
			noted[name] = true
			continue
		}
		r.progress("head: mutating %s", m.line.Location)
		lines := slices.Collect(strings.Lines(r.head.tree.Read(m.line.File)))
		lines[m.line.Line-1] = m.text
		broken, built, err := r.breaksTests(ctx, variant{m.line.File: strings.Join(lines, "")})
		if errors.Is(err, core.ErrLost) || errors.Is(err, core.ErrStopped) {
			continue // A mutant can bring its sandbox down, and then shows nothing.
		}
		if err != nil {
			return err
		}
		if built {
			r.report.Mutations = append(r.report.Mutations, Mutation{
				Location: m.line.Location,
				Before:   strings.TrimSpace(m.line.text),
				After:    strings.TrimSpace(m.text),
				Caught:   broken != nil,
			})
		}
	}
	return nil
}
