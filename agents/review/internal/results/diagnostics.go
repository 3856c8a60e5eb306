package results

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Diagnostic is one complaint of a compiler or a linter.
type Diagnostic struct {
	// File is absolute, or from where the command ran.
	File    string
	Line    int
	Message string
}

var (
	// located matches "file:1:2: message", and tsc's "file(1,2): message".
	located = regexp.MustCompile(`^(?:vet: )?([^\s:(][^:(]*\.\w+)[:(](\d+)(?:[:,]\d+)?\)?(?::| -) (.+)$`)
	// maven matches javac's complaints as Maven prints them.
	maven = regexp.MustCompile(`^\[ERROR\] (\S+\.\w+):\[(\d+),\d+\] (.+)$`)
	// stylish matches a line of ESLint's, which follows one with the file.
	stylish = regexp.MustCompile(`^\s+(\d+):\d+\s+(error\s.+)$`)
)

// Diagnostics finds the errors in the output of a build or a linter.
func Diagnostics(output string) []Diagnostic {
	var found []Diagnostic
	var heading string
	for _, line := range Lines(output) {
		m := located.FindStringSubmatch(line)
		if m != nil && !strings.HasPrefix(m[3], "warning") && !strings.HasPrefix(m[3], "note") {
			n, _ := strconv.Atoi(m[2])
			found = append(found, Diagnostic{m[1], n, m[3]})
		} else if m := maven.FindStringSubmatch(line); m != nil {
			n, _ := strconv.Atoi(m[2])
			if d := (Diagnostic{m[1], n, m[3]}); !slices.Contains(found, d) { // Maven says each twice.
				found = append(found, d)
			}
		} else if m := stylish.FindStringSubmatch(line); m != nil {
			n, _ := strconv.Atoi(m[1])
			found = append(found, Diagnostic{heading, n, strings.Join(strings.Fields(m[2]), " ")})
		} else if line != "" && indent(line) == 0 {
			heading = line
		}
	}
	return found
}
