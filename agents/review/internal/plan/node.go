package plan

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
)

type packageJSON struct {
	Scripts                       map[string]string
	Dependencies, DevDependencies map[string]any
	Workspaces                    any
	PackageManager                string
}

func readPackage(files Files, dir string) (manifest packageJSON, err error) {
	err = json.Unmarshal([]byte(files.Read(path.Join(dir, "package.json"))), &manifest)
	return manifest, err
}

func isWorkspace(files Files, dir string) bool {
	manifest, _ := readPackage(files, dir)
	return manifest.Workspaces != nil || files.Has(path.Join(dir, "pnpm-workspace.yaml"))
}

// nodeRoots leaves out the packages beneath a workspace, which installs them.
func nodeRoots(files Files) []string {
	all := holders(files, "package.json")
	workspaces := slices.DeleteFunc(slices.Clone(all), func(dir string) bool { return !isWorkspace(files, dir) })
	return slices.DeleteFunc(all, func(dir string) bool {
		return slices.ContainsFunc(workspaces, func(above string) bool { return above != dir && Within(above, dir) })
	})
}

var (
	nodeTestFile = regexp.MustCompile(`(\.test|(^|/)test/[^/]+)\.[cm]?js$`)
	// runner matches a script whose last command, which gets any arguments, is a test runner.
	runner = regexp.MustCompile(`(?:^|[\s/])(jest|react-scripts test|vitest|mocha|ava)(?:\.js)?(?:\s[^&|;]*)?$`)
	// nodeTest matches a script that runs node:test with the default reporter, which varies.
	nodeTest = regexp.MustCompile(`\s--test(\s|$)`)
)

// reporters are the arguments that make each runner name its tests.
var reporters = map[string]string{
	"jest":               `--json --outputFile="$TIFFIN_REPORTS/jest.json"`,
	"react-scripts test": `--json --outputFile="$TIFFIN_REPORTS/jest.json"`,
	"vitest":             `--reporter=default --reporter=json --outputFile.json="$TIFFIN_REPORTS/vitest.json"`,
	"mocha":              `--reporter=xunit --reporter-option=output="$TIFFIN_REPORTS/mocha.xml"`,
	"ava":                `--tap`,
}

func nodeSteps(p project) []Step {
	manifest, err := readPackage(p.files, p.Dir)
	if err != nil {
		return []Step{p.step(Setup, "npm install")} // which says what is wrong with it
	}
	manager, pkg, install := packageManager(p, manifest)

	var steps []Step
	for _, kind := range []Kind{Build, Lint} {
		if manifest.Scripts[string(kind)] != "" {
			steps = append(steps, p.step(kind, manager+" run "+string(kind)))
		}
	}
	// A workspace's own script mostly runs those of its packages, whose runners it hides.
	tests, known := nodeTests(p, manager, p.Dir)
	if !known && isWorkspace(p.files, p.Dir) {
		var members []Step
		for _, name := range p.own(func(name string) bool { return path.Base(name) == "package.json" }) {
			if name != "package.json" {
				more, _ := nodeTests(p, manager, path.Join(p.Dir, path.Dir(name)))
				members = append(members, more...)
			}
		}
		if len(members) > 0 {
			tests = members
		}
	}
	if len(tests) == 0 && len(p.own(nodeTestFile.MatchString)) > 0 {
		tests = []Step{p.step(Test, "node --test", "--test-reporter=tap")}
	}
	if len(tests) == 0 && manifest.Scripts["build"] == "" { // it only holds the tools of another language's project
		return nil
	}

	if len(manifest.Dependencies)+len(manifest.DevDependencies) > 0 || isWorkspace(p.files, p.Dir) {
		steps = append(steps, p.step(Setup, install))
	}
	return slices.Concat([]Step{p.prepare(manager, pkg)}, steps, tests)
}

// packageManager returns the project's manager, the npm package that holds it, and
// its command to install.
func packageManager(p project, manifest packageJSON) (manager, pkg, install string) {
	manager, version, _ := strings.Cut(manifest.PackageManager, "@")
	version, _, _ = strings.Cut(version, "+")
	switch {
	case manager == "pnpm", manager == "" && p.has("pnpm-lock.yaml"):
		return "pnpm", "pnpm@" + cmp.Or(version, "10"), "pnpm install"
	case manager == "yarn" && !strings.HasPrefix(version, "1."), manager == "" && strings.Contains(p.read("yarn.lock"), "__metadata:"):
		return "yarn", "@yarnpkg/cli-dist@" + cmp.Or(version, "4"), "yarn install"
	case manager == "yarn", manager == "" && p.has("yarn.lock"):
		return "yarn", "yarn@" + cmp.Or(version, "1"), "yarn install --frozen-lockfile"
	case p.has("package-lock.json"), p.has("npm-shrinkwrap.json"):
		return "npm", "", "npm ci"
	}
	return "npm", "", "npm install"
}

// nodeTests returns the step of a package's test script, if it has one, and
// whether that script's runner is known.
func nodeTests(p project, manager, dir string) (steps []Step, known bool) {
	manifest, _ := readPackage(p.files, dir)
	script := manifest.Scripts["test"]
	if script == "" || strings.Contains(script, "no test specified") {
		return nil, false
	}
	step := p.step(Test, manager+" test")
	step.Dir = dir
	switch match := runner.FindStringSubmatch(script); {
	case match != nil && manager == "npm":
		step.Script += " -- " + reporters[match[1]]
	case match != nil:
		step.Script = manager + " run test " + reporters[match[1]]
	case !nodeTest.MatchString(script):
		return []Step{step}, false
	case !strings.Contains(script, "--test-reporter"):
		step.Script = `NODE_OPTIONS="${NODE_OPTIONS:-} --test-reporter=tap" ` + step.Script
	}
	return []Step{step}, true
}
