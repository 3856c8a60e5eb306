// Package plan finds the commands that set up, build, lint and test a repository.
// It only reads files.
package plan

import (
	"cmp"
	"embed"
	"maps"
	"path"
	"slices"
	"strings"
)

// Scratch is the folder in a sandbox that is the review's own. Scripts know it as
// $TIFFIN_SCRATCH. Only what is addressed by its content may go in its "cache",
// which one side of a change hands to the next.
const Scratch = "/tmp/tiffin-review"

// A Kind is the purpose of a [Step].
type Kind string

// The kinds, in the order in which they run. Prepare makes a language's tools
// write where a fork will find it, and Warm fills their caches, and may fail.
const (
	Prepare Kind = "prepare"
	Setup   Kind = "setup"
	Build   Kind = "build"
	Warm    Kind = "warm"
	Lint    Kind = "lint"
	Test    Kind = "test"
)

// A Project is a folder with one language's manifest.
type Project struct{ Language, Dir string }

// A Step is one command.
type Step struct {
	Kind Kind
	// Project is zero for a command that the user gave.
	Project Project
	// Dir is where it runs, from the top of the repository.
	Dir string
	// Script is for sh. Title is its short form, for people.
	Script, Title string
}

// Key is the same for a step and its counterpart on the other side of a change.
func (s Step) Key() string {
	return strings.Join([]string{string(s.Kind), s.Dir, cmp.Or(s.Project.Language, s.Script)}, "\x00")
}

// String returns the title, and the folder unless that is the top.
func (s Step) String() string {
	if s.Dir == "." {
		return s.Title
	}
	return s.Title + " (in " + s.Dir + ")"
}

// Files is one version of a repository, with paths from its top.
type Files interface {
	Names() []string
	Has(name string) bool
	// Read returns "" for a file that is missing.
	Read(name string) string
}

// A Plan is all that is to run on one version.
type Plan []Step

// Of returns the steps of one kind.
func (p Plan) Of(kind Kind) Plan {
	return slices.DeleteFunc(slices.Clone(p), func(s Step) bool { return s.Kind != kind })
}

// Image returns the official image that suits the plan, if it has one language.
func (p Plan) Image() string {
	images := make(map[string]bool)
	for _, l := range languages {
		if slices.ContainsFunc(p, func(s Step) bool { return s.Project.Language == l.name }) {
			images[l.image] = true
		}
	}
	if len(images) != 1 {
		return ""
	}
	return slices.Collect(maps.Keys(images))[0]
}

type language struct {
	name, image string
	// roots returns the folders that may be projects, and steps nothing for one that is not.
	roots func(Files) []string
	steps func(project) []Step
}

var languages = []language{
	{"go", "golang:1", goRoots, goSteps},
	{"python", "python:3.13", pythonRoots, pythonSteps},
	{"node", "node:22", nodeRoots, nodeSteps},
	{"rust", "rust:1", rustRoots, rustSteps},
}

// Detect returns the steps of the projects in or beneath dir, or if there are none
// of the nearest above it. Commands of a kind that config has replace the others.
func Detect(files Files, dir string, config Config) Plan {
	var all Plan
	for _, l := range languages {
		roots := l.roots(files)
		for _, root := range roots {
			if !Within(dir, root) && !Within(root, dir) || Within(dir, root) && isAside(relative(dir, root)) {
				continue
			}
			all = append(all, l.steps(project{files, Project{l.name, root}, roots})...)
		}
	}
	var plan Plan
	for scope := dir; ; scope = path.Dir(scope) {
		plan = slices.DeleteFunc(slices.Clone(all), func(s Step) bool { return !Within(scope, s.Project.Dir) })
		if len(plan) > 0 || scope == "." {
			break
		}
	}

	for kind, scripts := range config.commands() {
		if scripts == nil {
			continue
		}
		plan = slices.DeleteFunc(plan, func(s Step) bool { return s.Kind == kind || kind == Build && s.Kind == Warm })
		for _, script := range scripts {
			if script = strings.TrimSpace(strings.ReplaceAll(script, "\r\n", "\n")); script != "" {
				plan = append(plan, Step{Kind: kind, Dir: dir, Script: script, Title: script})
			}
		}
	}
	return plan
}

// Within reports whether name is dir or lies beneath it.
func Within(dir, name string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

func relative(dir, name string) string {
	if dir == "." {
		return name
	}
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(name, dir), "/"), ".")
}

// asides are folders whose manifests are not those of the repository's own projects.
var asides = []string{"node_modules", "vendor", "third_party", "testdata", "fixtures", "__fixtures__", "templates", "site-packages"}

func isAside(dir string) bool {
	return dir != "." && slices.ContainsFunc(strings.Split(dir, "/"), func(part string) bool {
		return slices.Contains(asides, part) || strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_")
	})
}

// holders returns the folders that hold a file with one of the names, in order.
func holders(files Files, names ...string) []string {
	var dirs []string
	for _, name := range files.Names() {
		if slices.Contains(names, path.Base(name)) {
			dirs = append(dirs, path.Dir(name))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// project is a [Project] and its files. Its methods take paths from its folder.
type project struct {
	files Files
	Project
	roots []string // of its language
}

func (p project) has(name string) bool    { return p.files.Has(path.Join(p.Dir, name)) }
func (p project) read(name string) string { return p.files.Read(path.Join(p.Dir, name)) }

// own returns the files that match, but for those of the projects within.
func (p project) own(match func(name string) bool) []string {
	var names []string
	for _, name := range p.files.Names() {
		if !Within(p.Dir, name) || !match(name) || isAside(path.Dir(relative(p.Dir, name))) {
			continue
		}
		if !slices.ContainsFunc(p.roots, func(root string) bool { return root != p.Dir && Within(p.Dir, root) && Within(root, name) }) {
			names = append(names, relative(p.Dir, name))
		}
	}
	return names
}

// step returns a step whose script is its title, and then more.
func (p project) step(kind Kind, title string, more ...string) Step {
	return Step{kind, p.Project, p.Dir, strings.Join(append([]string{title}, more...), " "), title}
}

func (p project) titled(kind Kind, title, script string) Step {
	return Step{kind, p.Project, p.Dir, script, title}
}

//go:embed scripts
var scripts embed.FS

// prepare returns the language's first step. The script gets args as "$@".
func (p project) prepare(args ...string) Step {
	script, _ := scripts.ReadFile("scripts/" + p.Language + ".sh") // it is embedded
	return p.titled(Prepare, "prepare for "+p.Language, "set -- "+quote(args...)+"\n"+strings.ReplaceAll(string(script), "\r", ""))
}

// quote returns words as a shell reads them.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; word == "" || strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789./_-") != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
