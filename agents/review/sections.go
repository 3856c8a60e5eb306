package review

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A section is a list in a report for people. All but its title is untrusted text.
type section struct {
	title string
	items []item
}

type item struct {
	at           Location
	name, remark string
	// detail is a block of text in some language.
	detail, language string
}

// sections returns the report's lists that are not empty, the gravest first.
func (r *Report) sections() []section {
	missed := r.missedMutations()
	all := []section{
		list("New failures", grouped(r.failures(BlameNew)), failureGroup.item),
		list("Confirmed findings", r.findings(Fault), Finding.item),
		list("Could not tell", r.Doubts, Note.item),
		list("Changes of behaviour", r.findings(BehaviorChange), Finding.item),
		list("Reproduced concerns", r.findings(Concern), Finding.item),
		list("Tests of the base that the changed code fails", groupedByCause(r.OldTests), oldTestGroup.item),
		list("Changed lines that no test ran", r.gaps(), func(s Span) item { return item{name: s.String()} }),
		list("Faults in the changed lines that the tests would miss", missed, Mutation.item),
		list("Tests that the change deletes, edits or skips", r.TestEdits, TestEdit.item),
		list("Flaky", grouped(r.failures(BlameFlaky)), failureGroup.item),
		list("Already failing on the base", grouped(r.failures(BlameOld)), failureGroup.item),
		list("New lint, where the base fails the linter too", grouped(r.failures(BlameTolerated)), failureGroup.item),
		list("Advice", r.findings(Advice), Finding.item),
		list("Dismissed", r.findings(Dismissed), Finding.item),
	}
	if r.Remarks != "" {
		all = append(all, section{"The model's remarks, which nothing has checked", []item{{detail: r.Remarks}}})
	}
	if fix := r.Fix; fix != nil {
		title, patch := "Patch that does not pass", item{detail: fix.Patch, language: "diff"}
		if fix.Verified {
			title = "Patch that passes the checks and reproducers"
		} else if fix.Patch == "" {
			title, patch = "No patch", item{remark: cmp.Or(fix.Refused, "the model changed no file")}
		}
		all = append(all, section{title, []item{patch}})
		all = append(all, list("Warning: the patch alters existing tests", fix.TestEdits, TestEdit.item))
		if fix.Patch != "" {
			all = append(all, list("Still wrong with the patch", fix.Remaining, Note.item))
		}
	}
	notes := slices.Clone(r.Notes)
	if u := r.Usage; u != nil {
		steps, tokens := count(u.Steps, "step"), count(u.InputTokens+u.OutputTokens, "token")
		notes = append(notes, Note{Text: "the model took " + steps + " and " + tokens})
	}
	all = append(all, list("Notes", notes, Note.item))
	return slices.DeleteFunc(all, func(s section) bool { return len(s.items) == 0 })
}

func list[T any](title string, values []T, show func(T) item) section {
	s := section{title: title}
	for _, value := range values[:min(len(values), maxListed)] {
		s.items = append(s.items, show(value))
	}
	if left := len(values) - maxListed; left > 0 {
		s.items = append(s.items, item{remark: fmt.Sprintf("and %d more, which the JSON report lists", left)})
	}
	return s
}

// A failureGroup is failures that seem to have one cause.
type failureGroup []Failure

// errorLine matches the line of a test's output that says what went wrong.
var errorLine = regexp.MustCompile(`(?m)^\W*(?:E +)?((?:[\w.]*(?:Error|Exception)|panic)\b.*)$`)

// grouped puts together the complaints that have one message, and the tests that end in one error.
func grouped(failures []Failure) []failureGroup {
	var groups []failureGroup
	index := make(map[string]int)
	for _, f := range failures {
		cause := cmp.Or(f.Output, f.Name)
		// An assertion's message is about its own test, however like another's it is.
		if match := errorLine.FindStringSubmatch(f.Output); match != nil && !strings.Contains(match[1], "Assertion") {
			cause = match[1]
		}
		i, ok := index[cause]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[cause] = i
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

func (g failureGroup) item() item {
	first := g[0]
	it := item{at: first.Location, name: strings.TrimPrefix(first.Name, first.File+": ")}
	if first.Blame == BlameNew {
		it.detail = first.Output
	}
	if len(g) > 1 {
		var others []string
		for _, f := range g[1:min(len(g), 6)] {
			if f.Name == first.Name { // Complaints differ only in where they are.
				others = append(others, f.Location.String())
			} else {
				others = append(others, f.Name)
			}
		}
		it.remark = fmt.Sprintf("(and %d more like it, such as %s)", len(g)-1, strings.Join(others, ", "))
	}
	return it
}

func (f Finding) item() item {
	it := item{at: f.Location, name: f.Title, remark: "(" + f.Reason + ")", detail: f.evidence()}
	if kind := f.kind(); kind == Advice || kind == Dismissed {
		it.detail = f.Explanation
	}
	return it
}

// An oldTestGroup is tests that the same lines break.
type oldTestGroup []OldTest

func groupedByCause(tests []OldTest) []oldTestGroup {
	var groups []oldTestGroup
	for _, t := range tests {
		last := len(groups) - 1
		if last >= 0 && len(t.Causes) > 0 && slices.Equal(groups[last][0].Causes, t.Causes) {
			groups[last] = append(groups[last], t)
		} else {
			groups = append(groups, oldTestGroup{t})
		}
	}
	return groups
}

func (g oldTestGroup) item() item {
	t := g[0]
	it := item{name: t.Name, remark: "(at " + t.Location.String() + " on the base)", detail: t.Output}
	if t.File == "" {
		it.remark = ""
	}
	if len(t.Causes) > 0 {
		var causes []string
		for _, cause := range t.Causes {
			causes = append(causes, cause.String())
		}
		it.remark += " passes again with the change undone at " + strings.Join(causes, ", ")
	}
	if len(g) > 1 {
		it.remark += fmt.Sprintf(", like %d more", len(g)-1)
	}
	return it
}

func (m Mutation) item() item { return item{at: m.Location, detail: m.diff(), language: "diff"} }

func (m Mutation) diff() string { return "-" + m.Before + "\n+" + m.After }

func (n Note) item() item { return item{remark: n.Text, detail: n.Output} }

func (e TestEdit) item() item {
	return item{at: e.Location, name: e.Name, remark: "(" + e.Action + ")"}
}
