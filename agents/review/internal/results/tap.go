package results

import (
	"regexp"
	"slices"
	"strings"
)

var (
	tapStart    = regexp.MustCompile(`^(TAP version \d+|1\.\.\d+)$`)
	tapPoint    = regexp.MustCompile(`^\s*(ok|not ok) \d+(?: -)? ?(.*?)(?: # (?i:(skip|todo)).*| # time=.*)?$`)
	tapLocation = regexp.MustCompile(`(?m)^\s*location: '(?:file://)?(.*):\d+:\d+'$`)
	// tapNoise matches what node:test says of a failure that does not help to read it.
	tapNoise = regexp.MustCompile(`(?m)^\s*(duration_ms|type|location|failureType|code|name): .*\n|(?s)^\s*stack: .*`)
	// tapAbort matches what node:test says of a test that never got to run.
	tapAbort = regexp.MustCompile(`failureType: '(hookFailed|cancelledByParent)'`)
	// tapFile matches the name that node:test gives to a file that defined no test.
	tapFile = regexp.MustCompile(`^\S+\.[cm]?[jt]sx?$`)
)

// parseTAP reads the Test Anything Protocol, in which the line of a group follows
// those of its indented members.
func parseTAP(lines []string) []Test {
	if !slices.ContainsFunc(lines, tapStart.MatchString) {
		return nil
	}
	var tests []Test
	var depths []int
	for i := 0; i < len(lines); i++ {
		m, depth := tapPoint.FindStringSubmatch(lines[i]), indent(lines[i])
		if m == nil {
			continue
		}
		name := strings.NewReplacer(`\#`, "#", `\\`, `\`).Replace(m[2])
		t, details := Test{Name: name, Func: name}, ""
		if i+1 < len(lines) && strings.TrimSpace(lines[i+1]) == "---" {
			end := lines[i+1][:indent(lines[i+1])] + "..."
			details = until(lines[i+2:], func(line string) bool { return line == end })
			i += 2 + strings.Count(details, "\n")
		}
		switch {
		case m[3] != "":
			t.Status = Skipped
		case m[1] == "not ok":
			t.Status, t.Output = Failed, tapNoise.ReplaceAllString(details, "")
			if at := tapLocation.FindStringSubmatch(details); at != nil {
				t.File = at[1]
			}
		}

		for j := len(tests) - 1; j >= 0 && depths[j] > depth; j-- {
			tests[j].Name = name + " > " + tests[j].Name
			if t.Status == Failed && tests[j].Status == Failed {
				t.Status = Parent
			}
		}
		t.Aborts = tapAbort.MatchString(details) || strings.HasPrefix(name, "Uncaught exception")
		isFile := tapFile.MatchString(name)
		if isFile {
			t.File, t.Func, t.Aborts = name, "", true
		}
		if t.Status == Passed && (isFile || strings.Contains(details, "type: 'suite'")) {
			t.Status = Parent // which is no test that ran
		}
		tests, depths = append(tests, t), append(depths, depth)
	}
	return tests
}
