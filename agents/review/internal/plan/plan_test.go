package plan

import (
	"cmp"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

type tree map[string]string

func (t tree) Names() []string         { return slices.Sorted(maps.Keys(t)) }
func (t tree) Has(name string) bool    { _, ok := t[name]; return ok }
func (t tree) Read(name string) string { return t[name] }

func TestDetect(t *testing.T) {
	const (
		pytest   = "def test_a(): pass"
		unittest = "class T(TestCase):\n    def test_a(self): pass"
		jest     = `{"scripts": {"test": "tsc && jest --ci"}, "devDependencies": {"jest": "29"}}`
	)
	monorepo := tree{
		"api/go.mod": "", "api/cmd/a.go": "", "api/testdata/go.mod": "", "api/testdata/a.go": "", "tools/go.mod": "",
		"web/package.json": jest, "web/node_modules/x/package.json": jest, "package.json": `{"scripts": {"lint": "x"}}`,
	}
	goSteps := "go mod download (in api); go build ./... (in api); go vet ./... (in api); "
	for name, c := range map[string]struct {
		files  tree
		dir    string
		config Config
		want   string
	}{
		"a monorepo":            {files: monorepo, want: "npm install (in web); npm test (in web); " + goSteps + "go test ./... (in api)"},
		"one of its folders":    {files: monorepo, dir: "web", want: "npm install (in web); npm test (in web)"},
		"a folder in a project": {files: monorepo, dir: "api/cmd", want: goSteps + "go test ./... (in api)"},
		"commands that are given": {
			files: monorepo, dir: "web", config: Config{Setup: []string{""}, Test: []string{"a", "b"}}, want: "a (in web); b (in web)",
		},
		"a Cargo workspace": {
			files: tree{"Cargo.toml": "[workspace]", "a/Cargo.toml": ""},
			want:  "cargo fetch; cargo build --workspace; cargo clippy --workspace; cargo test --workspace",
		},
		"a pnpm workspace": {
			files: tree{"package.json": `{"scripts": {"test": "pnpm -r test", "build": "x"}}`, "pnpm-lock.yaml": "", "pnpm-workspace.yaml": "", "a/package.json": jest, "b/package.json": "{}"},
			want:  "pnpm install; pnpm run build; pnpm test (in a)",
		},
		"a build and no tests": {files: tree{"package.json": `{"scripts": {"build": "tsc"}}`}, want: "npm run build"},
		"yarn 1":               {files: tree{"package.json": jest, "yarn.lock": ""}, want: "yarn install --frozen-lockfile; yarn test"},
		"yarn 4":               {files: tree{"package.json": jest, "yarn.lock": "__metadata:"}, want: "yarn install; yarn test"},
		"npm's lock":           {files: tree{"package.json": jest, "package-lock.json": ""}, want: "npm ci; npm test"},
		"npm's sample":         {files: tree{"package.json": `{"scripts": {"test": "echo no test specified"}}`, "test/a.mjs": ""}, want: "node --test"},
		"unittest":             {files: tree{"test_a.py": unittest, "docs/requirements.txt": ""}, want: "python -m unittest discover"},
		"Django":               {files: tree{"manage.py": "", "a/tests.py": unittest, "requirements.txt": ""}, want: "pip install -r requirements.txt; python manage.py test"},
		"a Python package": {
			files: tree{"tests/test_a.py": pytest, "tests/requirements.txt": "", "pyproject.toml": `[build-system]
[project.optional-dependencies]
dev = []
tests = []
[dependency-groups]
dev = ["a>=1", {include-group = "b"}]
b = ["c", {include-group = "dev"}]
[tool.ruff]
`},
			want: "pip install -r tests/requirements.txt 'a>=1' c -e '.[tests]'; pip install pytest; pip install ruff; python -m ruff check; python -m pytest",
		},
		"a Python application": {
			files: tree{"a/pyproject.toml": "[project]\ndependencies = ['b']", "a/a_test.py": pytest},
			want:  "pip install b (in a); pip install pytest (in a); python -m pytest (in a)",
		},
		"a script that calls others": {
			files: tree{"package.json": `{"scripts": {"test": "npm run lint && tsd && run-s unit e2e", "lint": "xo", "unit": "ava", "e2e": "mocha -b", "typecheck": "tsc"}}`},
			want:  "npm run lint; npm run typecheck; tsd; ava; mocha -b",
		},
		"a script that calls itself": {files: tree{"package.json": `{"scripts": {"test": "npm test"}}`}, want: "npm test"},
		"uv, and linters that pre-commit pins": {
			files: tree{
				"pyproject.toml": "[tool.ruff]\n[tool.mypy]\n", "uv.lock": "", "test_a.py": pytest,
				".pre-commit-config.yaml": "repos:\n- repo: https://github.com/astral-sh/ruff-pre-commit\n  rev: " + strings.Repeat("1", 40) +
					"  # frozen: v0.4.1\n- repo: https://github.com/pre-commit/mirrors-mypy\n  rev: 'v1.8.0'\n",
			},
			want: "uv sync; pip install ruff==0.4.1; pip install mypy==1.8.0; pip install pytest; python -m ruff check; python -m mypy; python -m pytest",
		},
		"Maven with modules, beside Gradle": {
			files: tree{"pom.xml": "", "core/pom.xml": "", "build.gradle": ""}, want: "download Maven's dependencies; mvn test-compile; mvn test",
		},
		"Gradle":                     {files: tree{"settings.gradle.kts": "", "a/build.gradle.kts": ""}, want: "download Gradle's dependencies; gradle testClasses; gradle test"},
		"CMake":                      {files: tree{"CMakeLists.txt": "", "tests/CMakeLists.txt": "add_test(a a)"}, want: "cmake; cmake --build; ctest"},
		"CMake with no test":         {files: tree{"CMakeLists.txt": "project(a)"}},
		"a stray test":               {files: tree{"go.mod": "", "scripts/test_a.py": pytest}},
		"a script named like a test": {files: tree{"testdata.py": "print(1)"}},
	} {
		var got []string
		for _, step := range Detect(c.files, cmp.Or(c.dir, "."), c.config) {
			if step.Kind != Prepare && step.Kind != Warm && step.Kind != Fetch {
				got = append(got, step.String())
			}
		}
		want := strings.FieldsFunc(strings.ReplaceAll(c.want, "; ", ";"), func(r rune) bool { return r == ';' })
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestQuote(t *testing.T) {
	words := []string{"a", "", "a b", "it's", "a$(b)c", "*", "a;b", "\n", "é"}
	out, err := exec.Command("sh", "-c", "printf '%s|' "+Quote(words...)).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

func TestNodeScriptsThatCannotBeFollowed(t *testing.T) {
	for name, c := range map[string]struct{ scripts, want string }{
		"a list of scripts that are missing": {`"test": "npm run all", "all": "run-s gone"`, "run-s gone"},
		"one missing among others":           {`"test": "run-s gone unit", "unit": "ava"`, "run-s gone unit"},
		"a call in another folder":           {`"test": "cd a && npm run unit", "unit": "ava"`, "cd a && npm run unit"},
		"a linter before a semicolon":        {`"test": "eslint .; mocha"`, "eslint .; mocha --no-bail"},
		"a linter that is allowed to fail":   {`"test": "eslint . || true && ava"`, "ava --no-fail-fast"},
	} {
		t.Run(name, func(t *testing.T) {
			steps := Detect(tree{"package.json": `{"scripts": {` + c.scripts + `}}`}, ".", Config{}).Of(Test)
			if len(steps) != 1 {
				t.Fatalf("there are %d test steps, want 1", len(steps))
			}
			if script := strings.ReplaceAll(steps[0].Script, markReached+" && ", ""); !strings.Contains(script, c.want) {
				t.Errorf("the script lacks %q:\n%s", c.want, script)
			}
		})
	}
}

func TestVitestGoesOnAfterAFailure(t *testing.T) {
	for _, c := range []struct {
		script, version string
		want            []string
	}{
		{"vitest run", "^3.0.0", []string{"--bail=0"}},
		{"vitest --bail 1 run", "^1.6.0", []string{"--bail=0"}},
		{"vitest run", "^0.28.0", nil},
	} {
		manifest := `{"scripts": {"test": "` + c.script + `"}, "devDependencies": {"vitest": "` + c.version + `"}}`
		script := Detect(tree{"package.json": manifest}, ".", Config{}).Of(Test)[0].Script
		got := slices.DeleteFunc(strings.Fields(script), func(word string) bool { return !strings.Contains(word, "bail") })
		if !slices.Equal(got, c.want) || !strings.Contains(script, "vitest run") {
			t.Errorf("%s with Vitest %s became %s", c.script, c.version, script)
		}
	}
}

func TestANodeScriptThatCallsItselfStaysShort(t *testing.T) {
	manifest := `{"scripts": {"test": "` + strings.Repeat("npm test && ", 3) + `npm test"}}`
	steps := Detect(tree{"package.json": manifest}, ".", Config{}).Of(Test)
	if len(steps) != 1 {
		t.Fatalf("there are %d test steps, want 1", len(steps))
	}
	if size := len(steps[0].Script); size > 10_000 {
		t.Errorf("the script has %d bytes", size)
	}
}
