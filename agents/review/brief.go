package review

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/syntax"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/testsrc"
	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// maxDiff is how much of the diff a prompt holds, and minDiff is how little it may
	// come down to for a model with a small context. Each other part may take a quarter as much.
	maxDiff = 48 << 10
	minDiff = 3 << 10

	maxCommits = 50
)

// ruleFiles are where projects tell reviewers and agents what to look for.
var ruleFiles = []string{"REVIEW.md", "AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md"}

// brief describes the change to a model, with at most limit bytes of the diff, and
// leaves the whole diff in sb.
func (r *reviewer) brief(ctx context.Context, sb *core.Sandbox, limit int) (string, error) {
	messages, err := r.change.Messages(ctx, maxCommits)
	if err != nil {
		return "", err
	}
	rules, err := r.rules(ctx)
	if err != nil {
		return "", err
	}
	files, err := r.base.tree.Diff(ctx, r.head.tree)
	if err != nil {
		return "", err
	}
	ranks := make(map[string]int)
	for _, file := range files {
		ranks[file.Name] = r.rank(file.Name)
	}
	slices.SortStableFunc(files, func(a, b source.FileDiff) int { return cmp.Compare(ranks[a.Name], ranks[b.Name]) })

	var commands, names, gaps, diff strings.Builder
	for _, kind := range []plan.Kind{plan.Build, plan.Lint, plan.Test} {
		for _, step := range r.head.plan.Of(kind) {
			fmt.Fprintln(&commands, step)
		}
	}
	for _, file := range files {
		fmt.Fprintln(&names, file.Name)
		diff.WriteString(file.Text)
	}
	for _, gap := range r.report.gaps() {
		fmt.Fprintln(&gaps, gap)
	}
	for _, m := range r.report.missedMutations() {
		fmt.Fprintf(&gaps, "The tests still pass with %s changed to: %s\n", m.Location, m.After)
	}

	var text strings.Builder
	for _, part := range []struct {
		title, body string
		limit       int
	}{
		{"The maintainers' rules for reviews, from the base branch", rules, limit / 4},
		{"The repository's commands", commands.String(), limit / 4},
		{"The author's description", r.Description, limit / 4},
		{"The commit messages", strings.Join(messages, "\n\n"), limit / 4},
		{"The changed files", names.String(), limit},
		{"Changed lines that no test runs or checks", gaps.String(), limit / 4},
	} {
		if strings.TrimSpace(part.body) != "" {
			fmt.Fprintf(&text, "%s:\n%s\n", part.title, fenced(shortened(part.body, part.limit, "[It goes on.]"), ""))
		}
	}
	shown := shortened(diff.String(), limit, "[The diff goes on. Read the rest in the file.]")
	fmt.Fprintf(&text, "The change, which is also in %s:\n%s", diffFile, fenced(shown, "diff"))
	return text.String(), sb.Files.Write(ctx, diffFile, []byte(diff.String()))
}

// rank orders files by how much a reviewer needs to see them: source, tests, the rest, and
// last what a program wrote.
func (r *reviewer) rank(name string) int {
	switch {
	case r.isGenerated(name) || r.config.Ignores(name):
		return 3
	case testsrc.IsTestFile(name):
		return 1
	case syntax.IsSource(name):
		return 0
	}
	return 2
}

// rules returns the base's rules for reviews: those of its configuration, and its first rule file.
// They are as the base branch has them now, or a change could choose them by starting from an older commit.
func (r *reviewer) rules(ctx context.Context) (string, error) {
	for _, name := range ruleFiles {
		for _, dir := range slices.Compact([]string{r.change.Dir, "."}) {
			text, err := r.change.ReadAtBaseTip(ctx, path.Join(dir, name))
			if err != nil {
				return "", err
			}
			if text != "" {
				return strings.TrimSpace(r.config.Rules + "\n\n" + text), nil
			}
		}
	}
	return r.config.Rules, nil
}

// shortened returns at most limit bytes of some text, and a remark if there was more.
func shortened(text string, limit int, remark string) string {
	shown := strings.ToValidUTF8(text[:min(len(text), limit)], "\uFFFD")
	if len(text) > limit {
		shown += "\n" + remark
	}
	return shown
}
