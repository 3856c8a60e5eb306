package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
)

// A Runner is a program that runs tests, and whose arguments are known.
type Runner string

// The runners.
const (
	GoTest   Runner = "go test"
	Pytest   Runner = "pytest"
	Unittest Runner = "unittest"
	Jest     Runner = "jest"
	Vitest   Runner = "vitest"
	Mocha    Runner = "mocha"
	AVA      Runner = "ava"
	NodeTest Runner = "node --test"
	Cargo    Runner = "cargo test"
	Maven    Runner = "maven"
	Gradle   Runner = "gradle"
	CTest    Runner = "ctest"
)

// maxSelected bounds the names on a command line.
const maxSelected = 100

// With returns the step with more arguments for its Runner, which it must have.
func (s Step) With(args ...string) Step {
	inner, quoted := s.withArgs, Quote(args...)
	s.withArgs = func(more string) string { return inner(quoted + " " + more) }
	s.Script = s.withArgs("")
	return s
}

// Only returns a step that runs some tests, and maybe others with like names. It reports
// false, with the step as it is, if the runner cannot select them.
func (s Step) Only(tests []results.Test) (Step, bool) {
	var names, suites []string
	for _, t := range tests {
		if t.Func == "" {
			return s, false
		}
		names, suites = append(names, t.Func), append(suites, t.Suite)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	suites = slices.Compact(slices.Sorted(slices.Values(suites)))
	if len(names) == 0 || len(names) > maxSelected {
		return s, false
	}
	args := selection(s.Runner, names, suites)
	if args == nil {
		return s, false
	}
	return s.With(args...), true
}

// selection returns the arguments by which a runner selects tests, or nil.
func selection(runner Runner, names, suites []string) []string {
	var patterns []string
	for _, name := range names {
		patterns = append(patterns, regexp.QuoteMeta(name))
	}
	anyName := "(" + strings.Join(patterns, "|") + ")$"
	switch runner {
	case GoTest:
		return append([]string{"-run", "^" + anyName}, suites...)
	case Pytest:
		return []string{"-k", strings.Join(names, " or ")}
	case Unittest:
		return eachAfter("-k", names)
	case Jest, Vitest:
		return []string{"-t", anyName}
	case Mocha:
		return []string{"--grep", anyName}
	case Cargo:
		return append([]string{"--"}, names...)
	case Maven:
		return []string{"-Dtest=" + strings.Join(suites, ","), "-Dsurefire.failIfNoSpecifiedTests=false"}
	case Gradle:
		return eachAfter("--tests", suites)
	case CTest:
		return []string{"-R", "^" + anyName}
	}
	return nil
}

func eachAfter(flag string, values []string) []string {
	var args []string
	for _, value := range values {
		args = append(args, flag, value)
	}
	return args
}
