package plan

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var (
	pythonTestFile   = regexp.MustCompile(`(^|/)(test[^/]*|[^/]*_test)\.py$`)
	pythonTopTest    = regexp.MustCompile(`^(tests?/(.*/)?)?test_[^/]*\.py$`)
	requirementsFile = regexp.MustCompile(
		`^(tests?/)?((dev|tests?)[-_])?requirements([-_/](base|dev|tests?|testing))?\.txt$`)
	// pytestStyle matches tests that unittest would not find or not run.
	pytestStyle = regexp.MustCompile(`(?m)^((async )?def test|class Test\w*:|(import|from) pytest)`)
	// pythonManifest matches the files that say what to install.
	pythonManifest = regexp.MustCompile(
		`(^|/)(pyproject\.toml|uv\.(lock|toml))$|(requirements|constraints)[^/]*(/[^/]+)?\.txt$`)
	leastPython = regexp.MustCompile(`(?m)^(?:requires-python|python) *= *["'](?:>=|\^|~=|==) *3\.(\d+)`)
	// testGroups are what projects call their tests' dependencies, the likeliest first.
	testGroups = []string{"test", "tests", "testing", "dev"}
)

func pythonRoots(files Files) []string {
	packaged := holders(files, "pyproject.toml", "setup.py", "setup.cfg")
	roots := slices.Clone(packaged)
	// These mark a project only outside another: tests/ and docs/ have them too.
	for _, dir := range holders(files, "requirements.txt", "Pipfile.lock", "pytest.ini", "tox.ini", "manage.py") {
		isInner := slices.ContainsFunc(packaged, func(root string) bool { return Within(root, dir) })
		if !strings.HasPrefix(path.Base(dir), "test") && !isInner {
			roots = append(roots, dir)
		}
	}
	// Python needs no manifest. In another language's project, a stray test is no project.
	manifests := []string{"go.mod", "package.json", "Cargo.toml", "pom.xml", "build.gradle", "CMakeLists.txt"}
	foreign := slices.ContainsFunc(manifests, files.Has)
	if !slices.Contains(roots, ".") && (!foreign || slices.ContainsFunc(files.Names(), pythonTopTest.MatchString)) {
		roots = append(roots, ".")
	}
	return roots
}

type pyproject struct {
	Project struct {
		Name         string
		Dependencies []string
		Extras       map[string][]string `toml:"optional-dependencies"`
	}
	Groups map[string][]any `toml:"dependency-groups"`
	Tool   struct {
		Poetry struct {
			PackageMode     *bool `toml:"package-mode"`
			Dependencies    map[string]any
			DevDependencies map[string]any `toml:"dev-dependencies"`
			Group           map[string]struct{ Dependencies map[string]any }
		}
		Mypy map[string]any
	}
}

// A pythonProject is a project and what its manifest and lock file say.
type pythonProject struct {
	project
	manifest pyproject
	// lockOwner is the project that has the lock file, if there is one.
	lockOwner project
	pins      []pin
}

func pythonSteps(base project) []Step {
	p := pythonProject{project: base, lockOwner: lockOwner(base)}
	p.pins = pythonPins(p.lockOwner)
	tests := p.own(pythonTestFile.MatchString)
	anyTest := func(match func(text string) bool) bool {
		return slices.ContainsFunc(tests, func(name string) bool { return match(p.read(name)) })
	}
	usesPytest := anyTest(pytestStyle.MatchString)
	if !usesPytest && !anyTest(func(text string) bool { return strings.Contains(text, "def test") }) {
		return nil
	}
	_ = toml.Unmarshal([]byte(p.read("pyproject.toml")), &p.manifest) // pip and pytest say what is wrong with it.
	usesPytest = usesPytest || p.has("pytest.ini") || p.has("conftest.py") || p.mentions("pytest")

	least, isolation := "0", "open"
	if match := leastPython.FindStringSubmatch(p.read("pyproject.toml")); match != nil {
		least = match[1]
	}
	if len(p.pins) > 0 {
		isolation = "locked"
	}
	linters, tools := p.linters()
	if usesPytest {
		tools = append(tools, "pytest")
	}
	steps := []Step{p.prepare(least, isolation), p.testStep(usesPytest, tests)}
	return slices.Concat(steps, linters, p.installs(tools))
}

// mentions reports whether the project's settings or requirements hold some text.
func (p pythonProject) mentions(text string) bool {
	names := append([]string{"pyproject.toml", "setup.cfg", "tox.ini"}, p.own(requirementsFile.MatchString)...)
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(p.read(name), text) })
}

func (p pythonProject) testStep(usesPytest bool, tests []string) Step {
	switch {
	case usesPytest:
		var others []string // They have steps of their own.
		for _, root := range p.roots {
			if root != p.Dir && Within(p.Dir, root) {
				others = append(others, "--ignore="+relative(p.Dir, root))
			}
		}
		return p.test(Pytest, "python -m pytest", appending("python -m pytest "+Quote(others...)))
	case p.has("manage.py"):
		return p.test(Unittest, "python manage.py test", appending("python manage.py test --noinput --verbosity 2"))
	}
	const title = "python -m unittest discover"
	return p.test(Unittest, title, appending(title+" -v "+unittestStart(p.project, tests)))
}

// linters returns the steps of the linter and the type checker that the project has
// settings for, and their packages.
func (p pythonProject) linters() (steps []Step, tools []string) {
	add := func(tool, title string, args ...string) {
		steps, tools = append(steps, p.step(Lint, title, args...).named(tool)), append(tools, tool)
	}
	switch {
	case p.mentions("[tool.ruff") || p.has("ruff.toml") || p.has(".ruff.toml"):
		// A variable sets the format, since the flag's name and values vary with the version.
		add("ruff", "python -m ruff check", "--no-fix .")
		steps[0].Script = "python -m ruff check --help 2>&1 | grep -q concise && " +
			"export RUFF_OUTPUT_FORMAT=concise\n" + steps[0].Script
	case p.has(".flake8") || p.mentions("[flake8]"):
		add("flake8", "python -m flake8")
	}

	settings := p.read("mypy.ini") + p.read(".mypy.ini") + p.read("setup.cfg")
	if !p.mentions("[tool.mypy]") && !strings.Contains(settings, "[mypy]") {
		return steps, tools
	}
	target := "."
	if p.manifest.Tool.Mypy["files"] != nil || strings.Contains(settings, "\nfiles") {
		target = ""
	} else if len(p.own(func(name string) bool { return Within(path.Join(p.Dir, "src"), name) })) > 0 {
		target = "src"
	}
	add("mypy", "python -m mypy", "--no-pretty", target)
	return steps, tools
}

// unittestStart points discovery at a folder that is no package, which it would
// not enter by itself.
func unittestStart(p project, tests []string) string {
	var args []string
	if dir, _, nested := strings.Cut(tests[0], "/"); nested && !p.has(dir+"/__init__.py") &&
		!slices.ContainsFunc(tests, func(name string) bool { return !Within(dir, name) }) {
		args = append(args, "-s", "./"+dir)
	}
	if slices.ContainsFunc(tests, func(name string) bool { return strings.HasSuffix(name, "_test.py") }) {
		args = append(args, "-p", "*test*.py")
	}
	return Quote(args...)
}
