// Package testsrc finds tests in Go, Python, JavaScript, TypeScript, Rust and Java source.
// It goes by patterns and indentation, and so takes files that do not compile.
package testsrc

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	testPath = regexp.MustCompile(`(^|/)(tests?|spec|__tests__|__snapshots__|testdata)/|_test\.(go|py)$|` +
		`(^|/)tests?\.([cm]?[jt]s|rs)$|\.test-d\.ts$|(tests?|(^|/)test_[^/]*)\.(c|cc|cpp)$|` +
		`(^|/)(test_[^/]*|tests?|conftest)\.py$|\.(test|spec)\.[cm]?[jt]sx?$`)

	script = regexp.MustCompile("^\\s*(?:await )?(?:t\\.)?[fx]?(?:test|it)(?:\\.\\w+)*\\(\\s*" +
		"(?:'((?:[^'\\\\]|\\\\.)+)'|\"((?:[^\"\\\\]|\\\\.)+)\"|`([^`]+)`)")
	definitions = map[string]*regexp.Regexp{
		".go":   regexp.MustCompile(`^func ((?:Test|Fuzz|Example)[\pL\pN_]*)\(`),
		".py":   regexp.MustCompile(`^\s*(?:async )?def (test[\pL\pN_]*)\(`),
		".rs":   regexp.MustCompile(`^\s*(?:pub )?(?:async )?fn (\w+)\(`),
		".java": regexp.MustCompile(`^\s*(?:public )?void (\w+)\(`),
		".js":   script, ".mjs": script, ".cjs": script, ".jsx": script,
		".ts": script, ".mts": script, ".cts": script, ".tsx": script,
	}
	rustTest = regexp.MustCompile(`#\[(\w+::)?(rs)?test\b`)
	// marks match the annotation without which a function of a language is no test.
	marks = map[string]*regexp.Regexp{".rs": rustTest, ".java": regexp.MustCompile(`@[\w.]*Test\b`)}
	// rustItem matches the start of an item at the top level of a file, with its attributes.
	rustItem = regexp.MustCompile(`(?m)^((?:#\[.*\n)*)(?:pub|fn|impl|struct|enum|const|static|mod|use|trait|type|` +
		`async|unsafe|extern|macro_rules)\b`)
	// idle matches lines whose change alters no test: blanks, comments and imports.
	idle = regexp.MustCompile(
		`^\s*($|//( |$)|# |import\b|from \S+ import |use |const .* = require\(|(\w+ )?"[\w./-]+"$|\)$)`)
)

// IsTestFile reports whether a file is there for tests alone, as code or as data.
func IsTestFile(name string) bool { return testPath.MatchString(name) }

// MayHoldTests reports whether [Parse] could find a test in a file.
func MayHoldTests(name string) bool {
	return path.Ext(name) == ".rs" || IsTestFile(name) && definitions[path.Ext(name)] != nil
}

// Split returns the code of a source file, and in Rust the items for tests alone that end it.
func Split(name, text string) (code, tests string) {
	start := len(text)
	if path.Ext(name) == ".rs" {
		for _, item := range slices.Backward(rustItem.FindAllStringSubmatchIndex(text, -1)) {
			attributes := text[item[2]:item[3]]
			if !rustTest.MatchString(attributes) && !strings.Contains(attributes, "#[cfg(test)]") {
				break
			}
			start = item[0]
		}
	}
	return text[:start], text[start:]
}

// A Test is the definition of a test.
type Test struct {
	Name string
	Line int
	// Source is its text and that of its decorators, without indentation.
	Source string
}

// Parse returns the tests of a file, and the rest of it that could bear on them.
func Parse(name, text string) (tests []Test, rest string) {
	if !MayHoldTests(name) {
		return nil, text
	}
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	var others []string
	for i := 0; i < len(lines); i++ {
		m := definitions[path.Ext(name)].FindStringSubmatch(lines[i])
		start := i
		for m != nil && start > 0 && isDecorator(lines[start-1]) {
			start--
		}
		mark := marks[path.Ext(name)]
		if m == nil || mark != nil && !slices.ContainsFunc(lines[start:i], mark.MatchString) {
			if !idle.MatchString(lines[i]) {
				others = append(others, lines[i])
			}
			continue
		}
		others = others[:max(len(others)-(i-start), 0)]
		end := endOf(lines, i)
		var source []string
		for _, line := range lines[start:end] {
			source = append(source, strings.TrimSpace(line))
		}
		title := strings.NewReplacer(`\'`, `'`, `\"`, `"`).Replace(strings.Join(m[1:], ""))
		tests = append(tests, Test{title, i + 1, strings.TrimSpace(strings.Join(source, "\n"))})
		i = end - 1
	}
	return tests, strings.Join(others, "\n")
}

func isDecorator(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "@") || strings.HasPrefix(line, "#[")
}

// endOf returns the line after the block that begins at lines[i].
func endOf(lines []string, i int) int {
	depth := func(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
	for end := i + 1; end < len(lines); end++ {
		text := strings.TrimSpace(lines[end])
		switch own := depth(lines[i]); {
		case text == "", depth(lines[end]) > own:
		case depth(lines[end]) == own && strings.ContainsAny(text[:1], ")}"):
		default:
			return end
		}
	}
	return len(lines)
}
