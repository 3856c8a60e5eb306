package review_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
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
