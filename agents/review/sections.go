package review

import (
	"fmt"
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
	all := []section{
		list("New failures", r.failures(BlameNew), Failure.item),
		list("Confirmed findings", r.findings(true), func(f Finding) item {
			return item{at: f.Location, name: f.Title, remark: "(" + f.Reason + ")", detail: f.evidence()}
		}),
		list("Could not tell", r.Doubts, Note.item),
		list("Tests that the change deletes, edits or skips", r.TestEdits, TestEdit.item),
		list("Flaky", r.failures(BlameFlaky), Failure.item),
		list("Already failing on the base", r.failures(BlameOld), Failure.item),
		list("Unconfirmed findings", r.findings(false), func(f Finding) item {
			return item{at: f.Location, name: f.Title, remark: "(" + f.Reason + ")"}
		}),
	}
	if fix := r.Fix; fix != nil {
		title, patch := "Patch that does not pass", item{detail: fix.Patch, language: "diff"}
		if fix.Verified {
			title = "Patch that passes the checks and reproducers"
		} else if fix.Patch == "" {
			title, patch = "No patch", item{remark: "the model changed no file"}
		}
		all = append(all, section{title, []item{patch}}, list("Warning: the patch alters existing tests", fix.TestEdits, TestEdit.item))
		if fix.Patch != "" {
			all = append(all, list("Still wrong with the patch", fix.Remaining, Note.item))
		}
	}
	notes := slices.Clone(r.Notes)
	if u := r.Usage; u != nil {
		notes = append(notes, Note{Text: fmt.Sprintf("the model took %s and %s", count(u.Steps, "step"), count(u.InputTokens+u.OutputTokens, "token"))})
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

func (f Failure) item() item {
	it := item{at: f.Location, name: strings.TrimPrefix(f.Name, f.File+": ")}
	if f.Blame == BlameNew {
		it.detail = f.Output
	}
	return it
}

func (n Note) item() item { return item{remark: n.Text, detail: n.Output} }

func (e TestEdit) item() item {
	return item{at: e.Location, name: e.Name, remark: "(" + e.Action + ")"}
}
