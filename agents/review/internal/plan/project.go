package plan

import (
	"embed"
	"path"
	"regexp"
	"slices"
	"strings"
)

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

// outermost returns those of some folders that are not within another.
func outermost(dirs []string) []string {
	return slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool {
		return slices.ContainsFunc(dirs, func(above string) bool { return above != dir && Within(above, dir) })
	})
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
		isInner := func(root string) bool { return root != p.Dir && Within(p.Dir, root) && Within(root, name) }
		if !slices.ContainsFunc(p.roots, isInner) {
			names = append(names, relative(p.Dir, name))
		}
	}
	return names
}

// inputs returns the contents of the files beneath the project that match, by path from the top.
func (p project) inputs(match *regexp.Regexp) map[string]string {
	inputs := make(map[string]string)
	for _, name := range p.files.Names() {
		if Within(p.Dir, name) && match.MatchString(name) {
			inputs[name] = p.files.Read(name)
		}
	}
	return inputs
}

// step returns a step whose script is its title, and then more.
func (p project) step(kind Kind, title string, more ...string) Step {
	return p.titled(kind, title, strings.Join(append([]string{title}, more...), " "))
}

func (p project) titled(kind Kind, title, script string) Step {
	return Step{Kind: kind, Project: p.Project, Dir: p.Dir, Script: script, Title: title}
}

func (p project) fetch(script string, inputs map[string]string) Step {
	step := p.titled(Fetch, "fetch the dependencies", script)
	step.Inputs = inputs
	return step
}

// test returns a step whose script is what withArgs makes of no arguments.
func (p project) test(runner Runner, title string, withArgs func(args string) string) Step {
	step := p.titled(Test, title, withArgs(""))
	step.Runner, step.withArgs = runner, withArgs
	return step
}

// appending returns the withArgs of a script that ends with its runner.
func appending(script string) func(args string) string {
	return func(args string) string { return script + " " + args }
}

// named returns the step with a [Step.Name].
func (s Step) named(name string) Step {
	s.Name = name
	return s
}

//go:embed scripts
var scripts embed.FS

// script returns a file of the folder scripts, which gets args as "$@".
func script(name string, args ...string) string {
	text, _ := scripts.ReadFile("scripts/" + name) // It is embedded.
	return "set -- " + Quote(args...) + "\n" + strings.ReplaceAll(string(text), "\r", "")
}

// prepare returns the language's first step.
func (p project) prepare(args ...string) Step {
	return p.titled(Prepare, "prepare for "+p.Language, script(p.Language+".sh", args...))
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// Quote returns words as a shell reads them.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
