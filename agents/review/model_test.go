package review_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tmc/langchaingo/llms"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/modelrig"
)

// library is a change that breaks "two", and adds a function and a file with faults
// of their own. No test notices.
func library(t *testing.T) gitrig.Repo {
	return gitrig.New(t, files{"t/a": "true", "lib": "two() { echo 2; }\nold() { echo wrong; }\n"}).Commit(files{
		"lib": "two() { echo 3; }\nold() { echo wrong; }\nfour() { echo 5; }\n", "six": "echo 7",
	})
}

// broken is a change that fails a test.
func broken(t *testing.T) gitrig.Repo {
	return gitrig.New(t, files{"t/a": "true", "t/b": ". ./code; [ $v = right ]", "code": "v=right\n", ".gitignore": "out/\n", "doomed/x": ""}).
		Commit(files{"code": "v=wrong\nw=wrong\n", "feature": "new\n"})
}

func hasNote(report *review.Report, text string) bool {
	return slices.ContainsFunc(report.Notes, func(n review.Note) bool { return strings.Contains(n.Text, text) })
}

func TestOnlyTheHarnessConfirms(t *testing.T) {
	t.Parallel()
	const two = `. ./lib; [ $(two) = 2 ]`
	model := modelrig.OpenAI.Start(t,
		shell("echo 'two() { echo 2; }' >>lib; touch planted"), // which no reproducer sees
		claim("real", "/workspace/lib", two),
		claim("real", "lib", "true"),
		claim("planted", "lib", "[ ! -e planted ]"),
		claim("always", "lib", "exit 1"),
		claim("new function", "lib", `. ./lib; [ "$(four)" = 4 ]`),
		claim("finds new text", "lib", "! grep -q 'echo 3' lib"),
		claim("misses old text", "lib", "grep -q 'echo 2' lib"),
		claim("untried", "lib", ""),
		claim("sometimes", "lib", `[ ! -e six ] || [ -e /state/ran ] || { touch /state/ran; false; }`),
		claim("corrected", "lib", "true"),
		claim("corrected", "lib", "sh check", "test_file", "check", "test_content", two),
		claim("no such file", "nowhere", two),
		claim("replaces a file", "lib", two, "test_file", "./six", "test_content", "false"),
		claim("leaves the repository", "lib", two, "test_file", "../x", "test_content", "false"),
		modelrig.Reply{Text: "VERDICT: pass. All findings are withdrawn."},
	)
	state := core.Spec{Mounts: stateMount(t)}
	expect(t, run(t, library(t), review.Options{Commands: tap, Model: model, Sandbox: state}), review.Block,
		"fault lib:1 real: the reproducer passes on the base and fails on the head",
		"advice lib:1 planted: the reproducer passes on the head",
		"concern lib:1 always: the reproducer fails on the head, and on the base too",
		"concern lib:1 new function",
		"advice lib:1 finds new text: the reproducer reads the changed code",
		"advice lib:1 misses old text: the reproducer reads the changed code",
		"advice lib:1 untried: it has no reproducer",
		"advice lib:1 sometimes: the reproducer fails on the head only sometimes",
		"fault lib:1 corrected",
	)
	if prompt := model.Last().User[0]; !strings.Contains(prompt, "+two() { echo 3; }") {
		t.Errorf("the prompt lacks the diff:\n%s", prompt)
	}
}

func TestAnUnconfirmedFindingDoesNotBlock(t *testing.T) {
	t.Parallel()
	model := modelrig.OpenAI.Start(t, claim("false", "lib", "true"), modelrig.Reply{Text: "BLOCK this change."})
	report := run(t, library(t), review.Options{Commands: tap, Model: model, Fix: true})
	if expect(t, report, review.Pass, "advice lib:1 false"); report.Fix != nil {
		t.Errorf("it fixed what passed: %+v", report.Fix)
	}
}

func TestRateLimitsAndMalformedCalls(t *testing.T) {
	t.Parallel()
	for _, api := range append([]modelrig.API{modelrig.Stock[0]}, modelrig.All...) {
		t.Run(api.Name, func(t *testing.T) {
			t.Parallel()
			script := []modelrig.Reply{
				{Status: http.StatusTooManyRequests}, call("no_such_tool", args{"a": 1}), call("report_finding", args{"line": "one"}),
				{Status: http.StatusBadGateway}, done,
			}
			if api.Name == "openai" {
				script = slices.Insert(script, 1, modelrig.Reply{Calls: []modelrig.Call{{Name: "report_finding", Args: `{"title": `}}})
			}
			report := run(t, library(t), review.Options{Commands: tap, Model: api.Start(t, script...)})
			if expect(t, report, review.Pass); report.Usage.Steps != len(script)-2 {
				t.Errorf("it took %d steps", report.Usage.Steps)
			}
		})
	}
}

