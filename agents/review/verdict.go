package review

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Trigger is something in a [Report] that can block a change.
type Trigger string

// The triggers. The first four are the default.
const (
	OnTest           Trigger = "test"  // a test newly fails
	OnBuild          Trigger = "build" // the build newly fails
	OnLint           Trigger = "lint"  // a linter or a type checker has a new complaint
	OnFault                  = Trigger(Fault)
	OnBehaviorChange         = Trigger(BehaviorChange)
	OnConcern                = Trigger(Concern)
	OnUncovered      Trigger = "uncovered" // no test runs a changed line
	OnOldTest        Trigger = "old-test"  // the changed code fails a test that the change deletes or edits
	OnMutation       Trigger = "mutation"  // no test notices a mutation
)

func (r *Report) blocksOn(trigger Trigger) bool {
	if r.BlockOn == nil {
		return slices.Contains([]Trigger{OnTest, OnBuild, OnLint, OnFault}, trigger)
	}
	return slices.Contains(r.BlockOn, trigger)
}

func (r *Report) failures(blame Blame) []Failure {
	return slices.DeleteFunc(slices.Clone(r.Failures), func(f Failure) bool { return f.Blame != blame })
}

func (f Failure) trigger() Trigger { return cmp.Or(Trigger(f.Kind), OnTest) }

// kind is Kind, also for a finding of a report that has only Confirmed.
func (f Finding) kind() FindingKind {
	if f.Confirmed {
		return Fault
	}
	return cmp.Or(f.Kind, Advice)
}

func (r *Report) findings(kind FindingKind) []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.kind() != kind })
}

func (r *Report) gaps() []Span { return cmp.Or(r.Coverage, &Coverage{}).Gaps }

func (r *Report) missedMutations() []Mutation {
	return slices.DeleteFunc(slices.Clone(r.Mutations), func(m Mutation) bool { return m.Caught })
}

// reasonsToBlock counts, in words, each thing that blocks the change.
func (r *Report) reasonsToBlock() []string {
	var reasons []string
	failures := slices.DeleteFunc(r.failures(BlameNew), func(f Failure) bool { return !r.blocksOn(f.trigger()) })
	if len(failures) > 0 {
		reasons = append(reasons, count(len(failures), "new failure"))
	}
	for _, c := range []struct {
		trigger Trigger
		n       int
		noun    string
	}{
		{OnFault, len(r.findings(Fault)), "confirmed finding"},
		{OnBehaviorChange, len(r.findings(BehaviorChange)), "behaviour change"},
		{OnConcern, len(r.findings(Concern)), "reproduced concern"},
		{OnUncovered, cmp.Or(r.Coverage, &Coverage{}).NotRun, "untested line"},
		{OnOldTest, len(r.OldTests), "failing old test"},
		{OnMutation, len(r.missedMutations()), "missed mutation"},
	} {
		if c.n > 0 && r.blocksOn(c.trigger) {
			reasons = append(reasons, count(c.n, c.noun))
		}
	}
	return reasons
}

func (r *Report) decide() Verdict {
	switch {
	case len(r.reasonsToBlock()) > 0:
		return Block
	case len(r.Doubts) > 0 || !slices.ContainsFunc(r.Checks, Check.passedTests):
		return Inconclusive
	}
	return Pass
}

func (c Check) passedTests() bool { return c.Head != nil && c.Head.Passed > 0 }

// Summary says in a few sentences why the verdict is what it is, and what it rests on. It may
// quote the repository, so it is not safe to show as it is.
func (r *Report) Summary() string {
	sentences := []string{r.grounds()}
	if r.Coverage != nil {
		sentences = append(sentences, r.Coverage.sentences()...)
	}
	if n := len(r.OldTests); n > 0 {
		sentences = append(sentences, "The changed code fails "+count(n, "deleted or edited test"))
	}
	if n := len(r.Mutations); n > 0 {
		caught := n - len(r.missedMutations())
		sentences = append(sentences, fmt.Sprintf("The tests caught %d of %s", caught, count(n, "mutation")))
	}
	if r.SpentBudget != "" {
		sentences = append(sentences, "The model did not finish: it stopped at its budget of "+r.SpentBudget)
	}
	return strings.Join(sentences, ". ") + "."
}

// grounds is the first sentence of the summary.
func (r *Report) grounds() string {
	switch {
	case r.Verdict == Block:
		return strings.Join(r.reasonsToBlock(), " and ")
	case r.Verdict != Pass && len(r.Doubts) > 0:
		return clip(r.Doubts[0].Text, 200)
	case r.Verdict != Pass:
		return "the review could not tell whether the change is sound"
	}
	passed := 0
	for _, c := range r.Checks {
		passed += cmp.Or(c.Head, &Outcome{}).Passed
	}
	if n := len(r.failures(BlameNew)) + len(r.findings(Fault)); n > 0 {
		return count(passed, "test") + " passed, and the configuration allows " + count(n, "new problem")
	}
	return count(passed, "test") + " passed, and nothing newly fails"
}

func (c Coverage) sentences() []string {
	var sentences []string
	switch measured := count(c.Ran+c.NotRun, "changed line"); {
	case c.Ran > 0:
		sentences = append(sentences, fmt.Sprintf("The tests ran %d of %s", c.Ran, measured))
	case c.NotRun > 0:
		sentences = append(sentences, "The tests never ran the "+measured)
	}
	if c.Unmeasured > 0 {
		sentences = append(sentences, "It is not known whether a test ran "+count(c.Unmeasured, "changed line"))
	}
	return sentences
}
