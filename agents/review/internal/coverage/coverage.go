// Package coverage reads which lines a command ran. The data comes from a sandbox, so nothing
// here fails: what makes no sense is passed over.
package coverage

import (
	"context"
	_ "embed" // for PythonProbes
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// PythonProbes is a module that, once imported, records as LCOV the lines that Python runs.
//
//go:embed probes.py
var PythonProbes string

// A File says, by number, whether each line ran. A line that is missing is not known to be
// something that can run.
type File map[int]bool

// A Profile collects what ran of some files.
type Profile struct {
	// Root is the folder in the sandbox from which the keys of Sources start.
	Root string
	// Sources are the contents of the files that matter.
	Sources map[string]string
	// GoFiles gives the key in Sources for each Go file's import path and name.
	GoFiles map[string]string

	files map[string]File
	// partial holds the files that also ran where they could not be measured.
	partial map[string]bool
	// rewritten holds the scripts that Node ran in another form, and instrumented those that
	// have Istanbul's data, which accounts for that.
	rewritten, instrumented map[string]bool
	// copied holds the files of which a copy ran.
	copied map[string]bool
}

// Line reports whether a line ran, and whether that is known.
func (p *Profile) Line(name string, line int) (ran, known bool) {
	ran, known = p.files[name][line]
	return ran, known && (ran || p.Measured(name))
}

// Measured reports whether there is whole data on a file.
func (p *Profile) Measured(name string) bool {
	return p.files[name] != nil && !p.partial[name] && (!p.rewritten[name] || p.instrumented[name])
}

// MarkPartial notes that some data on a file is lost. No line of it is then known not to have run.
func (p *Profile) MarkPartial(name string) {
	p.init()
	p.partial[name] = true
}

// init makes the maps, unless that is done.
func (p *Profile) init() {
	if p.files != nil {
		return
	}
	p.files = make(map[string]File)
	p.partial = make(map[string]bool)
	p.rewritten = make(map[string]bool)
	p.instrumented = make(map[string]bool)
	p.copied = make(map[string]bool)
}

// RanAsCopy reports whether a copy of a file ran, such as an installed one. An edit of the
// file does not reach that copy.
func (p *Profile) RanAsCopy(name string) bool { return p.copied[name] }

// Add reads a file of data: Go's cover profile, LCOV, or the JSON of Istanbul or V8.
// Relative paths in it start at dir, which starts at Root.
//
// Little data can ask for much work, so Add stops when ctx ends. The profile is then incomplete.
func (p *Profile) Add(ctx context.Context, dir string, data []byte) {
	p.init()
	switch text := string(data); {
	case strings.HasPrefix(text, "mode: "):
		p.addGo(ctx, text)
	case strings.HasPrefix(text, "{"):
		p.addV8(ctx, data)
		p.addIstanbul(ctx, data)
	default:
		p.addLCOV(dir, text)
	}
}

// record notes that some lines of a file did or did not run. A line that ever ran stays so.
func (p *Profile) record(name string, first, last int, ran bool) {
	source, matters := p.Sources[name]
	if !matters {
		return
	}
	if p.files[name] == nil {
		p.files[name] = make(File)
	}
	for line := max(first, 1); line <= min(last, len(source)); line++ { // No file has more lines than bytes.
		p.files[name][line] = ran || p.files[name][line]
	}
}

// relative returns a path of the sandbox as it is from Root.
func (p *Profile) relative(dir, name string) string {
	if !path.IsAbs(name) {
		return path.Join(dir, name)
	}
	return strings.TrimPrefix(path.Clean(name), p.Root+"/")
}

var goBlock = regexp.MustCompile(`(?m)^(.+):(\d+)\.\d+,(\d+)\.(\d+) [1-9]\d* (\d+)$`)

func (p *Profile) addGo(ctx context.Context, text string) {
	lines := make(map[string][]string)
	for _, name := range p.GoFiles {
		lines[name] = strings.Split(p.Sources[name], "\n")
	}
	for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
		if ctx.Err() != nil {
			return
		}
		name := p.GoFiles[block[1]]
		first, _ := strconv.Atoi(block[2])
		last, _ := strconv.Atoi(block[3])
		endColumn, _ := strconv.Atoi(block[4])
		if last > first && endsBeforeElse(lines[name], last, endColumn) {
			last-- // That one branch ran does not show that the next was tried.
		}
		p.record(name, first, last, block[5] != "0")
	}
}

// endsBeforeElse reports whether a block that ends at a line and column has only the brace of
// a line that starts with "} else".
func endsBeforeElse(lines []string, line, column int) bool {
	if line < 1 || line > len(lines) {
		return false
	}
	text := lines[line-1]
	indent := len(text) - len(strings.TrimLeft(text, " \t"))
	afterBrace := indent + 2 // Columns start at 1.
	return strings.HasPrefix(text[indent:], "} else") && column <= afterBrace
}

// These are line numbers that no file has, by which [PythonProbes] says how a file ran.
const (
	ranWithoutProbes = 0
	ranAsCopy        = -1
)

func (p *Profile) addLCOV(dir, text string) {
	var name string
	for entry := range strings.Lines(text) {
		if file, ok := strings.CutPrefix(entry, "SF:"); ok {
			name = p.relative(dir, strings.TrimSpace(file))
			p.record(name, 0, 0, false)
		}
		var line, count int
		if _, err := fmt.Sscanf(entry, "DA:%d,%d", &line, &count); err != nil {
			continue
		}
		p.record(name, line, line, count > 0)
		switch line {
		case ranWithoutProbes:
			p.partial[name] = true
		case ranAsCopy:
			p.copied[name] = true
		}
	}
}
