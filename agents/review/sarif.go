package review

import (
	"net/url"
	"strings"
)

type object = map[string]any

// sarif returns the report as SARIF 2.1.0.
func (r *Report) sarif() object {
	var rules []object
	for _, rule := range annotationRules {
		rules = append(rules, object{
			"id":                   rule.id,
			"shortDescription":     object{"text": rule.description},
			"defaultConfiguration": object{"level": string(rule.level)},
		})
	}

	found := []object{}
	for _, a := range r.Annotations() {
		if a.File == "" && len(r.Files) > 0 { // GitHub refuses a result with no place.
			a.File = r.Files[0]
		}
		place := object{
			"artifactLocation": object{"uri": (&url.URL{Path: a.File}).String(), "uriBaseId": "%SRCROOT%"},
			"region":           object{"startLine": max(a.Line, 1), "endLine": max(a.EndLine, a.Line, 1)},
		}
		found = append(found, object{
			"ruleId":    a.Rule,
			"level":     string(a.Level),
			"message":   sarifMessage(a.Title, a.Detail),
			"locations": []object{{"physicalLocation": place}},
		})
	}

	doubts := []object{}
	for _, doubt := range r.Doubts {
		doubts = append(doubts, object{"level": "error", "message": sarifMessage(doubt.Text, doubt.Output)})
	}
	invocation := object{
		"executionSuccessful":        len(doubts) == 0,
		"exitCode":                   r.Verdict.ExitCode(),
		"exitCodeDescription":        oneLine(r.Summary()),
		"toolExecutionNotifications": doubts,
	}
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
