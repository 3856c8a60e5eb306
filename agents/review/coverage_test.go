package review_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/modelrig"
)

// Each change replaces 100 with 200, in one line that no test runs but that touches code which ran.
func TestALineBesideCodeThatRan(t *testing.T) {
	t.Parallel()
	const nodeTest = "require('node:test')('size', () => { require('./size').size(1) })\n"
	for name, c := range map[string]struct {
		need   []string
		source string
		line   int
		files  files
	}{
		"Go's else if": {
			need: []string{"go", "version"}, source: "size.go", line: 5,
			files: files{
				"go.mod": "module example.test/size\n\ngo 1.22\n",
				"size.go": "package size\nfunc size(n int) int {\n\tif n < 5 {\n\t\treturn 1\n" +
					"\t} else if n < 100 {\n\t\treturn 2\n\t}\n\treturn 3\n}\n",
				"size_test.go": "package size\nimport \"testing\"\nfunc TestSize(t *testing.T) { size(1) }\n",
			},
		},
		"a comment in JavaScript": {
			need: []string{"node", "--version"}, source: "size.js", line: 3,
			files: files{
				"package.json": `{"scripts": {"test": "node --test"}}`,
				"size.js":      "exports.size = (n) => n < 5 // 🙂\n  ? 1\n  : 100 // the most\nexports.unit = 'm'\n",
				"size.test.js": nodeTest,
			},
		},
		"JavaScript with a byte order mark": {
			need: []string{"node", "--version"}, source: "size.js", line: 3,
			files: files{
				"package.json": `{"scripts": {"test": "node --test"}}`,
				"size.js":      "\ufeffexports.size = (n) => {\r\n  if (n < 5) return 1\r\n  return 100\r\n}\r\n",
				"size.test.js": nodeTest,
			},
		},
		"a decorator in Python": {
			need: []string{"python3", "-m", "venv", "--help"}, source: "shop.py", line: 8,
			files: files{
				"shop.py":      shop + "def cached():\n    @cache(100)\n    def inner(): pass\n",
				"test_shop.py": shopTest,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			need(t, c.need...)
			repo := gitrig.New(t, c.files).Commit(files{c.source: strings.Replace(c.files[c.source], "100", "200", 1)})
			report := run(t, repo, review.Options{Sandbox: core.Spec{Env: goSettings(t)}})
			expect(t, report, review.Pass)
			want := fmt.Sprintf("[%s:%d]", c.source, c.line)
			if got := report.Coverage; got == nil || fmt.Sprint(got.Gaps) != want {
				t.Errorf("the coverage is %+v, want the gaps %s", got, want)
			}
		})
	}
}

// Set-up installs a copy of the code, as `pip install .` does, so no mutation reaches the tests.
func TestMutationsOfAnInstalledCopy(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-m", "venv", "--help")
	repo := gitrig.New(t, files{
		"src/shop.py":         shop,
		"test_shop.py":        shopTest,
		".tiffin-review.toml": "block = ['mutation']",
	}).Commit(files{"src/shop.py": strings.Replace(shop, "n * 10", "10 * n", 1)})
	install := review.Commands{Setup: []string{`cp src/shop.py "$VIRTUAL_ENV"/lib/python*/site-packages/`}}
	report := run(t, repo, review.Options{Commands: install, Mutations: 2})
	expect(t, report, review.Pass)
	if len(report.Mutations) > 0 || !hasNote(report, "a copy of src/shop.py") {
		t.Errorf("the mutations are %+v, and the notes %q", report.Mutations, report.Notes)
	}
}

// A Go test program that panics leaves no coverage data, while that of the other package says
// that it never ran the changed line.
func TestAPanicIsNotTakenForUnrun(t *testing.T) {
	t.Parallel()
	need(t, "go", "version")
	const (
		source = "package a\nfunc First(s []int) int {\n\treturn s[0]\n}\nfunc Other() {}\n"
		test   = "package a\nimport \"testing\"\nfunc TestFirst(t *testing.T) { First([]int{1}) }\n"
	)
	start := func(t *testing.T, more files) gitrig.Repo {
		more["go.mod"] = "module example.test/m\n\ngo 1.22\n"
		more["a/a.go"] = source
		more["b/b_test.go"] = "package b\nimport (\n\"testing\"\n\"example.test/m/a\"\n)\n" +
			"func TestOther(t *testing.T) { a.Other() }\n"
		return gitrig.New(t, more).Commit(files{"a/a.go": strings.Replace(source, "s[0]", "s[1]", 1)})
	}

	t.Run("in a test", func(t *testing.T) {
		t.Parallel()
		opts := review.Options{Reruns: 1, Sandbox: core.Spec{Env: goSettings(t)}}
		report := run(t, start(t, files{"a/a_test.go": test}), opts)
		expect(t, report, review.Block, "new a/a_test.go:3")
		if c := report.Coverage; c == nil || c.NotRun > 0 {
			t.Errorf("the coverage is %+v", c)
		}
	})

	t.Run("in a reproducer", func(t *testing.T) {
		t.Parallel()
		finding := claim("panics", "a/a.go", "go test ./...", "test_file", "a/a_test.go", "test_content", test)
		opts := review.Options{Model: modelrig.OpenAI.Start(t, finding, done), Sandbox: core.Spec{Env: goSettings(t)}}
		expect(t, run(t, start(t, files{}), opts), review.Block, "fault a/a.go:1 panics")
	})
}

// One test loads the file as it is. The other runs the changed line through a loader that wraps the file.
func TestAWrappedScriptIsNotTakenForUnrun(t *testing.T) {
	t.Parallel()
	need(t, "node", "--version")
	const source = "exports.size = () => {\n  return 100\n}\n"
	repo := gitrig.New(t, files{
		"package.json":  `{"scripts": {"test": "node --test"}}`,
		"size.js":       source,
		"plain.test.js": "require('node:test')('loads', () => { require('./size') })\n",
		"wrapped.test.js": "const filename = require.resolve('./size'), text = require('fs').readFileSync(filename)\n" +
			"const load = require('vm').runInThisContext(`(exports) => { ${text}; return exports }`, { filename })\n" +
			"require('node:test')('runs', () => { load({}).size() })\n",
	}).Commit(files{"size.js": strings.Replace(source, "100", "200", 1)})
	report := run(t, repo, review.Options{})
	expect(t, report, review.Pass)
	if c := report.Coverage; c == nil || c.NotRun > 0 || c.Unmeasured != 1 {
		t.Errorf("the coverage is %+v", c)
	}
}

// The second command runs the changed line, and leaves more data than the review reads.
func TestTooMuchDataIsNotTakenForUnrun(t *testing.T) {
	t.Parallel()
	const passes = `printf '1..1\nok 1 - a\n'; `
	commands := review.Commands{Test: []string{
		passes + `printf 'SF:a.c\nDA:1,0\n' >"${TIFFIN_COVERAGE:-.}/a.lcov"`,
		passes + `cd "${TIFFIN_COVERAGE:-.}"; printf 'SF:a.c\nDA:1,1\n' >a.lcov; truncate -s 129M a.lcov`,
	}}
	repo := gitrig.New(t, files{"a.c": "int a = 1;\n"}).Commit(files{"a.c": "int a = 2;\n"})
	report := run(t, repo, review.Options{Commands: commands})
	expect(t, report, review.Pass)
	if c := report.Coverage; c == nil || c.NotRun > 0 || c.Unmeasured != 1 {
		t.Errorf("the coverage is %+v", c)
	}
}
