package review_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
)

// In each language, the tests check add, run big without checking it, and never run pay. They also
// check that sub gives 1, until the change breaks it and deletes that test.
func TestEvidence(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		need                 []string
		files                files
		source, tests, ofSub string
		gap, cause, missed   int
	}{
		"Python": {
			need: []string{"python3", "-m", "venv", "--help"}, source: "calc.py", tests: "test_calc.py", gap: 10, cause: 13, missed: 7,
			files: files{
				"calc.py": "\"\"\"Sums.\"\"\"\nfrom __future__ import annotations\ndef add(a, b):\n    return b + a\n\ndef big(a):\n    return a > 8\n\n" +
					"def pay(a, b):\n    return a * b\n\ndef sub(a, b):\n    return a - b\n",
				"test_calc.py": "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self):\n        calc.big(1)\n        self.assertEqual(calc.add(1, 2), 3)\n",
			},
			ofSub: "    def test_sub(self):\n        self.assertEqual(calc.sub(3, 2), 1)\n",
		},
		"Node": {
			need: []string{"node", "--version"}, source: "calc.js", tests: "calc.test.js", gap: 8, cause: 11, missed: 5,
			files: files{
				"package.json": `{"scripts": {"test": "npm run test:unit", "test:unit": "node --test"}}`,
				"calc.js": "exports.add = (a, b) => { // 🙂\n  return b + a\n}\nexports.big = (a) => {\n  return a > 8\n}\n" +
					"exports.pay = (a, b) => {\n  return a * b\n}\nexports.sub = (a, b) => {\n  return a - b\n}\n",
				"calc.test.js": "const test = require('node:test'), assert = require('assert'), calc = require('./calc')\n" +
					"test('add', () => {\n  calc.big(1)\n  assert.equal(calc.add(1, 2), 3)\n})\n",
			},
			ofSub: "test('sub', () => {\n  assert.equal(calc.sub(3, 2), 1)\n})\n",
		},
		"Go": {
			need: []string{"go", "version"}, source: "calc.go", tests: "calc_test.go", gap: 9, cause: 12, missed: 6,
			files: files{
				"go.mod": "module example.test/calc\n\ngo 1.22\n",
				"calc.go": "package calc\nfunc add(a, b int) int {\n\treturn b + a\n}\nfunc big(a int) bool {\n\treturn a > 8\n}\n" +
					"func pay(a, b int) int {\n\treturn a * b\n}\nfunc sub(a, b int) int {\n\treturn a - b\n}\n",
				"calc_test.go": "package calc\nimport \"testing\"\nfunc TestAdd(t *testing.T) {\n\tif big(1); add(1, 2) != 3 { t.Fail() }\n}\n",
			},
			ofSub: "func TestSub(t *testing.T) {\n\tif sub(3, 2) != 1 { t.Fail() }\n}\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			need(t, c.need...)
			head := files{
				c.tests:  c.files[c.tests],
				c.source: strings.NewReplacer("b + a", "a + b", "a > 8", "a > 9", "a * b", "a / b", "a - b", "b - a").Replace(c.files[c.source]),
			}
			c.files[c.tests] += c.ofSub
			c.files[".tiffin-review.toml"] = "block = ['mutation']"
			report := run(t, gitrig.New(t, c.files).Commit(head), review.Options{Mutations: 2, Sandbox: core.Spec{Env: goSettings(t)}})

			at := func(line int) string { return fmt.Sprint(c.source, ":", line) }
			expect(t, report, review.Block, "deleted "+c.tests, "old test "+c.tests+":6 broken by ["+at(c.cause)+"]")
			says(t, report, "1 missed mutation. The tests ran 2 of 4 changed lines")
			says(t, report, "The tests caught 1 of 2 mutations")
			if got, want := fmt.Sprint(report.Coverage.Gaps), fmt.Sprint([]string{at(c.gap), at(c.cause)}); got != want {
				t.Errorf("the gaps are %s, want %s", got, want)
			}
			if !slices.ContainsFunc(report.Mutations, func(m review.Mutation) bool { return !m.Caught && m.Line == c.missed }) {
				t.Errorf("the mutations are %+v", report.Mutations)
			}
		})
	}
}

const (
	shop     = "def price(n):\n    return n * 10\n\n\ndef refund(n):\n    return n\n"
	shopTest = "import unittest, shop\nclass T(unittest.TestCase):\n    def test_price(self):\n        self.assertEqual(shop.price(1), 10)\n"
)

// shopRepo returns a Python project whose tests check price, and not refund.
func shopRepo(t *testing.T, more files) gitrig.Repo {
	need(t, "python3", "-m", "venv", "--help")
	all := files{"shop.py": shop, "test_shop.py": shopTest}
	maps.Copy(all, more)
	return gitrig.New(t, all)
}

