package repo

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	ignoreFile = ".gitignore"
	// These keep rules that the workload wrote from taking long to match.
	maxIgnoreFile = 256 << 10
	maxStars      = 12
)

// ignores holds the rules of gitignore(5), by the folder that they govern. The top
// is ".".
type ignores map[string][]rule

type rule struct {
	glob             string
	negated, dirOnly bool
}

// add adds the lines of an ignore file, which overrule those already there.
func (ig ignores) add(dir, text string) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line == "" || line[0] == '#' || strings.Count(line, "*") > maxStars {
			continue
		}
		var r rule
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.dirOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		if strings.HasSuffix(line, "/**") { // what is inside, and not the folder itself
			line += "/*"
		}
		r.glob = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(line, "/"))
		ig[dir] = append(ig[dir], r)
	}
}

// excludes reports whether a rule names the path itself.
func (ig ignores) excludes(name string, isDir bool) bool {
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		rest := name
		if dir != "." {
			rest = name[len(dir)+1:]
		}
		for _, r := range slices.Backward(ig[dir]) {
			if matched, _ := doublestar.Match(r.glob, rest); matched && (isDir || !r.dirOnly) {
				return !r.negated
			}
		}
	}
	return false
}

// ignored reports whether git ignores a file, or a folder that leads to it.
func (ig ignores) ignored(name string) bool {
	for i := range len(name) {
		if name[i] == '/' && ig.excludes(name[:i], true) {
			return true
		}
	}
	return ig.excludes(name, false)
}
