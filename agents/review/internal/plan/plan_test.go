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
			want: "pip install -r tests/requirements.txt -e '.[tests]' 'a>=1' c; pip install pytest; pip install ruff; python -m ruff check; python -m pytest",
		},
		"a Python application": {
			files: tree{"a/pyproject.toml": "[project]\ndependencies = ['b']", "a/a_test.py": pytest},
			want:  "pip install b (in a); pip install pytest (in a); python -m pytest (in a)",
		},
		"a stray test":               {files: tree{"go.mod": "", "scripts/test_a.py": pytest}},
		"a script named like a test": {files: tree{"testdata.py": "print(1)"}},
	} {
		var got []string
		for _, step := range Detect(c.files, cmp.Or(c.dir, "."), c.config) {
			if step.Kind != Prepare && step.Kind != Warm {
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
	out, err := exec.Command("sh", "-c", "printf '%s|' "+quote(words...)).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

func TestParseConfig(t *testing.T) {
	config, err := ParseConfig("test = ['a', 'b']\nlint = []\nbuild = 'c'")
	if err != nil || config.Setup != nil || config.Lint == nil || !slices.Equal(append(config.Test, config.Build...), []string{"a", "b", "c"}) {
		t.Errorf("got %+v, %v", config, err)
	}
	for text, want := range map[string]string{
		"version = 2\nnew = 1": "needs a later",
		"\ntest = go test":     "line 2",
		"test = [1]":           "give a command in quotes",
		"allow = ['*']":        "there is no setting allow",
	} {
		if _, err := ParseConfig(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
