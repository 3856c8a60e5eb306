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
	// nodeManifest matches the files that say what to install.
	nodeManifest = regexp.MustCompile(`(^|/)(package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|` +
		`yarn\.lock|\.npmrc|\.yarnrc(\.yml)?|\.yarn/(releases|patches|plugins)/.*|patches/[^/]*\.patch)$`)
	// typeCheckScripts are the usual names of a script that runs the type checker.
	typeCheckScripts = []string{"typecheck", "type-check", "check-types", "check:types"}
)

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
	for _, name := range typeCheckScripts {
		if manifest.Scripts[name] != "" {
			steps = append(steps, p.step(Lint, manager+" run "+name).named(name))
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
	if len(Plan(tests).Of(Test)) == 0 && len(p.own(nodeTestFile.MatchString)) > 0 {
		tests = append(tests, p.test(NodeTest, "node --test", appending("node --test --test-reporter=tap")))
	}
	if len(tests) == 0 && manifest.Scripts["build"] == "" { // it only holds the tools of another language's project
		return nil
	}

	if len(manifest.Dependencies)+len(manifest.DevDependencies) > 0 || isWorkspace(p.files, p.Dir) {
		steps = append(steps, nodeInstalls(p, install)...)
	}
	return slices.Concat([]Step{p.prepare(manager, pkg)}, steps, tests)
}

// nodeInstalls returns the steps that install a project's dependencies.
func nodeInstalls(p project, install string) []Step {
	inputs := p.inputs(nodeManifest)
	for name, text := range inputs {
		// The packages' own scripts need their code, so they wait for the Setup step.
		var manifest map[string]json.RawMessage
		if path.Base(name) == "package.json" && json.Unmarshal([]byte(text), &manifest) == nil {
			delete(manifest, "scripts")
			stripped, _ := json.Marshal(manifest) // It has just been parsed.
			inputs[name] = string(stripped)
		}
	}
	setup := p.step(Setup, install)
	if install == "npm ci" { // That would begin by deleting what was fetched.
		setup.Script = "if [ -d node_modules ]; then npm install --no-save; else npm ci; fi"
	}
	return []Step{p.fetch(install, inputs), setup}
}

// packageManager returns the project's manager, the npm package that holds it, and
// its command to install.
func packageManager(p project, manifest packageJSON) (manager, pkg, install string) {
	manager, version, _ := strings.Cut(manifest.PackageManager, "@")
	version, _, _ = strings.Cut(version, "+")
	switch {
	case manager == "pnpm", manager == "" && p.has("pnpm-lock.yaml"):
		return "pnpm", "pnpm@" + cmp.Or(version, "10"), "pnpm install"
	case manager == "yarn" && !strings.HasPrefix(version, "1."),
		manager == "" && strings.Contains(p.read("yarn.lock"), "__metadata:"):
		return "yarn", "@yarnpkg/cli-dist@" + cmp.Or(version, "4"), "yarn install"
	case manager == "yarn", manager == "" && p.has("yarn.lock"):
		return "yarn", "yarn@" + cmp.Or(version, "1"), "yarn install --frozen-lockfile"
	case p.has("package-lock.json"), p.has("npm-shrinkwrap.json"):
		return "npm", "", "npm ci"
	}
	return "npm", "", "npm install"
}
