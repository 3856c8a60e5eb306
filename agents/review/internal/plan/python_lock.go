package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A pin is a version of a package in a lock file.
type pin struct {
	name, version string
	// marker says where the pin applies, such as `sys_platform == "win32"`. If empty, that is everywhere.
	marker string
}

// requirement returns the pin as pip reads it.
func (p pin) requirement() string {
	if p.marker == "" {
		return p.name + "==" + p.version
	}
	return p.name + "==" + p.version + "; " + p.marker
}

// A lockedPackage is an entry of a lock file in TOML.
type lockedPackage struct {
	Name, Version string
	// Marker is that of PDM and pylock.toml. Markers is Poetry's: a string, or a table with one for each group.
	Marker  string
	Markers any
}

// foreignMarker matches the markers that only a lock file's own tool can evaluate.
var foreignMarker = regexp.MustCompile(`<empty>|\bin (extras|dependency_groups)\b`)

// marker returns where the entry applies, or "" if the lock file does not say so in pip's terms.
func (l lockedPackage) marker() string {
	marker := l.Marker
	switch markers := l.Markers.(type) {
	case string:
		marker = markers
	case map[string]any:
		var alternatives []string
		for _, group := range slices.Sorted(maps.Keys(markers)) {
			alternatives = append(alternatives, fmt.Sprintf("(%v)", markers[group]))
		}
		marker = strings.Join(alternatives, " or ")
	}
	if foreignMarker.MatchString(marker) {
		return ""
	}
	return marker
}

// pythonPins returns the versions in a project's lock file, in order of name.
func pythonPins(p project) []pin {
	for _, name := range []string{"uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"} {
		var lock struct{ Package, Packages []lockedPackage }
		if p.has(name) && toml.Unmarshal([]byte(p.read(name)), &lock) == nil {
			return pinsOf(slices.Concat(lock.Package, lock.Packages))
		}
	}
	return pipenvPins(p)
}

// pinsOf returns the pins of a lock file's entries. Of a package that is locked at several
// versions, it leaves out those that have no marker.
func pinsOf(entries []lockedPackage) []pin {
	byName := make(map[string][]lockedPackage)
	for _, entry := range entries {
		byName[entry.Name] = append(byName[entry.Name], entry)
	}
	var pins []pin
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		version := byName[name][0].Version
		if !slices.ContainsFunc(byName[name], func(entry lockedPackage) bool { return entry.Version != version }) {
			pins = append(pins, pin{name: name, version: version})
			continue
		}
		for _, entry := range byName[name] {
			if marker := entry.marker(); marker != "" {
				pins = append(pins, pin{name, entry.Version, marker})
			}
		}
	}
	return slices.DeleteFunc(pins, func(p pin) bool { return p.version == "" })
}

// pipenvPins returns the versions in Pipfile.lock. As in Pipenv, the default section overrules the other.
func pipenvPins(p project) []pin {
	type section map[string]struct{ Version, Markers string }
	var lock struct{ Default, Develop section }
	_ = json.Unmarshal([]byte(p.read("Pipfile.lock")), &lock) // Most projects have none.
	all := make(section)
	maps.Copy(all, lock.Develop)
	maps.Copy(all, lock.Default)

	var pins []pin
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if version, ok := strings.CutPrefix(all[name].Version, "=="); ok {
			pins = append(pins, pin{name, version, all[name].Markers})
		}
	}
	return pins
}

// lockOwner returns the project whose lock file holds for p: the uv workspace of which p is a
// member, or else p itself.
func lockOwner(p project) project {
	if p.has("uv.lock") {
		return p
	}
	for workspace := p; workspace.Dir != "."; {
		workspace.Dir = path.Dir(workspace.Dir)
		if isUVMember(workspace.read("uv.lock"), relative(workspace.Dir, p.Dir)) {
			return workspace
		}
	}
	return p
}

// isUVMember reports whether the text of a uv.lock has a member of its workspace in a folder.
func isUVMember(text, dir string) bool {
	var lock struct {
		Manifest struct{ Members []string }
		Package  []struct {
			Name   string
			Source struct{ Editable, Virtual string }
		}
	}
	if toml.Unmarshal([]byte(text), &lock) != nil {
		return false
	}
	for _, locked := range lock.Package {
		if locked.Source.Editable == dir || locked.Source.Virtual == dir {
			return slices.Contains(lock.Manifest.Members, locked.Name)
		}
	}
	return false
}

// requirements returns some pins as pip reads them.
func requirements(pins []pin) []string {
	var lines []string
	for _, p := range pins {
		lines = append(lines, p.requirement())
	}
	return lines
}

// constraints returns a script that holds every later `pip install` of its shell to the pins.
// They go in an argument, since pip would also apply a variable to its build tools.
func constraints(pins []pin) string {
	if len(pins) == 0 {
		return ""
	}
	return `printf '%s\n' ` + Quote(requirements(pins)...) + ` >"$VIRTUAL_ENV/pins.txt"` + "\n" +
		`pip() { command pip "$@" --constraint "$VIRTUAL_ENV/pins.txt"; }` + "\n"
}

// preCommitPin returns the version of a tool that the pre-commit configuration pins, or "".
// A revision that is frozen to a commit has its version in a comment.
func preCommitPin(p project, tool string) string {
	hook := regexp.MustCompile(
		`(?m)^[^#\n]*repo: *\S*/(?:mirrors-)?` + tool + `(?:-pre-commit)?(?:\.git)?["']?\s*(?:#.*\n\s*)*` +
			`rev: *["']?(?:\w{40}["']? *# *(?:frozen: *)?)?v?(\d+(?:\.\d+)+)`)
	const name = ".pre-commit-config.yaml"
	if match := hook.FindStringSubmatch(p.read(name) + "\n" + p.files.Read(name)); match != nil {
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
