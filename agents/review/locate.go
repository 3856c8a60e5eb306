package review

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/testsrc"
)

// resolve returns the file of the tree that a command in dir meant, or "".
func (s *side) resolve(dir, name string) string {
	if inside, ok := strings.CutPrefix(strings.TrimPrefix(name, "file://"), workdir+"/"); ok {
		dir, name = ".", inside
	}
	for ; name != "" && !path.IsAbs(name); dir = path.Dir(dir) {
		if full := path.Join(dir, name); s.tree.Has(full) {
			return full
		}
		if dir == "." {
			break
		}
	}
	return ""
}

var mention = regexp.MustCompile(`([\w./-]+\.\w+)(?::|", line )(\d+)`)

// locate returns where a test that ran in dir is defined, or else the first place
// in the repository that its output mentions.
func (s *side) locate(dir string, t results.Test) Location {
	at := s.definition(dir, t)
	if at.Line > 0 {
		return at
	}
	for _, m := range mention.FindAllStringSubmatch(t.Output, 100) {
		if file := s.resolve(dir, m[1]); file != "" && cmp.Or(at.File, file) == file {
			line, _ := strconv.Atoi(m[2])
			return Location{file, line}
		}
	}
	return at
}

// definition searches the source for a test. Few runners say where their tests are.
func (s *side) definition(dir string, t results.Test) Location {
	if s.index == nil {
		s.index = make(map[string][]Location)
		for _, name := range s.tree.Names() {
			if testsrc.MayHoldTests(name) {
				tests, _ := testsrc.Parse(name, s.tree.Read(name))
				for _, test := range tests {
					s.index[test.Name] = append(s.index[test.Name], Location{name, test.Line})
				}
			}
		}
	}
	// Of several with the name, the best has the path that is most like the suite's.
	best, bestScore, said := Location{File: s.resolve(dir, t.File)}, 0, words(t.String())
	file := best.File
	function := t.Func
	if s.index[function] == nil { // JUnit 5 adds the types of a method's parameters.
		function, _, _ = strings.Cut(function, "(")
	}
	for _, at := range s.index[function] {
		if !plan.Within(dir, at.File) || cmp.Or(file, at.File) != at.File {
			continue
		}
		score := 0
		for _, word := range words(strings.TrimSuffix(at.File, path.Ext(at.File))) {
			if score--; slices.Contains(said, word) {
				score += 3
			}
		}
		if best.Line == 0 || score > bestScore {
			best, bestScore = at, score
		}
	}
	return best
}

func words(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune("/.: ", r) })
}

// testEdits names the tests of one tree that are deleted or edited in another.
func testEdits(before, after *source.Tree, deltas []source.Delta) []TestEdit {
	// A test that moved to another file as it was is neither.
	type text struct{ name, source string }
	kept, defined := make(map[text]int), make(map[string][]testsrc.Test)
	rests := make(map[string]string)
	for _, d := range deltas {
		if testsrc.MayHoldTests(d.New) || testsrc.IsTestFile(d.New) {
			defined[d.New], rests[d.New] = testsrc.Parse(d.New, after.Read(d.New))
			for _, t := range defined[d.New] {
				kept[text{t.Name, t.Source}]++
			}
		}
	}

	var edits []TestEdit
	for _, d := range deltas {
		if !testsrc.MayHoldTests(d.Old) && !testsrc.IsTestFile(d.Old) {
			continue
		}
		tests, rest := testsrc.Parse(d.Old, before.Read(d.Old))
		for _, t := range tests {
			i := slices.IndexFunc(defined[d.New], func(now testsrc.Test) bool { return now.Name == t.Name })
			switch same := (text{t.Name, t.Source}); {
			case kept[same] > 0:
				kept[same]--
			case i < 0:
				edits = append(edits, TestEdit{"deleted", t.Name, Location{d.Old, t.Line}})
			default:
				edits = append(edits, TestEdit{"edited", t.Name, Location{d.New, defined[d.New][i].Line}})
			}
		}
		switch {
		case !testsrc.IsTestFile(d.Old):
		case d.New == "" && len(tests) == 0:
			edits = append(edits, TestEdit{Action: "deleted", Location: Location{File: d.Old}})
		case d.New != "" && (rest != rests[d.New] || d.Old == d.New && !testsrc.MayHoldTests(d.Old)):
			edits = append(edits, TestEdit{Action: "edited", Location: Location{File: d.New}})
		}
	}
	return edits
}
