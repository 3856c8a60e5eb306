// Package plan finds the commands that set up, build, lint and test a repository.
// It only reads files.
package plan

import (
	"cmp"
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

// The kinds, in the order in which they run. Prepare points a language's tools at the
// review's folders, and may run twice. Fetch does as much of Setup as needs only a few
// files, so that its result can be cached; Setup must work without it. Warm fills the
// tools' caches, and may fail.
const (
	Prepare Kind = "prepare"
	Fetch   Kind = "fetch"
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
	// Name tells apart a project's steps of one kind in one folder.
	Name string
	// Inputs are the files that a Fetch step needs, by path from the top, with their contents.
	Inputs map[string]string

	// Runner is the program that runs the tests of a Test step, if that is known.
	Runner Runner
	// withArgs returns the Script with more arguments, already quoted, for the Runner.
	withArgs func(args string) string
}

// Key is the same for a step and its counterpart on the other side of a change.
func (s Step) Key() string {
	return strings.Join([]string{string(s.Kind), s.Dir, s.Name, cmp.Or(s.Project.Language, s.Title)}, "\x00")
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
	{"maven", "maven:3", mavenRoots, mavenSteps},
	{"gradle", "gradle:8", gradleRoots, gradleSteps},
	{"cmake", "", cmakeRoots, cmakeSteps},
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
		plan = slices.DeleteFunc(plan, func(s Step) bool {
			return s.Kind == kind || kind == Build && s.Kind == Warm || kind == Setup && s.Kind == Fetch
		})
		for _, script := range scripts {
			if script = strings.TrimSpace(strings.ReplaceAll(script, "\r\n", "\n")); script != "" {
				plan = append(plan, Step{Kind: kind, Dir: dir, Script: script, Title: script})
			}
		}
	}
	return plan
}

// extras are folders whose projects show or measure the one above them.
var extras = []string{"example", "examples", "demo", "docs", "website", "bench", "benchmark", "benchmarks", "fuzz"}

// WithoutExtras leaves out examples, documentation sites and the like that lie within another
// project, unless one of the changed files is theirs.
func (p Plan) WithoutExtras(changed []string) Plan {
	return slices.DeleteFunc(slices.Clone(p), func(s Step) bool {
		dir := s.Project.Dir
		isExtra := slices.ContainsFunc(strings.Split(dir, "/"), func(part string) bool {
			return slices.Contains(extras, part)
		})
		isNested := slices.ContainsFunc(p, func(outer Step) bool {
			return outer.Kind == Test && outer.Project.Dir != dir && Within(outer.Project.Dir, dir)
		})
		return isExtra && isNested && !slices.ContainsFunc(changed, func(name string) bool { return Within(dir, name) })
	})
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
var asides = []string{
	"node_modules", "vendor", "third_party", "testdata", "fixtures", "__fixtures__", "templates", "site-packages",
}

func isAside(dir string) bool {
	return dir != "." && slices.ContainsFunc(strings.Split(dir, "/"), func(part string) bool {
		return slices.Contains(asides, part) || strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_")
	})
}
