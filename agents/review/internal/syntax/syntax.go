// Package syntax tells code from comments and strings. It goes by patterns, and so takes
// files that do not compile.
package syntax

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	quoted        = `"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'`
	slashComments = `//[^\n]*|/\*(?s:.*?)\*/`
)

// Each of these matches the comments and strings of some languages.
var (
	python = regexp.MustCompile(`#[^\n]*|"""(?s:.*?)"""|'''(?s:.*?)'''|` + quoted)
	// backticked is for Go and JavaScript.
	backticked = regexp.MustCompile(slashComments + "|`[^`]*`|" + quoted)
	// cLike takes an apostrophe for a quote only around one character, since Rust's lifetimes have one.
	cLike = regexp.MustCompile(slashComments + `|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'`)
)

var (
	scriptExtensions = []string{".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"}
	cExtensions      = []string{".rs", ".java", ".kt", ".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".hh"}
)

func lexerOf(name string) *regexp.Regexp {
	switch extension := path.Ext(name); {
	case extension == ".py":
		return python
	case extension == ".go", IsScript(name):
		return backticked
	case slices.Contains(cExtensions, extension):
		return cLike
	}
	return nil
}

// IsSource reports whether a file is in a language that this package knows.
func IsSource(name string) bool { return lexerOf(name) != nil }

// IsScript reports whether a file is JavaScript or TypeScript.
func IsScript(name string) bool { return slices.Contains(scriptExtensions, path.Ext(name)) }

// Comment returns a line as a comment of a file's language. For one that is not known it is a shell's.
func Comment(name, line string) string {
	if lexer := lexerOf(name); lexer == nil || lexer == python {
		return "# " + line
	}
	return "// " + line
}

// Mask returns a file with spaces in place of its comments and docstrings, and underscores in
// place of what its strings hold. Every byte keeps its offset.
func Mask(name, text string) string {
	lexer := lexerOf(name)
	if lexer == nil {
		return text
	}
	masked := []byte(text)
	for _, at := range lexer.FindAllStringIndex(text, -1) {
		start, end, filler := at[0], at[1], byte(' ')
		if token := text[start:end]; !isComment(token) && !isDocstring(text[:start], token) {
			start, end, filler = start+1, end-1, '_'
		}
		for i := start; i < end; i++ {
			if masked[i] != '\n' {
				masked[i] = filler
			}
		}
	}
	return string(masked)
}

// Uncommented returns a file without its comments.
func Uncommented(name, text string) string {
	lexer := lexerOf(name)
	if lexer == nil {
		return text
	}
	return lexer.ReplaceAllStringFunc(text, func(token string) string {
		if isComment(token) {
			return ""
		}
		return token
	})
}

func isComment(token string) bool { return token[0] == '#' || token[0] == '/' }

func isDocstring(before, token string) bool {
	before = strings.TrimRight(before, "r \t")
	startsLine := before == "" || strings.HasSuffix(before, "\n")
	return startsLine && (strings.HasPrefix(token, `"""`) || strings.HasPrefix(token, "'''"))
}

var word = regexp.MustCompile(`\w`)

// IsCode reports whether a masked line has more than blanks and brackets.
func IsCode(maskedLine string) bool { return word.MatchString(maskedLine) }
