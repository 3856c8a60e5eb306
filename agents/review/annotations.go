package review

import (
	"cmp"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// A Level says how grave an [Annotation] is, in SARIF's words.
type Level string

// The levels. An annotation is an error only if it blocks the change.
const (
	LevelError   Level = "error"
	LevelWarning Level = "warning"
	LevelNote    Level = "note"
)

// An Annotation is something in a [Report] that belongs beside the code.
type Annotation struct {
	// Rule names its kind, such as "new-failure".
	Rule  string
	Level Level
	// Span may lack its lines, or even its file.
	Span
	// Title and Detail are untrusted text.
	Title, Detail string
	// Replacement, if not nil, is the text that a verified fix has in place of the Span's lines.
	Replacement *string
}

// annotationRules are the kinds of annotation, with their levels under the default configuration.
var annotationRules = []struct {
	id          string
	level       Level
	description string
}{
	{"new-failure", LevelError, "A test, build or linter fails with the change, and not without it."},
	{"confirmed-finding", LevelError, "A model found a fault, and its reproducer shows it."},
	{"behavior-change", LevelWarning, "A reproducer shows a change of behaviour that the change's tests ask for."},
	{"concern", LevelWarning, "A reproducer fails on the head, and cannot pass on the base."},
	{"old-test", LevelWarning, "The changed code fails a test that the change deletes or edits."},
	{"uncovered", LevelWarning, "No test runs these changed lines."},
	{"mutation", LevelWarning, "No test notices a fault in this changed line."},
	{"test-edit", LevelWarning, "The change deletes, edits or skips an existing test."},
	{"flaky-failure", LevelNote, "A test both passes and fails on the same code."},
	{"old-failure", LevelNote, "A test or linter fails with the change and without it."},
	{"tolerated-failure", LevelNote, "A linter that fails on the base has a new complaint."},
	{"unconfirmed-finding", LevelNote, "A model reported a problem that no reproducer shows."},
	{"fix", LevelNote, "A part of a patch with which the checks and reproducers pass."},
}

// Annotations returns all that the report says of particular places.
func (r *Report) Annotations() []Annotation {
	var all []Annotation
	// add takes the trigger under which the annotation blocks, or "" for one that never does.
	add := func(rule string, trigger Trigger, at Span, title, detail string) {
		level := LevelWarning
		if r.blocksOn(trigger) {
			level = LevelError
		} else if trigger == "" && rule != "test-edit" {
			level = LevelNote
		}
		all = append(all, Annotation{Rule: rule, Level: level, Span: at, Title: title, Detail: detail})
	}
	line := func(at Location) Span { return Span{at, at.Line} }

	for _, f := range r.Failures {
		var trigger Trigger
		if f.Blame == BlameNew {
			trigger = f.trigger()
		}
		add(string(f.Blame)+"-failure", trigger, line(f.Location), f.Name, f.Output)
	}
	for _, f := range r.Findings {
		title := f.Title + " (" + f.Reason + ")"
		switch kind := f.kind(); kind {
		case Fault:
			add("confirmed-finding", OnFault, line(f.Location), title, f.evidence())
		case BehaviorChange, Concern:
			add(string(kind), Trigger(kind), line(f.Location), title, f.evidence())
		case Advice:
			add("unconfirmed-finding", "", line(f.Location), title, f.evidence())
		}
	}
	for _, group := range groupedByCause(r.OldTests) {
		t := group[0]
		at := Span{Location: Location{File: t.File}} // Its line is one of the base's.
		if len(t.Causes) > 0 {
			at = t.Causes[0]
		}
		add("old-test", OnOldTest, at, "The base's version of "+t.Name+" fails with this change", t.Output)
	}
	for _, gap := range r.gaps() {
		add("uncovered", OnUncovered, gap, "No test runs this changed code", "")
	}
	for _, m := range r.missedMutations() {
		add("mutation", OnMutation, line(m.Location), "The tests still pass with this fault", m.diff())
	}
	for _, e := range r.TestEdits {
		add("test-edit", "", line(e.Location), cmp.Or(e.Name, e.File)+" is "+e.Action, "")
	}
	return append(all, r.suggestions()...)
}

// suggestions returns a verified fix as replacements of lines. It returns none if the patch does more
// than that, or has characters that a reader could not see, since a part of it is not verified.
func (r *Report) suggestions() []Annotation {
	if r.Fix == nil || !r.Fix.Verified {
		return nil
	}
	files, _, err := gitdiff.Parse(strings.NewReader(r.Fix.Patch))
	if err != nil {
		return nil
	}
	var all []Annotation
	for _, file := range files {
		if file.IsNew || file.IsDelete || file.IsRename || file.IsBinary || file.NewMode != 0 {
			return nil
		}
		for _, fragment := range file.TextFragments {
			if fragment.OldLines == 0 {
				return nil
			}
			part := suggestion(file.OldName, fragment)
			if added := strings.ReplaceAll(*part.Replacement, "\r\n", "\n"); printable(added) != added {
				return nil
			}
			all = append(all, part)
		}
	}
	return all
}

// suggestion returns a fragment without its context. One that only adds lines keeps a line to replace.
func suggestion(file string, fragment *gitdiff.TextFragment) Annotation {
	leading, trailing := int(fragment.LeadingContext), int(fragment.TrailingContext)
	if int(fragment.OldLines) == leading+trailing {
		if leading > 0 {
			leading--
		} else {
			trailing--
		}
	}
	var replacement string
	for _, line := range fragment.Lines[leading : len(fragment.Lines)-trailing] {
		if line.New() {
			replacement += line.Line
		}
	}
	first := int(fragment.OldPosition) + leading
	last := int(fragment.OldPosition+fragment.OldLines) - 1 - trailing
	return Annotation{
		Rule: "fix", Level: LevelNote, Span: Span{Location{file, first}, last}, Replacement: &replacement,
		Title: "A model wrote this fix. With all its parts, the checks and reproducers pass",
	}
}

// Markdown returns the annotation as a comment, in which nothing is a link or a mention. A
// Replacement becomes a suggestion, unless it has characters that a reader could not see.
func (a Annotation) Markdown() string {
	text := "**" + escaped(a.Rule) + "**: " + escaped(a.Title) + "\n"
	if a.Detail != "" {
		text += "\n" + fenced(printable(a.Detail), "")
	}
	if a.Replacement == nil {
		return text
	}
	replacement := strings.ReplaceAll(*a.Replacement, "\r\n", "\n")
	switch shown := printable(replacement); {
	case replacement == "":
		return text + "\n```suggestion\n```\n"
	case shown != replacement:
		return text + "\n" + fenced(shown, "")
	}
	return text + "\n" + fenced(replacement, "suggestion")
}

// rdjson returns the report as reviewdog's DiagnosticResult.
func (r *Report) rdjson() object {
	severities := map[Level]string{LevelError: "ERROR", LevelWarning: "WARNING", LevelNote: "INFO"}
	// A diagnostic with no place is about the whole change.
	diagnostics := []object{{
		"message":  escaped(strings.ToUpper(string(r.Verdict)) + ": " + r.Summary()),
		"severity": map[Verdict]string{Pass: "INFO", Block: "ERROR", Inconclusive: "ERROR"}[r.Verdict],
		"code":     object{"value": "verdict"},
	}}
	for _, a := range r.Annotations() {
		lines := object{"start": object{"line": a.Line}, "end": object{"line": a.EndLine}}
		diagnostic := object{
			"location": object{"path": a.File, "range": lines},
			"severity": severities[a.Level],
			"code":     object{"value": a.Rule},
		}
		if a.Replacement != nil { // With no columns, a range is of whole lines, without the last one's ending.
			diagnostic["suggestions"] = []object{{"range": lines, "text": strings.TrimSuffix(*a.Replacement, "\n")}}
		}
		a.Replacement = nil
		diagnostic["message"] = a.Markdown()
		diagnostics = append(diagnostics, diagnostic)
	}
	return object{"source": object{"name": "tiffin-review"}, "diagnostics": diagnostics}
}
