package review_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/tiffin-sandbox/tiffin/agents/review"
)

const hostile = "EVIL\x1b[2J\u009b\u202e\r\n::error::x ##[error]x ##vso[x]\n```\n# [a](https://example.com) <img src=x> @team |\nPASS: fine"

func hostileReport() *review.Report {
	at := review.Location{File: "a b#" + hostile, Line: 3}
	finding := review.Finding{
		Title: hostile, Explanation: hostile, Location: at, Reason: hostile, Head: &review.Outcome{Output: hostile},
		Reproducer: review.Reproducer{Command: hostile, File: hostile, Content: hostile},
	}
	confirmed := finding
	confirmed.Confirmed = true
	span := review.Span{Location: at, EndLine: 4}
	edits, notes := []review.TestEdit{{Action: "edited", Name: hostile, Location: at}}, []review.Note{{Text: hostile, Output: hostile}}
	return &review.Report{
		Version: review.ReportVersion, Verdict: review.Block, Files: []string{"changed.go"},
		Base: review.Revision{Name: hostile, Commit: "abc"}, Head: review.Revision{Name: hostile, Commit: "def"},
		Checks:    []review.Check{{Kind: "test", Command: hostile, Dir: hostile}},
		Failures:  []review.Failure{{Blame: review.BlameNew, Name: hostile, Location: at, Output: hostile}, {Blame: review.BlameFlaky, Name: hostile}},
		Findings:  []review.Finding{confirmed, finding},
		Coverage:  &review.Coverage{NotRun: 2, Gaps: []review.Span{span}},
		OldTests:  []review.OldTest{{Name: hostile, Location: at, Output: hostile, Causes: []review.Span{span}}},
		Mutations: []review.Mutation{{Location: at, Before: hostile, After: hostile}},
		Remarks:   hostile, SpentBudget: hostile,
		TestEdits: edits, Doubts: notes, Notes: notes, Fix: &review.Fix{Patch: hostile, Remaining: notes, TestEdits: edits},
	}
}

func written(t *testing.T, format review.Format) string {
	t.Helper()
	var b strings.Builder
	if err := hostileReport().Write(&b, format); err != nil {
		t.Fatal(err)
	}
	out := b.String()
	if i := strings.IndexFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 || !strings.Contains(out, "EVIL") {
		t.Errorf("%s has a control character at %d, or lacks the text:\n%q", format, i, out)
	}
	if strings.Contains(out, "##[") || strings.Contains(out, "##vso[") {
		t.Errorf("%s has a CI runner's command:\n%s", format, out)
	}
	return out
}

func TestTextStaysText(t *testing.T) {
	for line := range strings.Lines(written(t, review.Text)) {
		if start := strings.TrimSpace(line); strings.HasPrefix(start, "::") || strings.HasPrefix(start, "PASS") {
			t.Errorf("this line can pass for another's: %q", line)
		}
	}
}

func TestMarkdownStaysText(t *testing.T) {
	// With the code taken out, as a renderer finds it, no markup may be left.
	var prose, fence string
	for line := range strings.Lines(written(t, review.Markdown)) {
		ticks := line[:len(line)-len(strings.TrimLeft(line, "`"))]
		switch {
		case fence != "" && len(ticks) >= len(fence):
			fence = ""
		case fence != "":
		case len(ticks) >= 3 && !strings.Contains(line[len(ticks):], "`"):
			fence = ticks
		default:
			for i, part := range strings.Split(line, "````") {
				if i%2 == 0 {
					prose += part
				}
			}
		}
	}
	for _, markup := range []string{" <img", " [a]", "https://", "@team", "\n# ", "\nPASS", "team |"} {
		if strings.Contains(prose, markup) || fence != "" {
			t.Errorf("%q is live in\n%s", markup, prose)
		}
	}
	if !strings.Contains(prose, "### Warning: the patch alters existing tests") {
		t.Errorf("the patch is not flagged:\n%s", prose)
	}
}

