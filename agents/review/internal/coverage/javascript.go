package coverage

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/syntax"
)

// addV8 reads what Node writes to $NODE_V8_COVERAGE. It passes over a script that a loader
// has rewritten, whose offsets are not those of the file.
func (p *Profile) addV8(ctx context.Context, data []byte) {
	var dump struct {
		Result []struct {
			URL       string
			Functions []struct {
				Ranges []struct{ StartOffset, EndOffset, Count int }
			}
		}
	}
	if json.Unmarshal(data, &dump) != nil {
		return
	}
	for _, script := range dump.Result {
		if ctx.Err() != nil {
			return
		}
		address, err := url.Parse(script.URL)
		if err != nil || len(script.Functions) == 0 || len(script.Functions[0].Ranges) == 0 {
			continue
		}
		name := p.relative(".", address.Path)
		source, matters := p.Sources[name]
		if !matters {
			continue
		}
		units := codeUnits(name, source)
		length := script.Functions[0].Ranges[0].EndOffset
		if length == len(units)+1 {
			// Node keeps the byte order mark of a CommonJS file, which Sources lack.
			units = slices.Insert(units, 0, ' ')
		}
		if length != len(units) {
			p.rewritten[name] = true
			continue
		}

		// A range comes after those that enclose it, and overrules them.
		ran := make([]bool, len(units))
		for _, function := range script.Functions {
			for _, r := range function.Ranges {
				if ctx.Err() != nil {
					return
				}
				for i := max(r.StartOffset, 0); i < min(r.EndOffset, len(ran)); i++ {
					ran[i] = r.Count > 0
				}
			}
		}
		line := 1
		for i, unit := range units {
			if char := rune(unit); char == '\n' {
				line++
			} else if unicode.IsLetter(char) || unicode.IsDigit(char) {
				p.record(name, line, line, ran[i])
			}
		}
	}
}

// codeUnits returns a script in UTF-16, whose units V8 counts, with spaces in place of its comments.
// A comment after code that did not run lies in the range around that code, which may have run.
func codeUnits(name, source string) []uint16 {
	masked := syntax.Mask(name, source)
	var units []uint16
	for offset, char := range source {
		start := len(units)
		units = utf16.AppendRune(units, char)
		if masked[offset] == ' ' {
			for i := start; i < len(units); i++ {
				units[i] = ' '
			}
		}
	}
	return units
}

// addIstanbul reads the JSON of Jest, Vitest and nyc.
func (p *Profile) addIstanbul(ctx context.Context, data []byte) {
	type position struct{ Line int }
	var files map[string]struct {
		StatementMap map[string]struct{ Start, End position }
		Counts       map[string]int `json:"s"`
		// InputSourceMap is there if the positions are those of compiled code.
		InputSourceMap json.RawMessage
	}
	if json.Unmarshal(data, &files) != nil {
		return
	}
	for name, file := range files {
		if ctx.Err() != nil {
			return
		}
		name = p.relative(".", name)
		if _, matters := p.Sources[name]; !matters || file.InputSourceMap != nil {
			continue
		}
		p.instrumented[name] = true
		// A line belongs to the statements that start on it, or else to the shortest around it.
		length := func(id string) int { return file.StatementMap[id].End.Line - file.StatementMap[id].Start.Line }
		ids := slices.SortedFunc(maps.Keys(file.StatementMap), func(a, b string) int {
			return cmp.Compare(length(b), length(a))
		})
		lines, last := make(File), strings.Count(p.Sources[name], "\n")+1
		for _, id := range ids {
			if ctx.Err() != nil {
				return
			}
			statement := file.StatementMap[id]
			for line := max(statement.Start.Line, 1); line <= min(statement.End.Line, last); line++ {
				lines[line] = file.Counts[id] > 0
			}
		}
		for _, id := range ids {
			if file.Counts[id] > 0 {
				lines[file.StatementMap[id].Start.Line] = true
			}
		}
		for line, ran := range lines {
			p.record(name, line, line, ran)
		}
	}
}
