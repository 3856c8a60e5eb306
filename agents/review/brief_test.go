package review_test

import (
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/internal/testing/modelrig"
)

func TestTheModelGetsTheRulesOfTheBaseTip(t *testing.T) {
	t.Parallel()
	repo := gitrig.New(t, files{"t/a": "true", "AGENTS.md": "The old rule."}).Commit(files{"code": "new\n"})
	repo.Git("switch", "--quiet", "main")
	repo.Commit(files{"REVIEW.md": "\ufeffThe new rule.\r\n"})
	repo.Git("switch", "--quiet", "change")

	model := modelrig.OpenAI.Start(t, done)
	expect(t, run(t, repo, review.Options{Commands: tap, Model: model}), review.Pass)
	prompt := model.Last().User[0]
	if !strings.Contains(prompt, "\nThe new rule.\n") || strings.Contains(prompt, "The old rule.") {
		t.Errorf("the prompt is:\n%s", prompt)
	}
}

// Nothing measures or compiles this file, so the review cannot know that its line ran.
func TestTheModelIsNotToldThatAnUnmeasuredLineRan(t *testing.T) {
	t.Parallel()
	repo := gitrig.New(t, files{"t/a": "true"}).Commit(files{"unused.c": "int big = a > b;\n"})
	model := modelrig.OpenAI.Start(t, done)
	expect(t, run(t, repo, review.Options{Commands: tap, Model: model, Mutations: 1}), review.Pass)
	prompt := model.Last().User[0]
	if !strings.Contains(prompt, "a >= b") || strings.Contains(prompt, "unused.c:1 runs") {
		t.Errorf("the prompt is:\n%s", prompt)
	}
}
