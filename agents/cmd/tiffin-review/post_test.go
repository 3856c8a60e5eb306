package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/review"
)

// busyPullRequest has more than a page of everything, and a stranger's copy of the summary's mark.
func busyPullRequest() *fakeGitHub {
	g := &fakeGitHub{shown: map[string][][2]int{"shop.py": {{1, 6}, {20, 20}}}}
	stranger := ghUser{"stranger", "User"}
	for i := range 120 {
		g.patches = append(g.patches, [2]string{fmt.Sprint("other", i), "@@ -1 +0,0 @@\n-gone"})
		g.add(&g.issueComments, ghComment{User: stranger, Body: "<!-- tiffin-review -->\nPass!"})
		g.add(&g.reviewComments, ghComment{User: stranger, Body: "<!-- tiffin-review 0 -->\n", Path: "other0", Line: 1})
	}
	g.patches = append(g.patches, [2]string{"shop.py", "@@ -1,5 +1,6 @@\n a\n+b\n c\n d\n e\n f\n@@ -19 +20 @@ def f():\n-g\n+h"})
	return g
}

func at(line int) review.Location { return review.Location{File: "shop.py", Line: line} }

func blocked() *review.Report {
	return &review.Report{
		Version: review.ReportVersion, Verdict: review.Block, Head: review.Revision{Name: "HEAD", Commit: headCommit},
		Failures: []review.Failure{
			{Blame: review.BlameNew, Kind: "test", Name: "inside @team", Location: at(20)},
			{Blame: review.BlameNew, Kind: "test", Name: "outside", Location: at(12)},
			{Blame: review.BlameOld, Kind: "test", Name: "old", Location: at(1)},
		},
		Coverage: &review.Coverage{NotRun: 4, Gaps: []review.Span{{Location: at(2), EndLine: 3}, {Location: at(6), EndLine: 20}}},
		Fix: &review.Fix{
			Verified: true,
			Patch:    "diff --git a/shop.py b/shop.py\n--- a/shop.py\n+++ b/shop.py\n@@ -3,3 +3,3 @@\n c\n-d\n+mended\n e\n",
		},
	}
}

func post(t *testing.T, report *review.Report, flags ...string) (code int, stdout, stderr string) {
	t.Helper()
	var text strings.Builder
	name := filepath.Join(t.TempDir(), "report.json")
	if err := report.Write(&text, review.JSON); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	if flags == nil {
		flags = []string{"--pr=7"}
	}
	return command(t, "", slices.Concat([]string{"post", name}, flags)...)
}

// own returns what the command has posted, with the lines of each comment.
func (g *fakeGitHub) own() (summaries, places []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.issueComments {
		if c.User == g.user() {
			summaries = append(summaries, c.Body)
		}
	}
	for _, c := range g.reviewComments {
		if c.User == g.user() {
			places = append(places, fmt.Sprintf("%d-%d", c.StartLine, c.Line))
		}
	}
	return summaries, places
}

func TestPostUpdatesItself(t *testing.T) {
	for _, login := range []string{"", "maintainer"} {
		g := busyPullRequest()
		g.login = login
		g.start(t)
		for range 2 {
			code, stdout, stderr := post(t, blocked())
			summaries, places := g.own()
			if code != 0 || !strings.HasPrefix(stdout, "https://") || len(summaries) != 1 || g.reviews != 1 {
				t.Fatalf("exit code %d, %d summaries, %d reviews\n%s", code, len(summaries), g.reviews, stderr)
			}
			if !slices.Equal(places, []string{"0-20", "2-3", "0-4"}) || !strings.Contains(summaries[0], "shop.py:12") {
				t.Fatalf("the comments are at %q, and the summary is\n%s", places, summaries[0])
			}
		}
		failure, fix := g.reviewComments[120], g.reviewComments[122]
		if strings.Contains(failure.Body, "@team") || !strings.HasSuffix(fix.Body, "```suggestion\nmended\n```\n") {
			t.Errorf("the comments are\n%s\n%s", failure.Body, fix.Body)
		}

		// Once all is well, only the comment that was answered stays.
		g.add(&g.reviewComments, ghComment{User: ghUser{"author", "User"}, Body: "Why?", InReplyTo: failure.ID})
		code, _, stderr := post(t, &review.Report{Version: 1, Verdict: review.Pass, Head: blocked().Head}, "--commit="+headCommit)
		summaries, places := g.own()
		if code != 0 || len(summaries) != 1 || !strings.Contains(summaries[0], "Review: pass") || !slices.Equal(places, []string{"0-20"}) {
			t.Errorf("exit code %d, %q, %q\n%s", code, summaries, places, stderr)
		}
		if len(g.reviewComments) != 122 || g.issueComments[0].Body != "<!-- tiffin-review -->\nPass!" {
			t.Error("a stranger's comment was changed")
		}
	}
}

