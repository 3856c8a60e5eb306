package review_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/modelrig"
)

// A project has a function that doubles, a test of that, and a test that fails.
type project struct {
	files   files
	sandbox core.Spec
	api     modelrig.API
	// source holds "n * 2". fresh and old are the two tests, as facts of a report.
	source, fresh, old string
	// probe returns a test, for probeFile and probeCommand, that doubling n gives want.
	probe                   func(n, want int) string
	probeFile, probeCommand string
}

// check breaks a project, has a model judge and mend that, and reviews the result.
func (p project) check(t *testing.T) {
	repo := gitrig.New(t, p.files)
	repo.Commit(files{p.source: strings.Replace(p.files[p.source], "n * 2", "n * n", 1)})
	model := p.api.Start(t,
		claim("wrong for 5", p.source, p.probeCommand, "test_file", p.probeFile, "test_content", p.probe(5, 10)),
		claim("wrong for 2", p.source, p.probeCommand, "test_file", p.probeFile, "test_content", p.probe(2, 4)),
		done,
		call("edit_file", args{"path": p.source, "old_text": "n * n", "new_text": "n + n"}),
		done,
	)
	report := run(t, repo, review.Options{Sandbox: p.sandbox, Model: model, Fix: true, Reruns: 1})
	expect(t, report, review.Block, "new "+p.fresh, "old "+p.old,
		"fault "+p.source+":1 wrong for 5", "advice "+p.source+":1 wrong for 2: the reproducer passes on the head")
	says(t, report, "The tests ran 1 of 1 changed line")
	fix := report.Fix
	if fix == nil || !fix.Verified || len(fix.TestEdits) > 0 || strings.Count(fix.Patch, "diff --git") != 1 {
		t.Fatalf("the fix is %+v", fix)
	}
	if status := repo.Git("status", "--porcelain", "--ignored"); status != "" {
		t.Errorf("the checkout changed:\n%s", status)
	}
	expect(t, run(t, repo.Apply(fix.Patch).Commit(nil), review.Options{Sandbox: p.sandbox}), review.Pass, "old "+p.old)
}

// goSum returns the hash that go.sum has for some files.
func goSum(content files) string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(content)) {
		fmt.Fprintf(sum, "%x  %s\n", sha256.Sum256([]byte(content[name])), name)
	}
	return "h1:" + base64.StdEncoding.EncodeToString(sum.Sum(nil))
}

// goSettings returns variables for Go under which the host's build cache has the standard library.
// Each sandbox would otherwise compile that for itself.
func goSettings(t *testing.T) map[string]string {
	if err := warmGoCache(); err != nil {
		t.Fatal(err)
	}
	return map[string]string{"GOFLAGS": "-trimpath", "CGO_ENABLED": "0"}
}

