package review_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
)

// In each case only version 1.0 of helper loads, and that is the one locked for Linux.
func TestLockFilesWithMarkers(t *testing.T) {
	t.Parallel()
	need(t, "python3", "-c", "import pip")
	const needsHelper = "[project]\nname = 'shop'\ndependencies = ['helper']\n"
	for name, lock := range map[string]files{
		"Pipenv": {"Pipfile.lock": `{
			"default": {
				"helper": {"version": "==1.0"},
				"pywin32": {"version": "==306", "markers": "sys_platform == 'win32'"}
			},
			"develop": {"helper": {"version": "==2.0"}}
		}`},
		"Poetry": {"pyproject.toml": needsHelper, "poetry.lock": `
[[package]]
name = "helper"
version = "1.0"
markers = {main = 'sys_platform == "linux"', dev = 'sys_platform == "darwin"'}
[[package]]
name = "helper"
version = "2.0"
markers = 'sys_platform == "win32"'
`},
		"pylock": {"pyproject.toml": needsHelper, "pylock.toml": `
[[packages]]
name = "helper"
version = "1.0"
marker = "sys_platform != 'win32'"
[[packages]]
name = "helper"
version = "2.0"
marker = "sys_platform == 'win32'"
`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := newIndex(t, "helper", "", "raise ImportError")
			lock["test_shop.py"] = "import helper\n" + shopTest
			repo := shopRepo(t, lock).Commit(files{"shop.py": strings.Replace(shop, "10", "11", 1)})
			expect(t, run(t, repo, review.Options{Sandbox: i.spec(), Reruns: -1}), review.Block, "new test_shop.py:4")
		})
	}
}

// The members of a uv workspace have no lock file of their own.
func TestAMemberOfAUVWorkspace(t *testing.T) {
	t.Parallel()
	tools, mounts := rigged(t, "TIFFIN_TEST_REVIEW_TOOLS")
	i := newIndex(t, "helper", "", "raise ImportError")
	const wheel = "/helper-1.0-py3-none-any.whl"
	repo := gitrig.New(t, files{
		"pyproject.toml": "[tool.uv.workspace]\nmembers = ['packages/*']\n",
		"uv.lock": fmt.Sprintf(`version = 1
requires-python = ">=3.8"
[manifest]
members = ["shop"]
[[package]]
name = "helper"
version = "1.0"
source = { registry = "http://%s" }
wheels = [{ url = "http://%[1]s%s", hash = "sha256:%x" }]
[[package]]
name = "shop"
version = "1"
source = { virtual = "packages/shop" }
dependencies = [{ name = "helper" }]
`, i.address, wheel, sha256.Sum256([]byte(i.files[wheel]))),
		"packages/shop/pyproject.toml": "[project]\nname = 'shop'\nversion = '1'\n" +
			"requires-python = '>=3.8'\ndependencies = ['helper']\n",
		"packages/shop/shop.py":      shop,
		"packages/shop/test_shop.py": "import helper\n" + shopTest,
	}).Commit(files{"packages/shop/shop.py": strings.Replace(shop, "10", "11", 1)})

	spec := i.spec()
	spec.Mounts = mounts
	spec.Env["PATH"] = tools + "/bin:" + os.Getenv("PATH")
	report := run(t, repo, review.Options{Sandbox: spec, Reruns: -1})
	expect(t, report, review.Block, "new packages/shop/test_shop.py:4")
}
