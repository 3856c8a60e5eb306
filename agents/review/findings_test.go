package review_test

import (
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/internal/testing/modelrig"
)

const (
	oldPrice  = "python -c 'import shop; assert shop.price(1) == 10'"
	oldRefund = "python -c 'import shop; assert shop.refund(1) == 1'"
)

// dearer raises the price, with its test, and breaks refund by mistake.
var dearer = files{
	"shop.py":      strings.NewReplacer("10", "12", "return n\n", "return -n\n").Replace(shop),
	"test_shop.py": strings.Replace(shopTest, "10", "12", 1),
}

func TestAGrepConfirmsNothing(t *testing.T) {
	t.Parallel()
	model := modelrig.OpenAI.Start(t, claim("eval", "shop.py", "! grep -q eval shop.py"), done)
	report := run(t, shopRepo(t, nil).Commit(files{"shop.py": shop + "# never eval the input\n"}), review.Options{Model: model})
	expect(t, report, review.Pass, "advice shop.py:1 eval: the reproducer runs no changed code")
}

func TestAnIntendedChangeIsNoFault(t *testing.T) {
	t.Parallel()
	model := modelrig.OpenAI.Start(t, claim("price", "shop.py", oldPrice), done)
	report := run(t, shopRepo(t, nil).Commit(dearer), review.Options{Model: model, Fix: true})
	expect(t, report, review.Pass, "edited test_shop.py:3", "old test test_shop.py:3 broken by [shop.py:2]",
		"behavior-change shop.py:1 price: the change's own tests ask for it: test_shop.T: test_price")
	if report.Fix != nil || report.Remarks != "" {
		t.Errorf("the fix is %+v, and the remarks are %q", report.Fix, report.Remarks)
	}
}

func TestAFixKeepsTheChange(t *testing.T) {
	t.Parallel()
	model := modelrig.OpenAI.Start(t,
		claim("refund", "shop.py", oldRefund), done,
		shell("git checkout HEAD~ shop.py test_shop.py"), done,
		shell("git checkout HEAD test_shop.py"), done,
		shell("sed -i s/10/12/ shop.py"), done,
	)
	report := run(t, shopRepo(t, nil).Commit(dearer), review.Options{Model: model, Fix: true})
	expect(t, report, review.Block, "edited test_shop.py:3", "old test", "fault shop.py:1 refund")
	if fix := report.Fix; !fix.Verified || fix.Attempts != 3 || strings.Count(fix.Patch, "\n+ ") != 1 {
		t.Errorf("the fix is %+v", fix)
	}
	for i, want := range []string{"alters test_price, a test that the change wrote", "the patch undoes the change"} {
		if told := model.Last().User[i+1]; !strings.Contains(told, want) {
			t.Errorf("the model was told %q, want %q", told, want)
		}
	}
}

func TestWhatTheModelIsTold(t *testing.T) {
	t.Parallel()
	const advice = "The refund has a hard-coded zero."
	model := modelrig.OpenAI.Start(t, claim("Negative refunds", "shop.py", oldRefund), modelrig.Reply{Text: advice})
	repo := shopRepo(t, files{
		"REVIEW.md":           "Mind the money.",
		".tiffin-review.toml": "rules = 'Mind the locks.'\n[[dismiss]]\npath = '*.py'\ntitle = 'negative'\nreason = 'we allow those'",
	})
	repo.Write(files{
		"Gemfile.lock": strings.Repeat("dependency\n", 20_000), "z.lock": "last", "REVIEW.md": gitrig.Gone,
		"shop.py": strings.Replace(shop, "return n\n", "return 1 / 0\n", 1),
	}).Git("add", "--all")
	repo.Git("commit", "-m", "Refund, as agreed")
	report := run(t, repo, review.Options{Model: model, Description: "Closes the till."})
	expect(t, report, review.Pass, "dismissed shop.py:1 Negative refunds: we allow those")
	prompt := model.Last().User[0]
	for _, want := range []string{"Mind the locks.\n\nMind the money.", "Closes the till.", "as agreed", "\nz.lock\n", "\nshop.py:6\n", "+    return 1 / 0"} {
		if !strings.Contains(prompt, want) {
			t.Errorf("the prompt lacks %q:\n%.3000s", want, prompt)
		}
	}
	if report.Remarks != advice {
		t.Errorf("the remarks are %q", report.Remarks)
	}
}

func TestAFixOfTheBuildIsNotBlamedForOldFailures(t *testing.T) {
	t.Parallel()
	repo := gitrig.New(t, files{"t/a": "true", "t/old": "false"}).Commit(files{"broken": "yes", "feature": "new"})
	model := modelrig.OpenAI.Start(t, done, shell("rm broken"), done)
	commands := review.Commands{Build: []string{"[ ! -e broken ]"}, Test: tap.Test}
	if fix := run(t, repo, review.Options{Commands: commands, Model: model, Fix: true}).Fix; fix == nil || !fix.Verified {
		t.Errorf("the fix is %+v", fix)
	}
}

func TestNoModelIsAskedWithoutABase(t *testing.T) {
	t.Parallel()
	commands := review.Commands{Setup: []string{"[ -e six ]"}, Test: tap.Test}
	report := run(t, library(t), review.Options{Commands: commands, Model: modelrig.OpenAI.Start(t)})
	expect(t, report, review.Inconclusive, "doubt set-up failed on the base")
}

func TestAGrepForAWholeLineConfirmsNothing(t *testing.T) {
	t.Parallel()
	model := modelrig.OpenAI.Start(t,
		claim("refund", "shop.py", "grep -qx '    return n' shop.py"),
		claim("import", "till.py", "! grep -qs '^import os' till.py"),
		done,
	)
	repo := shopRepo(t, nil)
	repo.Commit(files{"shop.py": strings.Replace(shop, "return n\n", "return (n)\n", 1), "till.py": "import os\n"})
	expect(t, run(t, repo, review.Options{Model: model}), review.Pass,
		"advice shop.py:1 refund: the reproducer reads the changed code",
		"advice till.py:1 import: the reproducer reads the changed code")
}

func TestAReproducerMayExpectAnError(t *testing.T) {
	t.Parallel()
	model := modelrig.OpenAI.Start(t, claim("refund", "shop.py", "! python -c 'import shop; shop.refund(None)'"), done)
	repo := shopRepo(t, files{"shop.py": strings.Replace(shop, "return n\n", "return int(n)\n", 1)})
	expect(t, run(t, repo.Commit(files{"shop.py": shop}), review.Options{Model: model}), review.Block,
		"fault shop.py:1 refund")
}
