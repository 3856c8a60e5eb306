// Package results reads what test runners, compilers and linters report. All of it
// comes from a sandbox, so nothing here fails: what makes no sense is passed over.
package results

import (
	"fmt"
	"regexp"
	"strings"
)

// A Status is how a test ended.
type Status int

// The statuses. A Parent failed only because a test within it did.
const (
	Passed Status = iota
	Failed
	Skipped
	Parent
)

// A Test is the result of one test, or of a suite that failed as a whole.
type Test struct {
	// Suite is its package, class or file.
	Suite, Name string
	// Nth counts the earlier results of the run that have the same Suite and Name.
	Nth int
	// Func is its name in the source, and empty for a suite.
	Func string
	// File is where it is, if the runner said: absolute, or from where that ran.
	File   string
	Status Status
	// Output is what it printed, if it failed.
	Output string
	// Aborts says that its failure kept other tests from running, as that of a file
	// that does not load, of a suite's set-up or of the whole process does.
	Aborts bool
}

// String returns the suite and the name, with a number if that is needed.
func (t Test) String() string {
	if t.Nth > 0 {
		t.Name = strings.TrimSpace(fmt.Sprintf("%s (%d)", t.Name, t.Nth+1))
	}
	if t.Suite == "" || t.Name == "" {
		return t.Suite + t.Name
	}
	return t.Suite + ": " + t.Name
}

// Parse finds the tests in a command's output and in the reports that it wrote.
// One command may run several runners.
func Parse(output string, reports ...[]byte) []Test {
	var tests []Test
	for _, report := range reports {
		tests = append(append(tests, parseJUnit(report)...), parseJest(report)...)
	}
	lines := Lines(output)
	parsers := []func([]string) []Test{parseGoJSON, parseGoText, parseTAP, parseUnittest, parseCargo, parseVitestErrors}
	for _, parse := range parsers {
		tests = append(tests, parse(lines)...)
	}

	seen := make(map[[2]string]int)
	for i, t := range tests {
		key := [2]string{t.Suite, t.Name}
		tests[i].Nth = seen[key]
		seen[key]++
		isSuite := t.Name == "" || suiteFailure.MatchString(t.Name)
		tests[i].Aborts = t.Status == Failed && (t.Aborts || isSuite)
	}
	return tests
}

// suiteFailure matches the names under which unittest, JUnit 4 and Mocha report that a
// suite could not be set up.
var suiteFailure = regexp.MustCompile(`^(setUpClass|setUpModule|initializationError)$|"before (all|each)" hook`)

var colour = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

// Lines splits output, and drops its colours.
func Lines(output string) []string {
	return strings.Split(strings.ReplaceAll(colour.ReplaceAllString(output, ""), "\r\n", "\n"), "\n")
}

// until returns the lines before the first that ends a block, and at most 200.
func until(lines []string, ends func(line string) bool) string {
	lines = lines[:min(len(lines), 200)]
	for i, line := range lines {
		if ends(line) {
			lines = lines[:i]
			break
		}
	}
	return strings.Join(lines, "\n")
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