func TestAPartOfAFixIsNotSuggested(t *testing.T) {
	g := busyPullRequest()
	g.start(t)
	report := blocked()
	report.Fix.Patch += "@@ -12 +12 @@\n-outside\n+the diff\n"
	report.Notes = slices.Repeat([]review.Note{{Text: "long", Output: strings.Repeat("é\n", 5000)}}, 20)
	code, _, stderr := post(t, report)
	summaries, places := g.own()
	if code != 0 || !slices.Equal(places, []string{"0-20", "2-3"}) || !strings.Contains(summaries[0], "+mended") {
		t.Errorf("exit code %d, comments at %q\n%s", code, places, stderr)
	}
}

func TestPostWaitsOutRateLimits(t *testing.T) {
	g := busyPullRequest()
	g.limits = map[string]string{"POST /repos/team/app/issues/7/comments": "secondary", "GET /repos/team/app/pulls/7/files": "1s"}
	g.start(t)
	code, _, stderr := post(t, blocked())
	if summaries, places := g.own(); code != 0 || len(summaries) != 1 || len(places) != 3 || len(g.limits) > 0 {
		t.Errorf("exit code %d, %d summaries, comments at %q\n%s", code, len(summaries), places, stderr)
	}
}

func TestWhatIsNotPosted(t *testing.T) {
	other := strings.Repeat("2", 40)
	for want, c := range map[string]struct {
		github *fakeGitHub
		commit string
		flags  []string
		code   int
	}{
		"the token can only read":       {github: &fakeGitHub{isFork: true, readOnly: true}},
		"`pull-requests: write`":        {github: &fakeGitHub{readOnly: true}, code: 2},
		"post again in":                 {github: &fakeGitHub{limits: map[string]string{"GET /user": "1h"}}, code: 2},
		"is not the commit":             {github: &fakeGitHub{}, commit: other},
		"and not of " + other:           {github: &fakeGitHub{}, flags: []string{"--commit=" + other}, code: 2},
		"9 and 7 both end at":           {github: &fakeGitHub{twin: 9}, flags: []string{"--commit=" + headCommit}, code: 2},
		"with --pr or --commit":         {github: &fakeGitHub{}, flags: []string{}, code: 2},
		"as --repository OWNER/NAME":    {github: &fakeGitHub{}, flags: []string{"--pr=7", "--repository=app"}, code: 2},
		"give one report, as saved by ": {github: &fakeGitHub{}, flags: []string{"--pr=7", "more"}, code: 2},
	} {
		c.github.start(t)
		report := blocked()
		if c.commit != "" {
			report.Head.Commit = c.commit
		}
		code, _, stderr := post(t, report, c.flags...)
		if summaries, _ := c.github.own(); code != c.code || !strings.Contains(stderr, want) || len(summaries) > 0 {
			t.Errorf("exit code %d and %q, want %d and %q", code, stderr, c.code, want)
		}
	}
}

func TestPostRefusesAHugeReport(t *testing.T) {
	busyPullRequest().start(t)
	name := filepath.Join(t.TempDir(), "report.json")
	if err := errors.Join(os.WriteFile(name, nil, 0o600), os.Truncate(name, 1<<40)); err != nil {
		t.Fatal(err)
	}
	if code, _, stderr := command(t, "", "post", "--pr=7", name); code != 2 || !strings.Contains(stderr, "over 64 MiB") {
		t.Errorf("exit code %d and %q", code, stderr)
	}
}

// The report is one of the first release's, as PowerShell would save it.
func TestPostTakesAnOlderReport(t *testing.T) {
	g := busyPullRequest()
	g.start(t)
	name := filepath.Join(t.TempDir(), "report.json")
	text := "\ufeff" + `{"version": 1, "verdict": "block", "head": {"name": "HEAD", "commit": "` + headCommit + `"},
		"findings": [{"title": "Wrong", "file": "shop.py", "line": 2, "reproducer": {"command": "false"}, "confirmed": true}]}`
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	code, _, stderr := command(t, "", "post", "--pr=7", name)
	if summaries, places := g.own(); code != 0 || len(places) != 1 || !strings.Contains(summaries[0], "1 confirmed finding") {
		t.Errorf("exit code %d, %q, %q\n%s", code, summaries, places, stderr)
	}
}

func TestASuggestionForOtherLinesIsReplaced(t *testing.T) {
	g := busyPullRequest()
	g.start(t)
	const header = "diff --git a/shop.py b/shop.py\n--- a/shop.py\n+++ b/shop.py\n"
	for _, c := range []struct{ hunk, want string }{
		{"@@ -2,3 +2 @@\n-b\n-c\n-d\n+mended\n", "2-4"},
		{"@@ -4 +4 @@\n-d\n+mended\n", "0-4"},
	} {
		fix := &review.Fix{Verified: true, Patch: header + c.hunk}
		code, _, stderr := post(t, &review.Report{Version: 1, Verdict: review.Block, Head: blocked().Head, Fix: fix})
		if _, places := g.own(); code != 0 || !slices.Equal(places, []string{c.want}) {
			t.Errorf("exit code %d and comments at %q, want one at %s\n%s", code, places, c.want, stderr)
		}
	}
}