func TestAPassSaysThatTheChangeNeverRan(t *testing.T) {
	t.Parallel()
	broken := files{"shop.py": strings.Replace(shop, "return n\n", "# Soon.\n    return 1 / 0\n", 1)}
	report := run(t, shopRepo(t, nil).Commit(broken), review.Options{Mutations: 5})
	expect(t, report, review.Pass)
	for _, format := range []review.Format{review.Text, review.Markdown, review.SARIF, review.RDJSON} {
		var text strings.Builder
		if err := report.Write(&text, format); err != nil || !strings.Contains(text.String(), "The tests never ran the 1 changed line") {
			t.Errorf("%s: %v\n%s", format, err, &text)
		}
	}
	strict := shopRepo(t, files{".tiffin-review.toml": "block = ['uncovered']"})
	expect(t, run(t, strict.Commit(broken), review.Options{}), review.Block)
}

func TestAScriptIsNotTakenForUnrun(t *testing.T) {
	t.Parallel()
	const test = "import subprocess, unittest\nclass T(unittest.TestCase):\n    def test_cli(self):\n        subprocess.check_call(['python', 'cli.py'])\n"
	report := run(t, shopRepo(t, files{"test_cli.py": test, "cli.py": "print(1)\n"}).Commit(files{"cli.py": "print(2)\n"}), review.Options{})
	if c := report.Coverage; c == nil || c.NotRun > 0 || c.Unmeasured != 1 {
		t.Errorf("the coverage is %+v", c)
	}
}

func TestALoadErrorIsNoPass(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-c", "import pytest")
	repo := shopRepo(t, files{"test_shop.py": "import absent\n" + shopTest, "test_other.py": "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"})
	repo.Commit(files{"shop.py": strings.Replace(shop, "10", "11", 1)})
	for _, command := range []string{"pytest", "python -m unittest -v"} {
		report := run(t, repo, review.Options{Commands: review.Commands{Test: []string{command}}})
		expect(t, report, review.Inconclusive, "old test_shop.py:1", "doubt")
		if len(report.Doubts) == 0 || !strings.Contains(report.Doubts[0].Output, "No module named 'absent'") {
			t.Errorf("%s: the doubts are %q", command, report.Doubts)
		}
	}
}

func TestOnlyWhatFailedRunsAgain(t *testing.T) {
	t.Parallel()
	const tests = `import unittest, shop
class Order(unittest.TestCase):
    def test_1(self):
        open("/state/runs", "a").write("x")
        shop.used = True
    def test_2(self):
        self.assertEqual(shop.refund(1), 1)
`
	// A failure that needs the other test must not pass for flaky because it passes alone.
	for fault, wantRuns := range map[string]int{"return 0": 2, `return n + ("used" in globals())`: 4} {
		mounts := stateMount(t)
		repo := shopRepo(t, files{"test_order.py": tests}).Commit(files{"shop.py": strings.Replace(shop, "return n\n", fault+"\n", 1)})
		expect(t, run(t, repo, review.Options{Sandbox: core.Spec{Mounts: mounts}}), review.Block, "new test_order.py:6")
		if runs, err := os.ReadFile(mounts[0].Source + "/runs"); err != nil || len(runs) != wantRuns {
			t.Errorf("%s: the test that passes ran %d times, want %d: %v", fault, len(runs), wantRuns, err)
		}
	}
}

func TestColoursAndSubtests(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-c", "import pytest")
	repo := gitrig.New(t, files{
		"a/pytest.ini": "[pytest]\naddopts = --color=yes\n", "a/lib.py": "V = 1\n", "b/lib.py": "V = 1\n",
		"a/test_a.py": "import lib\ndef test_v():\n    assert [lib.V] == [1]\n",
		"b/test_b.py": "import unittest, lib\nclass T(unittest.TestCase):\n    def test_v(self):\n        for name in 'alpha', 'beta':\n" +
			"            with self.subTest(msg=name):\n                self.assertEqual(lib.V, 1)\n",
	}).Commit(files{"a/lib.py": "V = 2\n", "b/lib.py": "V = 2\n"})
	report := run(t, repo, review.Options{Reruns: 1, Commands: review.Commands{Test: []string{"cd a && pytest", "cd b && python -m unittest -v"}}})
	expect(t, report, review.Block, "new a/test_a.py:2", "new b/test_b.py:3 test_b.T: test_v [alpha]", "new b/test_b.py:3 test_b.T: test_v [beta]")
	if output := report.Failures[0].Output; strings.Contains(output, "[0m") || !strings.Contains(output, "assert [2] == [1]") {
		t.Errorf("the output is %q", output)
	}
}
