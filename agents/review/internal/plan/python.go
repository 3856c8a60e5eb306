package plan

import (
	"maps"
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
	// testGroups are what projects call their tests' dependencies, the likeliest first.
	testGroups = []string{"test", "tests", "testing", "dev"}
)

func pythonRoots(files Files) []string {
	packaged := holders(files, "pyproject.toml", "setup.py", "setup.cfg")
	roots := slices.Clone(packaged)
	// These mark a project only outside another: tests/ and docs/ have them too.
	for _, dir := range holders(files, "requirements.txt", "pytest.ini", "tox.ini", "manage.py") {
		if !strings.HasPrefix(path.Base(dir), "test") && !slices.ContainsFunc(packaged, func(root string) bool { return Within(root, dir) }) {
			roots = append(roots, dir)
		}
	}
	// Python needs no manifest. In another language's project, a stray test is no project.
	foreign := files.Has("go.mod") || files.Has("package.json") || files.Has("Cargo.toml")
	if !slices.Contains(roots, ".") && (!foreign || slices.ContainsFunc(files.Names(), pythonTopTest.MatchString)) {
		roots = append(roots, ".")
	}
	return roots
}

type pyproject struct {
	Project struct {
		Dependencies []string
		Extras       map[string][]string `toml:"optional-dependencies"`
	}
	Groups map[string][]any `toml:"dependency-groups"`
	Tool   struct {
		Poetry struct {
			Group map[string]struct{ Dependencies map[string]any }
		}
	}
}

func pythonSteps(p project) []Step {
	tests := p.own(pythonTestFile.MatchString)
	usesPytest := slices.ContainsFunc(tests, func(name string) bool { return pytestStyle.MatchString(p.read(name)) })
	if !usesPytest && !slices.ContainsFunc(tests, func(name string) bool { return strings.Contains(p.read(name), "def test") }) {
		return nil
	}
	var manifest pyproject
	_ = toml.Unmarshal([]byte(p.read("pyproject.toml")), &manifest) // pip and pytest say what is wrong with it

	requirements := p.own(requirementsFile.MatchString)
	usesPytest = usesPytest || p.has("pytest.ini") || p.has("conftest.py") ||
		slices.ContainsFunc(append([]string{"pyproject.toml", "setup.cfg", "tox.ini"}, requirements...),
			func(name string) bool { return strings.Contains(p.read(name), "pytest") })

	var install, tools []string
	for _, name := range requirements {
		install = append(install, "-r", name)
	}
	install = append(install, manifest.needs(p)...)

	steps := []Step{p.prepare()}
	switch {
	case usesPytest:
		tools = append(tools, "pytest")
		var others []string // which have steps of their own
		for _, root := range p.roots {
			if root != p.Dir && Within(p.Dir, root) {
				others = append(others, quote("--ignore="+relative(p.Dir, root)))
			}
		}
		steps = append(steps, p.step(Test, "python -m pytest", others...))
	case p.has("manage.py"):
		steps = append(steps, p.step(Test, "python manage.py test", "--noinput --verbosity 2"))
	default:
		steps = append(steps, p.step(Test, "python -m unittest discover", "-v", unittestStart(p, tests)))
	}
	switch {
	case strings.Contains(p.read("pyproject.toml"), "[tool.ruff") || p.has("ruff.toml") || p.has(".ruff.toml"):
		tools = append(tools, "ruff")
		steps = append(steps, p.step(Lint, "python -m ruff check", "--no-fix --output-format concise"))
	case p.has(".flake8") || strings.Contains(p.read("setup.cfg")+p.read("tox.ini"), "[flake8]"):
		tools = append(tools, "flake8")
		steps = append(steps, p.step(Lint, "python -m flake8"))
	}

	if len(install) > 0 {
		steps = append(steps, p.step(Setup, "pip install "+quote(install...)))
	}
	for _, tool := range tools {
		steps = append(steps, p.titled(Setup, "pip install "+tool, "python -c 'import "+tool+"' 2>/dev/null || pip install "+tool))
	}
	return steps
}

// needs returns pip's arguments for the project and for what its tests need.
func (m pyproject) needs(p project) []string {
	var args []string
	extra := firstIn(m.Project.Extras)
	switch {
	case !strings.Contains(p.read("pyproject.toml"), "[build-system]") && !p.has("setup.py"): // an application, which is not installed
		args = slices.Concat(m.Project.Dependencies, m.Project.Extras[extra])
	case extra != "":
		args = []string{"-e", ".[" + extra + "]"}
	case p.has("setup.py"): // whose extras only running it tells; pip passes over unknown ones
		args = []string{"-e", ".[test,tests,testing]"}
	default:
		args = []string{"-e", "."}
	}

	seen := make(map[string]bool)
	for queue := []string{firstIn(m.Groups)}; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		for _, item := range m.Groups[queue[0]] {
			switch item := item.(type) {
			case string:
				args = append(args, item)
			case map[string]any:
				included, _ := item["include-group"].(string)
				queue = append(queue, included)
			}
		}
	}
	poetry := m.Tool.Poetry.Group
	return append(args, slices.Sorted(maps.Keys(poetry[firstIn(poetry)].Dependencies))...)
}

// firstIn returns the first of testGroups that groups has, or "".
func firstIn[T any](groups map[string]T) string {
	for _, name := range testGroups {
		if _, ok := groups[name]; ok {
			return name
		}
	}
	return ""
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
	return quote(args...)
}