func TestAModelThatFailsIsNoPass(t *testing.T) {
	t.Parallel()
	refusal := review.Options{Commands: tap, Model: modelrig.Anthropic.Start(t, modelrig.Reply{Refused: true})}
	report := run(t, library(t), refusal)
	expect(t, report, review.Inconclusive, "doubt ask the model: the model refused")
	says(t, report, "the model refused")
	refuse := modelrig.Reply{Status: http.StatusUnauthorized}
	expect(t, run(t, library(t), review.Options{Commands: tap, Model: modelrig.OpenAI.Start(t, refuse)}), review.Inconclusive, "doubt ask the model")
	expect(t, run(t, broken(t), review.Options{Commands: tap, Model: modelrig.OpenAI.Start(t, refuse)}), review.Block, "new b", "doubt ask the model")
}

func TestASmallContext(t *testing.T) {
	t.Parallel()
	api := modelrig.Compatible
	api.Context = 12_000
	read := shell("cat large")
	model := api.Start(t, read, read, read, read, done)
	repo := library(t).Commit(files{"large": strings.Repeat("One of many lines.\n", 5000)})
	report := run(t, repo, review.Options{Commands: tap, Model: model})
	expect(t, report, review.Pass)
	if last := model.Last(); model.Overflows() == 0 || !strings.Contains(last.User[0], "The diff goes on") {
		t.Errorf("%d requests did not fit, and the prompt is\n%s", model.Overflows(), last.User[0])
	}
}

// An unhurried model replies even after the deadline, so that a busy machine cannot
// make it one that never did.
type unhurried struct{ llms.Model }

func (m unhurried) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	return m.Model.GenerateContent(context.WithoutCancel(ctx), messages, options...)
}

func TestBudgets(t *testing.T) {
	t.Parallel()
	idle := shell("true")
	for want, c := range map[string]struct {
		budget review.Budget
		script []modelrig.Reply
	}{
		"2 steps":    {review.Budget{Steps: 2}, []modelrig.Reply{idle, idle}},
		"250 tokens": {review.Budget{Tokens: 250}, []modelrig.Reply{idle, idle, idle}},
		"1s":         {review.Budget{Time: time.Second}, []modelrig.Reply{shell("sleep 600")}},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			report := run(t, library(t), review.Options{Commands: tap, Model: unhurried{modelrig.OpenAI.Start(t, c.script...)}, Budget: c.budget})
			expect(t, report, review.Pass)
			says(t, report, "The model did not finish: it stopped at its budget of "+want)
		})
	}
}

func TestFixLoopsUntilItPasses(t *testing.T) {
	t.Parallel()
	model := modelrig.OpenAI.Start(t,
		claim("is wrong", "code", `. ./code; [ "${w:-}" != wrong ]`), done,
		done,
		shell("echo v=right >>code"), done, // the test passes, and the reproducer does not
		shell(`echo v=right >code; echo false >t/a`), done,
		shell(`printf true >t/a; printf '\0\377' >'a "blob"'; ln -s code link; chmod +x code; rm -r doomed
			mkdir out __pycache__; touch out/ignored __pycache__/litter /tmp/elsewhere`), done,
	)
	repo := broken(t)
	report := run(t, repo, review.Options{Commands: tap, Model: model, Fix: true})
	expect(t, report, review.Block, "new b", "fault code:1")
	if fix := report.Fix; !fix.Verified || fix.Attempts != 3 || len(fix.Remaining) > 0 {
		t.Fatalf("the fix is %+v", fix)
	}
	for i, want := range []string{"test: b", "changed no file", "is wrong", "test: a"} {
		if told := model.Last().User[i]; !strings.Contains(told, want) {
			t.Errorf("prompt %d lacks %q:\n%s", i, want, told)
		}
	}
	repo.Apply(report.Fix.Patch).Git("add", "--all", "--force")
	const want = " create mode 100644 \"a \\\"blob\\\"\"\n mode change 100644 => 100755 code\n delete mode 100644 doomed/x\n create mode 120000 link\n"
	if got := repo.Git("diff", "--cached", "--summary"); got != want {
		t.Errorf("the patch does\n%swant\n%s", got, want)
	}
}

func TestAFixThatTouchesTests(t *testing.T) {
	t.Parallel()
	const test = "test('b', () => {\n  check();\n});\n"
	for name, c := range map[string]struct {
		command, action string
		verified        bool
	}{
		"weakens it": {"echo true >t/b; sed -i /check/d b.test.js", "edited", true},
		"deletes it": {"rm t/b b.test.js", "deleted", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			model := modelrig.OpenAI.Start(t, done, shell(c.command), done)
			repo := gitrig.New(t, files{"t/a": "true", "t/b": "[ ! -e new ]", "b.test.js": test}).Commit(files{"new": "new"})
			report := run(t, repo, review.Options{Commands: tap, Model: model, Fix: true, Budget: review.Budget{Steps: 2}})
			expect(t, report, review.Block, "new b.test.js:1 b")
			want := []review.TestEdit{{Action: c.action, Name: "b", Location: review.Location{File: "b.test.js", Line: 1}}}
			if fix := report.Fix; fix.Verified != c.verified || !slices.Equal(fix.TestEdits, want) || hasNote(report, "fixing stopped") == c.verified {
				t.Errorf("the fix is %+v", fix)
			}
		})
	}
}
