package mutate

import (
	"slices"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/syntax"
)

func TestLine(t *testing.T) {
	for _, c := range []struct {
		file, text string
		want       []string
	}{
		{"a.js", "if (a === b) {\r\n", []string{"if (a !== b) {\r\n", "if (!(a === b)) {\r\n"}},
		{"a.py", "if a and f('b < c'):  # d == e", []string{"if a or f('b < c'):  # d == e", "if not (a and f('b < c')):  # d == e"}},
		{"a.py", `s = "é$"`, []string{`s = "é$?"`}},
		{"a.py", "'''\na == b\n'''", nil},
		{"a.go", "/*\nn += 1\n*/", nil},
		{"a.go", "n += 1", []string{"n -= 1", "n += (1 + 1)"}},
		{"a.rs", "fn f<'a>(a: &'a Vec<u8>) -> &'a u8 {", nil},
	} {
		masked := slices.Collect(strings.Lines(syntax.Mask(c.file, c.text)))
		var got []string
		for i, line := range slices.Collect(strings.Lines(c.text)) {
			got = append(got, Line(line, masked[i])...)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q: got %q, want %q", c.text, got, c.want)
		}
	}
}
