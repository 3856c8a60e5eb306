package results

import (
	"encoding/json"
	"regexp"
	"strings"
)

var goStatuses = map[string]Status{"pass": Passed, "ok": Passed, "fail": Failed, "skip": Skipped}

type goEvent struct{ Action, Package, Test, Output, ImportPath, FailedBuild string }

func parseGoEvent(line string) (e goEvent, ok bool) {
	ok = strings.HasPrefix(line, `{"`) && json.Unmarshal([]byte(line), &e) == nil && e.Action != ""
	return e, ok
}

// Readable returns output with the events of `go test -json` as plain text.
func Readable(output string) string {
	var text strings.Builder
	for _, line := range Lines(output) {
		if e, ok := parseGoEvent(line); ok {
			text.WriteString(e.Output)
		} else {
			text.WriteString(line + "\n")
		}
	}
	return text.String()
}

// parseGoJSON reads `go test -json`.
func parseGoJSON(lines []string) []Test {
	type key struct{ pkg, test string }
	var tests []Test
	printed := make(map[key][]string)
	running := make(map[string][]string) // by package: tests that began
	ended := make(map[key]bool)
	for _, line := range lines {
		e, ok := parseGoEvent(line)
		k := key{e.Package + e.ImportPath, e.Test}
		status, isEnd := goStatuses[e.Action]
		switch {
		case !ok:
		case e.Action == "run":
			running[k.pkg] = append(running[k.pkg], e.Test)
		case e.Output != "":
			if !strings.HasPrefix(e.Output, "=== ") && !goResult.MatchString(strings.TrimSuffix(e.Output, "\n")) {
				printed[k] = append(printed[k], e.Output)
			}
		case isEnd && e.Test != "":
			ended[k] = true
			tests = append(tests, goTest(k.pkg, e.Test, status, strings.Join(printed[k], "")))
			delete(printed, k)
		case isEnd && status == Failed:
			for _, name := range running[k.pkg] { // cut short by an exit or a timeout
				if k := (key{k.pkg, name}); !ended[k] {
					unfinished := goTest(k.pkg, name, Failed, strings.Join(printed[k], ""))
					unfinished.Aborts = true
					tests = append(tests, unfinished)
				}
			}
			output := strings.Join(append(printed[key{pkg: e.FailedBuild}], printed[k]...), "")
			tests = append(tests, goTest(k.pkg, "", Failed, output))
		}
	}
	return markParents(tests)
}

var (
	goResult  = regexp.MustCompile(`^\s*--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$`)
	goPanic   = regexp.MustCompile(`(?m)^(panic|fatal error): `)
	goPackage = regexp.MustCompile(`^(ok|FAIL) *\t(\S+)(.*)$`)
)

// parseGoText reads plain `go test`. Without -v, a package that passed counts as one test.
func parseGoText(lines []string) []Test {
	var tests, pending []Test
	for i, line := range lines {
		if m := goResult.FindStringSubmatch(line); m != nil {
			output := until(lines[i+1:], func(l string) bool { return indent(l) <= indent(line) })
			pending = append(pending, goTest("", m[2], goStatuses[strings.ToLower(m[1])], output))
		} else if m := goPackage.FindStringSubmatch(line); m != nil {
			if m[1] == "FAIL" || len(pending) == 0 && !strings.Contains(m[3], "[no tests to run]") {
				pending = append(pending, goTest("", "", goStatuses[strings.ToLower(m[1])], line))
			}
			for _, t := range pending {
				t.Suite = m[2]
				tests = append(tests, t)
			}
			pending = nil
		}
	}
	return markParents(tests)
}

func goTest(pkg, name string, status Status, output string) Test {
	function, _, _ := strings.Cut(name, "/")
	if status != Failed {
		output = ""
	}
	panicked := goPanic.MatchString(output)
	return Test{Suite: pkg, Name: name, Func: function, Status: status, Output: output, Aborts: panicked}
}

// markParents finds the tests and packages that hold a test that failed.
func markParents(tests []Test) []Test {
	holds := make(map[[2]string]bool)
	panicked := make(map[[2]string]bool) // A subtest's panic is printed by the function that holds it.
	for _, t := range tests {
		if t.Aborts {
			panicked[[2]string{t.Suite, t.Func}] = true
		}
		for name := t.Name; t.Status == Failed && name != ""; {
			name = name[:max(strings.LastIndex(name, "/"), 0)]
			holds[[2]string{t.Suite, name}] = true
		}
	}
	for i, t := range tests {
		if t.Status == Failed && holds[[2]string{t.Suite, t.Name}] {
			tests[i].Status = Parent
		}
		tests[i].Aborts = panicked[[2]string{t.Suite, t.Func}]
	}
	return tests
}