var warmGoCache = sync.OnceValue(func() error {
	cmd := exec.Command("sh", "-c", "go vet ./internal/mutate && go test -cover -run '^$' ./internal/mutate")
	cmd.Env = append(os.Environ(), "GOFLAGS=-trimpath", "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
})

func TestGo(t *testing.T) {
	t.Parallel()
	const depMod = "module example.test/dep\n"
	dep := files{"example.test/dep@v1.0.0/go.mod": depMod, "example.test/dep@v1.0.0/dep.go": "package dep\n\nconst Zero = 0\n"}
	registry := serve(t, files{
		"/example.test/dep/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/example.test/dep/@v/v1.0.0.mod":  depMod,
		"/example.test/dep/@v/v1.0.0.zip":  zipped(t, dep),
	})
	probe := func(name string, n, want int) string {
		return fmt.Sprintf("\nfunc Test%s(t *testing.T) {\n\tif Double(%d) != %d {\n\t\tt.Fail()\n\t}\n}\n", name, n, want)
	}
	env := goSettings(t)
	env["GOPROXY"], env["GOSUMDB"] = "http://"+registry, "off"
	const header = "package calc\n\nimport \"testing\"\n"
	project{
		files: files{
			"go.mod":       "module example.test/calc\n\ngo 1.22\n\nrequire example.test/dep v1.0.0\n",
			"go.sum":       "example.test/dep v1.0.0 " + goSum(dep) + "\nexample.test/dep v1.0.0/go.mod " + goSum(files{"go.mod": depMod}) + "\n",
			"calc.go":      "package calc\n\nimport \"example.test/dep\"\n\nfunc Double(n int) int { return n * 2 + dep.Zero }\n",
			"calc_test.go": header + probe("Double", 3, 6) + probe("Old", 0, 1),
		},
		sandbox: core.Spec{Network: core.Network{Allow: []string{registry}}, Env: env},
		api:     modelrig.Google,
		source:  "calc.go", fresh: "calc_test.go:5 example.test/calc: TestDouble", old: "calc_test.go:11 example.test/calc: TestOld",
		probe:     func(n, want int) string { return header + probe("Probe", n, want) },
		probeFile: "probe_test.go", probeCommand: "go test -run Probe",
	}.check(t)
}

func TestPython(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-m", "venv", "--help")
	project{
		files: files{
			"src/calc.py": "def double(n):\n    return n * 2\n",
			"tests/test_calc.py": `import unittest
from calc import double
class Calc(unittest.TestCase):
    def test_double(self):
        """It has a docstring, and prints."""
        print("noise")
        self.assertEqual(double(3), 6)
    def test_old(self):
        self.assertEqual(double(0), 1)
`,
		},
		api:    modelrig.Anthropic,
		source: "src/calc.py", fresh: "tests/test_calc.py:4 test_calc.Calc: test_double", old: "tests/test_calc.py:8 test_calc.Calc: test_old",
		probe: func(n, want int) string {
			return fmt.Sprintf("from calc import double\nassert double(%d) == %d\n", n, want)
		},
		probeFile: "probe.py", probeCommand: "python probe.py",
	}.check(t)
}

func TestNode(t *testing.T) {
	t.Parallel()
	need(t, "node", "--version")
	const header = "const assert = require('assert'), double = require('./calc');\n"
	project{
		files: files{
			"web/package.json": `{"scripts": {"test": "node --test"}}`,
			"web/calc.js":      "module.exports = (n) => n * 2;\n",
			"web/calc.test.js": header + `const { describe, it } = require('node:test');
describe('calc', () => {
  it('doubles #3', () => assert.equal(double(3), 6));
  it('is old', () => assert.equal(double(0), 1));
});
`,
		},
		api:    modelrig.OpenAI,
		source: "web/calc.js", fresh: "web/calc.test.js:4 calc > doubles #3", old: "web/calc.test.js:5 calc > is old",
		probe:     func(n, want int) string { return header + fmt.Sprintf("assert.equal(double(%d), %d);\n", n, want) },
		probeFile: "web/probe.js", probeCommand: "node web/probe.js",
	}.check(t)
}

func TestPytestWithARegistry(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-c", "import pip, pytest")
	const wheel = "tiffindep-1.0-py3-none-any.whl"
	registry := serve(t, files{
		"/tiffindep/": `<!DOCTYPE html><a href="/` + wheel + `">` + wheel + `</a>`,
		"/" + wheel: zipped(t, files{
			"tiffindep.py":                     "TWO = 2\n",
			"tiffindep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiffindep\nVersion: 1.0\n",
			"tiffindep-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"tiffindep-1.0.dist-info/RECORD":   "",
		}),
	})
	repo := gitrig.New(t, files{
		"pytest.ini":    "[pytest]\naddopts = -x\n",
		"calc.py":       "def double(n):\n    return n * 2\ndef half(n):\n    return n / 2\n",
		"test_half.py":  "from calc import half\ndef test_half():\n    assert half(2) == 1\n",
		"test_moved.py": "def test_old():\n    assert False\n",
		"test_calc.py": `import os, urllib.request, pytest, calc
@pytest.mark.parametrize("n", [2, 3])
def test_double(n):
    assert calc.double(n) == n + n
def test_offline():
    with pytest.raises(OSError):
        urllib.request.urlopen(os.environ["PIP_INDEX_URL"] + "tiffindep/")
`,
	})
	repo.Git("mv", "test_moved.py", "test_elsewhere.py")
	repo.Commit(files{"requirements.txt": "tiffindep==1.0\n", "calc.py": "from tiffindep import TWO\ndef double(n):\n    return n ** TWO\n"})
	expect(t, run(t, repo, review.Options{Reruns: -1, Sandbox: core.Spec{
		Network: core.Network{Allow: []string{registry}}, Env: map[string]string{"PIP_INDEX_URL": "http://" + registry + "/", "PIP_TRUSTED_HOST": registry},
	}}), review.Block, "new test_calc.py:3 test_calc: test_double[3]", "new test_half.py:1 test_half", "old test_elsewhere.py:1")
}

func TestAnImagesOwnVirtualEnvironment(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-m", "venv", "--help")
	repo := gitrig.New(t, files{"test_a.py": "import unittest, preinstalled\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"})
	expect(t, run(t, repo.Commit(files{"new": ""}), review.Options{Sandbox: core.Spec{
		Mounts: []core.Mount{{Source: outerEnvironment(t), Target: "/venv"}}, Env: map[string]string{"PATH": "/venv/bin:/usr/bin:/bin"},
	}}), review.Pass)
}

// outerEnvironment makes a virtual environment with the module preinstalled.
func outerEnvironment(t *testing.T) string {
	dir := t.TempDir()
	const script = `python3 -m venv --without-pip "$1" && cd "$1"/lib/python*/site-packages && touch preinstalled.py && chmod -R a+rX "$1"`
	if output, err := exec.Command("sh", "-c", script, "sh", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return dir
}

func TestRust(t *testing.T) {
	t.Parallel()
	need(t, "cargo", "--version")
	const lib = `pub fn double(n: i32) -> i32 { n * 2 }
#[test]
fn doubles() { assert_eq!(double(3), 6); }
#[test]
fn old() { assert_eq!(double(0), 1); }
`
	repo := gitrig.New(t, files{"Cargo.toml": "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n", "src/lib.rs": lib})
	repo.Commit(files{"src/lib.rs": strings.Replace(lib, "n * 2", "n * n", 1)})
	expect(t, run(t, repo, review.Options{Reruns: -1}), review.Block, "new src/lib.rs:3 calc src/lib.rs: doubles", "old src/lib.rs:5")
}
