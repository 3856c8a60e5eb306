package review_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// An index is a Python package index with two versions of one module.
type index struct {
	address  string
	files    files
	requests atomic.Int32
}

func newIndex(t *testing.T, name, first, second string) *index {
	i := &index{files: files{}}
	for version, source := range map[string]string{"1.0": first, "2.0": second} {
		wheel, info := name+"-"+version+"-py3-none-any.whl", name+"-"+version+".dist-info/"
		i.files["/"+name+"/"] += `<!DOCTYPE html><a href="/` + wheel + `">` + wheel + "</a>"
		i.files["/"+wheel] = zipped(t, files{
			name + ".py":      source,
			info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n",
			info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			info + "RECORD":   "",
		})
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.requests.Add(1)
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Cache-Control", "no-store")
		fmt.Fprint(w, i.files[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	i.address = strings.Replace(server.URL, "http://127.0.0.1", "host.tiffin.internal", 1)
	return i
}

func (i *index) spec() core.Spec {
	return core.Spec{
		Network: core.Network{Allow: []string{i.address}},
		Env:     map[string]string{"PIP_INDEX_URL": "http://" + i.address + "/", "PIP_TRUSTED_HOST": i.address},
	}
}

// rigged returns the folder that a variable of the rig's names, mounted at its own path.
func rigged(t *testing.T, variable string) (dir string, mounts []core.Mount) {
	dir = os.Getenv(variable)
	if dir == "" {
		testrig.Missing(t, "%s is not set: .ci/rigs/80-review.sh installs what it names", variable)
	}
	return dir, []core.Mount{{Source: dir, Target: dir}}
}

// The newest version of a package keeps a test file from loading, and so would hide its failure.
func TestLockFiles(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-c", "import pip")
	start := func(t *testing.T, lock func(*index) files) (*index, gitrig.Repo) {
		i := newIndex(t, "helper", "", "raise ImportError")
		all := lock(i)
		all["test_shop.py"] = "import helper\n" + shopTest
		return i, shopRepo(t, all).Commit(files{"shop.py": strings.Replace(shop, "10", "11", 1)})
	}

	t.Run("Poetry, whose set-up is cached", func(t *testing.T) {
		t.Parallel()
		i, repo := start(t, func(*index) files {
			return files{
				"pyproject.toml": "[tool.poetry.group.dev.dependencies]\nhelper = '*'\n",
				"poetry.lock":    "[[package]]\nname = 'helper'\nversion = '1.0'\n",
			}
		})
		client, opts := testrig.Client(t), review.Options{Sandbox: i.spec(), Reruns: -1}
		expect(t, runWith(t, client, repo, opts), review.Block, "new test_shop.py:4")
		i.requests.Store(0)
		expect(t, runWith(t, client, repo.Commit(files{"shop.py": shop + "# Mended.\n"}), opts), review.Pass)
		if n := i.requests.Load(); n > 0 {
			t.Errorf("the second review made %d requests of the index", n)
		}
		repo.Commit(files{"poetry.lock": "[[package]]\nname = 'helper'\nversion = '2.0'\n"})
		expect(t, runWith(t, client, repo, opts), review.Block, "new test_shop.py:1")
	})

	t.Run("uv", func(t *testing.T) {
		t.Parallel()
		tools, mounts := rigged(t, "TIFFIN_TEST_REVIEW_TOOLS")
		i, repo := start(t, func(i *index) files {
			const wheel = "/helper-1.0-py3-none-any.whl"
			return files{
				"pyproject.toml": "[project]\nname = 'shop'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['helper']\n",
				"uv.lock": fmt.Sprintf(`version = 1
requires-python = ">=3.8"
[[package]]
name = "helper"
version = "1.0"
source = { registry = "http://%s" }
wheels = [{ url = "http://%[1]s%s", hash = "sha256:%x" }]
[[package]]
name = "shop"
version = "1"
source = { virtual = "." }
dependencies = [{ name = "helper" }]
`, i.address, wheel, sha256.Sum256([]byte(i.files[wheel]))),
			}
		})
		spec := i.spec()
		spec.Mounts, spec.Env["PATH"] = mounts, tools+"/bin:"+os.Getenv("PATH")
		expect(t, run(t, repo, review.Options{Sandbox: spec, Reruns: -1}), review.Block, "new test_shop.py:4")
	})
}

// The linter's second version has a rule that the change breaks.
func TestAPinnedLinter(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-c", "import pip")
	i := newIndex(t, "ruff", "", "if __name__ == '__main__' and 'lambda' in open('shop.py').read(): exit('shop.py:7:1: E731 no')")
	repo := shopRepo(t, files{
		"ruff.toml":               "",
		".pre-commit-config.yaml": "repos:\r\n  - repo: https://github.com/astral-sh/ruff-pre-commit\r\n    rev: v1.0\r\n",
	}).Commit(files{"shop.py": shop + "tax = lambda n: n\n"})
	expect(t, run(t, repo, review.Options{Sandbox: i.spec()}), review.Pass)
	repo.Commit(files{".pre-commit-config.yaml": "- repo: https://github.com/astral-sh/ruff-pre-commit\n  rev: v2.0\n"})
	expect(t, run(t, repo, review.Options{Sandbox: i.spec()}), review.Block, "new shop.py:7 E731")
}

func TestMocha(t *testing.T) {
	t.Parallel()
	tools, mounts := rigged(t, "TIFFIN_TEST_REVIEW_TOOLS")
	repo := gitrig.New(t, files{
		"package.json": `{"scripts": {"test": "` + tools + `/node_modules/.bin/mocha --bail --reporter spec"}}`,
		"calc.js":      "module.exports = 2\n",
		"test/calc.js": "const assert = require('assert'), two = require('../calc')\ndescribe('calc', () => {\n" +
			"  it('is old', () => assert.equal(two, 1))\n  it('is (2)', () => assert.equal(two, 2))\n" +
			"  for (const n of [4]) it(`halves ${n}`, () => assert.equal(two, n / 2))\n})\n",
	}).Commit(files{"calc.js": "module.exports = 3\n"})
	expect(t, run(t, repo, review.Options{Reruns: 1, Sandbox: core.Spec{Mounts: mounts}}), review.Block,
		"old test/calc.js:3", "new test/calc.js:4 calc: is (2)", "new test/calc.js:5 calc: halves 4")
}

func TestCMake(t *testing.T) {
	t.Parallel()
	need(t, "cmake", "--version")
	repo := gitrig.New(t, files{
		"CMakeLists.txt": "cmake_minimum_required(VERSION 3.21)\nproject(a C)\noption(A_BUILD_TESTS \"\" OFF)\n" +
			"if(A_BUILD_TESTS)\nenable_testing()\nadd_executable(t t.c)\nadd_test(works t)\nendif()\n",
		"t.c": "int main(void) { return 0; }\n",
	}).Commit(files{"t.c": "int main(void) { return 1; }\n"})
	expect(t, run(t, repo, review.Options{Reruns: 1}), review.Block, "new works")
}

// The rig's Maven repository, served on loopback, stands in for Maven Central.
func TestJava(t *testing.T) {
	t.Parallel()
	tools, mounts := rigged(t, "TIFFIN_TEST_REVIEW_TOOLS")
	server := httptest.NewServer(http.FileServer(http.Dir(tools + "/maven")))
	t.Cleanup(server.Close)
	registry := strings.Replace(server.URL, "http://127.0.0.1", "host.tiffin.internal", 1)
	pom, err := os.ReadFile("testdata/maven/pom.xml")
	if err != nil {
		t.Fatal(err)
	}
	for name, project := range map[string]files{
		"Maven": {
			"pom.xml":           string(pom),
			".mvn/maven.config": "--settings=settings.xml",
			"settings.xml":      "<settings><mirrors><mirror><id>rig</id><mirrorOf>*</mirrorOf><url>http://" + registry + "</url></mirror></mirrors></settings>",
		},
		"Gradle": {
			"build.gradle": "plugins { id 'java' }\nrepositories { maven { url 'http://" + registry + "'; allowInsecureProtocol true } }\n" +
				"dependencies { testImplementation 'junit:junit:4.13.2' }\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const source = "src/main/java/Calc.java"
			project[source] = "class Calc { static int two() { return 2; } }\n"
			project["src/test/java/CalcTest.java"] = "public class CalcTest {\n  @org.junit.Test\n  public void isTwo() {\n" +
				"    org.junit.Assert.assertEquals(2, Calc.two());\n  }\n}\n"
			repo := gitrig.New(t, project).Commit(files{source: strings.Replace(project[source], "2", "3", 1)})
			spec := core.Spec{
				Mounts: mounts, Network: core.Network{Allow: []string{registry}},
				Env: map[string]string{"PATH": tools + "/bin:" + os.Getenv("PATH"), "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"},
			}
			expect(t, run(t, repo, review.Options{Sandbox: spec, Reruns: -1}), review.Block, "new src/test/java/CalcTest.java:3 CalcTest: isTwo")
		})
	}
}
