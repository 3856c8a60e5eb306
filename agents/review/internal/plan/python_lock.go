package plan

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// pythonPins returns the versions in a project's lock file, by package. It leaves out a
// package that is locked at several versions, each for other platforms.
func pythonPins(p project) map[string]string {
	pins := make(map[string]string)
	for _, name := range []string{"uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"} {
		var lock struct {
			Package, Packages []struct{ Name, Version string }
		}
		if !p.has(name) || toml.Unmarshal([]byte(p.read(name)), &lock) != nil {
			continue
		}
		for _, locked := range slices.Concat(lock.Package, lock.Packages) {
			if version, seen := pins[locked.Name]; seen && version != locked.Version {
				locked.Version = ""
			}
			pins[locked.Name] = locked.Version
		}
		maps.DeleteFunc(pins, func(_, version string) bool { return version == "" })
		return pins
	}

	var pipfile struct {
		Default, Develop map[string]struct{ Version string }
	}
	_ = json.Unmarshal([]byte(p.read("Pipfile.lock")), &pipfile) // Most projects have none.
	for _, section := range []map[string]struct{ Version string }{pipfile.Default, pipfile.Develop} {
		for name, locked := range section {
			if version, ok := strings.CutPrefix(locked.Version, "=="); ok {
				pins[name] = version
			}
		}
	}
	return pins
}

// constraints returns a script that holds every later `pip install` of its shell to the pins.
// They go in an argument, since pip would also apply a variable to its build tools.
func constraints(pins map[string]string) string {
	if len(pins) == 0 {
		return ""
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		lines = append(lines, name+"=="+pins[name])
	}
	return `printf '%s\n' ` + Quote(lines...) + ` >"$VIRTUAL_ENV/pins.txt"` + "\n" +
		`pip() { command pip "$@" --constraint "$VIRTUAL_ENV/pins.txt"; }` + "\n"
}

// preCommitPin returns the version of a tool that the pre-commit configuration pins, or "".
// A revision that is frozen to a commit has its version in a comment.
func preCommitPin(p project, tool string) string {
	hook := regexp.MustCompile(
		`repo: *\S*/(?:mirrors-)?` + tool + `(?:-pre-commit)?(?:\.git)?["']?\s*(?:#.*\s*)*` +
			`rev: *["']?(?:\w{40}["']? *# *(?:frozen: *)?)?v?(\d+(?:\.\d+)+)`)
	const name = ".pre-commit-config.yaml"
	if match := hook.FindStringSubmatch(p.read(name) + p.files.Read(name)); match != nil {
		return match[1]
	}
	return ""
}

// uvSync returns a script that installs what uv.lock holds, with uv itself, which knows the
// lock's indexes, git sources and workspace members.
func uvSync(args ...string) string {
	return `PATH="$PATH:$TIFFIN_SCRATCH/tools/uv/bin"` + "\n" +
		`command -v uv >/dev/null || pip install --target "$TIFFIN_SCRATCH/tools/uv" uv` + "\n" +
		"uv sync --frozen --inexact " + Quote(args...)
}
