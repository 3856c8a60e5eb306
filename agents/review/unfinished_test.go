package review_test

import (
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
)

// In each of these tests, something keeps the test that the change breaks from running.

func TestACrashAfterAnOldFailure(t *testing.T) {
	t.Parallel()
	// This is what tape prints. It names assertions, whose definitions cannot be found.
	const start = "TAP version 13\nok 1 fine\nnot ok 2 old\n"
	repo := gitrig.New(t, files{"output": start + "ok 3 doubles\n\n1..3\n"})
	repo.Commit(files{"output": start + "ReferenceError: m is not defined\n"})
	report := run(t, repo, review.Options{Commands: review.Commands{Test: []string{"cat output; false"}}})
	expect(t, report, review.Inconclusive, "old old", "doubt cat output; false stopped before it had run all its tests")
}

func TestACrashAfterAFlakyFailure(t *testing.T) {
	t.Parallel()
	const script = `echo TAP version 13; echo ok 1 fine
if [ -e new ] && mkdir /state/once; then echo not ok 2 unsteady; else echo ok 2 unsteady; fi
[ ! -e new ]
echo ok 3 doubles; echo 1..3`
	repo := gitrig.New(t, files{"run": script}).Commit(files{"new": "new"})
	report := run(t, repo, review.Options{
		Commands: review.Commands{Test: []string{"sh -e run"}}, Sandbox: core.Spec{Mounts: stateMount(t)},
	})
	expect(t, report, review.Inconclusive, "flaky unsteady", "doubt sh -e run stopped before")
}

func TestPytestStopsAtAnOldFailure(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-c", "import pip, pytest")
	const tests = "import shop\n" +
		"def test_fine(): pass\n" +
		"def test_old(): assert False\n" +
		"def test_refund(): assert shop.refund(1) == 1\n"
	repo := shopRepo(t, files{"test_shop.py": tests}).Commit(files{"shop.py": dearer["shop.py"]})
	report := run(t, repo, review.Options{Commands: review.Commands{Test: []string{"pytest -x"}}})
	expect(t, report, review.Inconclusive, "old test_shop.py:3", "doubt pytest -x stopped before")
}

func TestPytestCannotSetUpASuite(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-c", "import pip, pytest")
	const tests = "import shop\n" +
		"def test_fine(): pass\n" +
		"class TestShop:\n" +
		"    def setup_class(cls): raise OSError('no database')\n" +
		"    def test_refund(self): assert shop.refund(1) == 1\n"
	repo := shopRepo(t, files{"test_shop.py": tests}).Commit(files{"shop.py": dearer["shop.py"]})
	expect(t, run(t, repo, review.Options{}), review.Inconclusive,
		"old test_shop.py:5", "doubt test_shop.TestShop: test_refund fails on both sides")
}

func TestAnOldFailureEndsANodeScript(t *testing.T) {
	t.Parallel()
	need(t, "node", "--version")
	repo := gitrig.New(t, files{
		"package.json": `{"scripts": {"test": "sh first && sh second"}}`,
		"first":        "echo 1..2; echo ok 1 fine; echo not ok 2 old; false",
		"second":       "echo 1..1; echo ok 1 works",
	})
	repo.Commit(files{"second": "echo 1..1; echo not ok 1 works; false"})
	expect(t, run(t, repo, review.Options{}), review.Inconclusive, "old old", "doubt npm test stopped before")
}

func TestAScriptsFolderIsItsOwn(t *testing.T) {
	t.Parallel()
	need(t, "node", "--version")
	const header = "const test = require('node:test');\n"
	const passes = header + "test('works', () => {});\n"
	const scripts = `"test": "npm run inner && npm run outer", ` +
		`"inner": "cd inner && node --test a.test.js", "outer": "node --test a.test.js"`
	repo := gitrig.New(t, files{
		"package.json": `{"scripts": {` + scripts + `}}`, "a.test.js": passes, "inner/a.test.js": passes,
	})
	repo.Commit(files{"a.test.js": passes + "test('breaks', () => { throw 1 });\n"})
	expect(t, run(t, repo, review.Options{Reruns: -1}), review.Block, "new a.test.js:3 breaks")
}

func TestTheHeadsSettingsSkipATest(t *testing.T) {
	t.Parallel()
	need(t, "node", "--version")
	const tests = "const test = require('node:test');\n" +
		"test('fine', () => {});\n" +
		"test('doubles', () => require('assert').equal(require('./calc'), 2));\n"
	repo := gitrig.New(t, files{
		"package.json": `{"scripts": {"test": "node --test"}}`, "calc.js": "module.exports = 2;\n", "a.test.js": tests,
	})
	repo.Commit(files{
		"package.json": `{"scripts": {"test": "node --test --test-name-pattern=fine"}}`,
		"calc.js":      "module.exports = 3;\n",
	})
	report := run(t, repo, review.Options{})
	report.TestEdits = nil // Only some versions of Node list the test as skipped.
	expect(t, report, review.Inconclusive, "doubt 1 test passed on the base and did not run")
}