func TestJSONLosesNothing(t *testing.T) {
	var got review.Report
	if err := json.Unmarshal([]byte(written(t, review.JSON)), &got); err != nil || !reflect.DeepEqual(&got, hostileReport()) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRDJSON(t *testing.T) {
	written(t, review.RDJSON)
	report := review.Report{Verdict: review.Block, Fix: &review.Fix{
		Verified: true, Patch: "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -4,2 +4,3 @@\n four\n+added\n five\n",
	}}
	var text strings.Builder
	if err := report.Write(&text, review.RDJSON); err != nil {
		t.Fatal(err)
	}
	const want = `"suggestions":[{"range":{"end":{"line":4},"start":{"line":4}},"text":"four\nadded"}]`
	if got := strings.Join(strings.Fields(text.String()), ""); !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestLikeFailuresAreGrouped(t *testing.T) {
	var report review.Report
	for _, name := range []string{"a", "b", "c"} {
		output := "in test " + name + "\nE   NameError: name 'price' is not defined"
		report.Failures = append(report.Failures, review.Failure{Blame: review.BlameNew, Name: name, Output: output})
	}
	var text strings.Builder
	if err := report.Write(&text, review.Text); err != nil {
		t.Fatal(err)
	}
	if got := text.String(); strings.Count(got, "NameError") != 1 || !strings.Contains(got, "2 more like it, such as b, c") {
		t.Errorf("got\n%s", got)
	}
}

func TestSARIF(t *testing.T) {
	var log struct {
		Version string
		Runs    []struct {
			Invocations []struct{ ExecutionSuccessful bool }
			Results     []struct {
				RuleID, Level string
				Message       struct{ Text string }
				Locations     []struct {
					PhysicalLocation struct {
						ArtifactLocation struct{ URI string }
						Region           struct{ StartLine int }
					}
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(written(t, review.SARIF)), &log); err != nil || log.Version != "2.1.0" || log.Runs[0].Invocations[0].ExecutionSuccessful {
		t.Fatalf("got %+v, %v", log, err)
	}
	var got []string
	for _, result := range log.Runs[0].Results {
		at := result.Locations[0].PhysicalLocation
		uri, _, _ := strings.Cut(at.ArtifactLocation.URI, "EVIL")
		got = append(got, strings.Join([]string{result.RuleID, result.Level, uri, strings.Repeat("+", at.Region.StartLine)}, " "))
		if strings.Contains(result.Message.Text, " [a]") {
			t.Errorf("a link is live in %q", result.Message.Text)
		}
	}
	want := []string{
		"new-failure error ./a%20b%23 +++", "flaky-failure note changed.go +", "confirmed-finding error ./a%20b%23 +++",
		"unconfirmed-finding note ./a%20b%23 +++", "old-test warning ./a%20b%23 +++", "uncovered warning ./a%20b%23 +++",
		"mutation warning ./a%20b%23 +++", "test-edit warning ./a%20b%23 +++",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABlankNameOpensNoCodeSpan(t *testing.T) {
	failure := review.Failure{Blame: review.BlameNew, Location: review.Location{File: " "}, Name: "`a` @team"}
	report := review.Report{Failures: []review.Failure{failure}}
	var text strings.Builder
	if err := report.Write(&text, review.Markdown); err != nil {
		t.Fatal(err)
	}
	// Two backticks in a row would pair with those that open the name, and leave that outside.
	if want := "- ` ` `` `a` @team ``\n"; !strings.Contains(text.String(), want) {
		t.Errorf("got\n%s\nwant the line %q", &text, want)
	}
}

func TestAFixWithHiddenCharactersIsNotSuggested(t *testing.T) {
	const patch = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+plain\n@@ -9 +9 @@\n-nine\n+turned\u202e\n"
	report := review.Report{Verdict: review.Block, Fix: &review.Fix{Verified: true, Patch: patch}}
	var text strings.Builder
	if err := report.Write(&text, review.RDJSON); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(text.String(), `"suggestions"`) {
		t.Errorf("got %s", &text)
	}
}
