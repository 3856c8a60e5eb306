package results

import (
	"regexp"
	"slices"
	"strings"
)

var (
	unittestEnd     = regexp.MustCompile(`^Ran \d+ tests? in [\d.]+s$`)
	unittestStart   = regexp.MustCompile(`^(\w+) \(([\w.]+)\)(?: \.\.\. |$)`)
	unittestFailure = regexp.MustCompile(`^(?:FAIL|ERROR|UNEXPECTED SUCCESS): ([\w.]+) \(([\w.]+)\)( [\[(].*)?`)
)

// parseUnittest reads `python -m unittest -v`. A test's own output may hide its
// "ok", so each test that began has passed, unless the summary lists it. That lists
// a test once for each subtest that fails, and each is a result, or an old failure
// would hide a new one.
func parseUnittest(lines []string) []Test {
	if !slices.ContainsFunc(lines, unittestEnd.MatchString) {
		return nil
	}
	var tests []Test
	index := make(map[[2]string]int)
	find := func(name, id string) *Test {
		key := [2]string{strings.TrimSuffix(id, "."+name), name} // from Python 3.11 the id has the name
		if _, ok := index[key]; !ok {
			index[key], tests = len(tests), append(tests, Test{Suite: key[0], Name: name, Func: name})
		}
		return &tests[index[key]]
	}
	for i, line := range lines {
		if m := unittestStart.FindStringSubmatch(line); m != nil {
			if !strings.Contains(line, " ... ") && i+1 < len(lines) {
				line = lines[i+1] // its docstring
			}
			if t := find(m[1], m[2]); strings.Contains(line, " ... skipped") {
				t.Status = Skipped
			}
		} else if m := unittestFailure.FindStringSubmatch(line); m != nil {
			t := find(m[1], m[2])
			if subtest := m[3]; subtest != "" || t.Status == Failed {
				if t.Status != Failed {
					t.Status = Parent
				}
				tests = append(tests, Test{Suite: t.Suite, Name: t.Name + subtest, Func: t.Func})
				t = &tests[len(tests)-1]
			}
			t.Status, t.Aborts = Failed, strings.HasPrefix(m[2], "unittest.loader._FailedTest")
			if rule := slices.IndexFunc(lines[i:min(i+3, len(lines))], isRule); rule >= 0 {
				t.Output = until(lines[i+rule+1:], isRule)
			}
		}
	}
	return tests
}

func isRule(line string) bool { return len(line) == 70 && strings.Trim(line, "=-") == "" }

var (
	cargoTarget = regexp.MustCompile(`^\s+(?:Running (?:unittests )?(\S+) \(.*/(\w+)-[0-9a-f]+\)|(Doc-tests \S+))$`)
	cargoResult = regexp.MustCompile(`^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)`)
	cargoOutput = regexp.MustCompile(`^---- (.+) stdout ----$`)
	// cargoCrash matches any end of a test program but the status 101, which says that tests failed.
	cargoCrash = regexp.MustCompile(
		`^\s+process didn't exit successfully: .*\((signal: |exit status: (?:\d\d?|10[^1])\))`)
	// cargoLine is in a doc test's name, and moves with any edit above it.
	cargoLine = regexp.MustCompile(` ?\(line \d+\)`)
)

// parseCargo reads `cargo test`.
func parseCargo(lines []string) []Test {
	var tests []Test
	var suite string
	failed := make(map[string]int) // of this suite, by name
	for i, line := range lines {
		if m := cargoTarget.FindStringSubmatch(line); m != nil {
			suite = strings.TrimSpace(m[2] + " " + m[1] + m[3])
			clear(failed)
		} else if m := cargoResult.FindStringSubmatch(line); m != nil {
			t := Test{Suite: suite, Name: cargoLine.ReplaceAllString(m[1], "")}
			if t.Name == m[1] {
				t.Func = t.Name[strings.LastIndex(t.Name, ":")+1:]
			} else {
				t.File, _, _ = strings.Cut(t.Name, " - ")
			}
			switch m[2] {
			case "FAILED":
				t.Status, failed[m[1]] = Failed, len(tests)
			case "ignored":
				t.Status = Skipped
			}
			tests = append(tests, t)
		} else if m := cargoOutput.FindStringSubmatch(line); m != nil {
			if at, ok := failed[m[1]]; ok {
				endsOutput := func(l string) bool { return l == "failures:" || cargoOutput.MatchString(l) }
				tests[at].Output = until(lines[i+1:], endsOutput)
			}
		} else if cargoCrash.MatchString(line) {
			tests = append(tests, Test{Suite: suite, Status: Failed, Output: line})
		}
	}
	return tests
}

// vitestErrors matches the line before the errors that Vitest caught outside any test.
var vitestErrors = regexp.MustCompile(`^Vitest caught \d+ unhandled errors? during the test run`)

// parseVitestErrors returns those errors as one failure. They fail the run, and its JSON report lacks them.
func parseVitestErrors(lines []string) []Test {
	start := slices.IndexFunc(lines, vitestErrors.MatchString)
	if start < 0 {
		return nil
	}
	output := until(lines[start:], func(line string) bool { return strings.HasPrefix(line, " Test Files ") })
	return []Test{{Name: "errors outside Vitest's tests", Status: Failed, Output: output, Aborts: true}}
}
