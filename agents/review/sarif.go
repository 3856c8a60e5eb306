package review

import (
	"cmp"
	"net/url"
	"strings"
)

type object = map[string]any

// sarifRules are the kinds of result, and their levels.
var sarifRules = []struct{ id, level, description string }{
	{"new-failure", "error", "A test, build or linter fails with the change, and not without it."},
	{"confirmed-finding", "error", "A model found a fault, and its reproducer shows it."},
	{"test-edit", "warning", "The change deletes, edits or skips an existing test."},
	{"flaky-failure", "note", "A test both passes and fails on the same code."},
	{"old-failure", "note", "A test or linter fails with the change and without it."},
	{"unconfirmed-finding", "note", "A model reported a fault that its reproducer does not show."},
}

// sarif returns the report as SARIF 2.1.0.
func (r *Report) sarif() object {
	var rules []object
	levels := make(map[string]string)
	for _, rule := range sarifRules {
		levels[rule.id] = rule.level
		rules = append(rules, object{
			"id": rule.id, "shortDescription": object{"text": rule.description}, "defaultConfiguration": object{"level": rule.level},
		})
	}

	found := []object{}
	add := func(rule string, at Location, title, detail string) {
		if at.File == "" && len(r.Files) > 0 { // GitHub refuses a result with no place
			at.File = r.Files[0]
		}
		place := object{
			"artifactLocation": object{"uri": (&url.URL{Path: at.File}).String(), "uriBaseId": "%SRCROOT%"},
			"region":           object{"startLine": max(at.Line, 1)},
		}
		found = append(found, object{
			"ruleId": rule, "level": levels[rule], "message": sarifMessage(title, detail), "locations": []object{{"physicalLocation": place}},
		})
	}
	for _, f := range r.Failures {
		add(string(f.Blame)+"-failure", f.Location, f.Name, f.Output)
	}
	for _, f := range r.Findings {
		rule := "unconfirmed-finding"
		if f.Confirmed {
			rule = "confirmed-finding"
		}
		add(rule, f.Location, f.Title+" ("+f.Reason+")", f.evidence())
	}
	for _, e := range r.TestEdits {
		add("test-edit", e.Location, cmp.Or(e.Name, e.File)+" is "+e.Action, "")
	}

	doubts := []object{}
	for _, doubt := range r.Doubts {
		doubts = append(doubts, object{"level": "error", "message": sarifMessage(doubt.Text, doubt.Output)})
	}
	invocation := object{"executionSuccessful": len(doubts) == 0, "exitCode": r.Verdict.ExitCode(), "toolExecutionNotifications": doubts}
	return object{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json",
		"version": "2.1.0",
		"runs": []object{{
			"tool":    object{"driver": object{"name": "tiffin-review", "rules": rules}},
			"results": found, "invocations": []object{invocation},
		}},
	}
}

// sarifMessage escapes brackets, which even in SARIF's plain text make a link.
func sarifMessage(title, detail string) object {
	text := strings.TrimSpace(oneLine(title) + "\n" + printable(detail))
	return object{"text": strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`).Replace(text)}
}
