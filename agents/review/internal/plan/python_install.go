package plan

import (
	"maps"
	"slices"
	"strings"
)

// installs returns the steps that install the project, what it needs and some tools.
func (p pythonProject) installs(tools []string) []Step {
	var steps []Step
	var early []string // These scripts need none of the project's code.
	pinned := constraints(p.pins)
	if p.lockOwner.has("uv.lock") {
		args := []string{"--all-packages"}
		if extra := firstIn(p.manifest.Project.Extras); extra != "" {
			args = append(args, "--extra", extra)
		}
		if group := firstIn(p.manifest.Groups); group != "" {
			args = append(args, "--group", group)
		}
		early = append(early, uvSync(append(args, "--no-install-workspace")...))
		steps = append(steps, p.titled(Setup, "uv sync", uvSync(args...)))
	} else {
		needs := p.needs()
		if len(needs) > 0 {
			early = append(early, "pip install "+Quote(needs...))
		}
		if all := slices.Concat(needs, p.itself()); len(all) > 0 {
			title := "pip install " + Quote(all...)
			steps = append(steps, p.titled(Setup, title, pinned+title))
		}
	}

	for _, tool := range tools {
		install := "python -c 'import " + tool + "' 2>/dev/null || pip install " + tool
		if version := preCommitPin(p.project, tool); version != "" { // That one is what the project's CI runs.
			wanted := tool + "==" + version
			installed := `"$VIRTUAL_ENV"/lib/*/site-packages/` + tool + "-" + version + ".dist-info"
			install = "ls " + installed + " >/dev/null 2>&1 || command pip install " + wanted
			tool = wanted
		}
		early = append(early, install)
		steps = append(steps, p.titled(Setup, "pip install "+tool, pinned+install))
	}
	if len(early) > 0 {
		steps = append(steps, p.fetch(pinned+strings.Join(early, "\n"), p.lockOwner.inputs(pythonManifest)))
	}
	return steps
}

// itself returns pip's arguments for the project, or none for an application, which is not installed.
func (p pythonProject) itself() []string {
	packageMode := p.manifest.Tool.Poetry.PackageMode
	isBuilt := strings.Contains(p.read("pyproject.toml"), "[build-system]") || p.has("setup.py")
	switch extra := firstIn(p.manifest.Project.Extras); {
	case !isBuilt || packageMode != nil && !*packageMode:
		return nil
	case extra != "":
		return []string{"-e", ".[" + extra + "]"}
	case p.has("setup.py"): // Only running it tells its extras, and pip passes over unknown ones.
		return []string{"-e", ".[test,tests,testing]"}
	}
	return []string{"-e", "."}
}

// needs returns pip's arguments for what the project and its tests depend on.
func (p pythonProject) needs() []string {
	m := p.manifest
	args := eachAfter("-r", p.own(requirementsFile.MatchString))
	args = slices.Concat(args, m.Project.Dependencies, m.Project.Extras[firstIn(m.Project.Extras)])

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

	poetry := m.Tool.Poetry
	forTests := poetry.Group[firstIn(poetry.Group)].Dependencies
	for _, table := range []map[string]any{poetry.Dependencies, poetry.DevDependencies, forTests} {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			if name != "python" && isAlwaysNeeded(table[name]) {
				args = append(args, name)
			}
		}
	}
	if p.has("Pipfile.lock") {
		args = append(args, requirements(p.pins)...)
	}
	// An extra may name the project itself, which must not come from a registry.
	return slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, m.Project.Name+"[") })
}

// isAlwaysNeeded reports whether one of Poetry's dependencies comes from a registry on every platform.
func isAlwaysNeeded(dependency any) bool {
	table, _ := dependency.(map[string]any)
	conditions := []string{"optional", "python", "markers", "platform", "path", "git", "url"}
	return !slices.ContainsFunc(conditions, func(key string) bool { return table[key] != nil })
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
