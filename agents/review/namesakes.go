package review

// This file tells apart tests that have one name, as those of several files may in TAP.

import (
	"slices"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
)

// alsoFailing returns those of a run's failures that a run of the base has too. Each
// failure of the base excuses only one. A nil run has none.
func (c comparison) alsoFailing(before, after *run) map[testID]bool {
	if before == nil {
		return nil
	}
	// Namesakes keep their order, unless some came or went.
	growth := make(map[testID]int)
	for _, t := range after.tests {
		growth[idOf(t).first()]++
	}
	for _, t := range before.tests {
		growth[idOf(t).first()]--
	}
	excuses := make(map[testID][]results.Test)
	for _, t := range before.failing() {
		name := idOf(t).first()
		excuses[name] = append(excuses[name], t)
	}

	also := make(map[testID]bool)
	for _, alike := range []bool{true, false} { // those that print the same are paired first
		for _, t := range after.failing() {
			name := idOf(t).first()
			i := slices.IndexFunc(excuses[name], func(old results.Test) bool {
				return (old.Output == t.Output || !alike) && (old.Nth == t.Nth || growth[name] != 0) &&
					!c.apart(after.step.Dir, old, t)
			})
			if i >= 0 && !also[idOf(t)] {
				also[idOf(t)], excuses[name] = true, slices.Delete(excuses[name], i, i+1)
			}
		}
	}
	return also
}

// apart reports whether their files show that a test of the base is not a later one
// of the same name, even one that was moved.
func (c comparison) apart(dir string, old, t results.Test) bool {
	from, to := c.base.resolve(dir, old.File), c.after.resolve(dir, t.File)
	if from == "" || to == "" || c.renamed(from) == to {
		return false
	}
	return !c.touched(from) || c.after.definedIn(c.renamed(from), old).Line > 0 || c.base.definedIn(to, t).Line > 0
}

// definedIn returns where a file defines a test. The line is zero if it does not.
func (s *side) definedIn(file string, t results.Test) Location {
	if t.File = file; !s.tree.Has(file) {
		return Location{}
	}
	return s.definition(".", t)
}
