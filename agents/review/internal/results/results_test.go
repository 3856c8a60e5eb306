package results

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// samples are the turns that the runs of real toolchains in package review do not take.
var samples = map[string]struct {
	output, report string
	want           []string
}{
	"go test -json": {output: `go: downloading x
{"ImportPath":"m/b [m/b.test]","Action":"build-output","Output":"b/b_test.go:3:1: undefined: x\n"}
{"Action":"fail","Package":"m/b","FailedBuild":"m/b [m/b.test]"}
{"Action":"run","Package":"m/a","Test":"TestA"}
{"Action":"run","Package":"m/a","Test":"TestA/sub"}
{"Action":"output","Package":"m/a","Test":"TestA/sub","Output":"--- PASS: TestFake (0.00s)\n"}
{"Action":"output","Package":"m/a","Test":"TestA/sub","Output":"why"}
{"Action":"fail","Package":"m/a","Test":"TestA/sub"}
{"Action":"fail","Package":"m/a","Test":"TestA"}
{"Action":"skip","Package":"m/a","Test":"TestB"}
{"Action":"run","Package":"m/a","Test":"TestExits"}
{"Action":"fail","Package":"m/a"}
{"Action":"skip","Package":"m/none"}`,
		want: []string{"fail m/b b/b_test.go:3:1: undefined: x", "fail m/a: TestA/sub why", "parent m/a: TestA", "skip m/a: TestB", "fail m/a: TestExits", "parent m/a"},
	},
	"Vitest": {
		output: "⎯⎯ Unhandled Errors ⎯⎯\n\nVitest caught 1 unhandled error during the test run.\nError: boom\n\n Test Files  1 passed (1)\n",
		want:   []string{"fail errors outside Vitest's tests Vitest caught 1 unhandled error during the test run. Error: boom"},
	},
	"go test": {
		output: "--- FAIL: TestA (0.00s)\n    a_test.go:5: why\nFAIL\nFAIL\tm/a\t0.1s\nok  \tm/b\t0.1s\nok  \tm/c\t0.1s [no tests to run]\n?   \tm/d\t[no test files]\nFAIL\tm/e [build failed]\n",
		want:   []string{"fail m/a: TestA a_test.go:5: why", "parent m/a", "pass m/b", "fail m/e FAIL m/e [build failed]"},
	},
	"TAP": {output: `TAP version 13
    not ok 1 - same
      ---
      duration_ms: 1
      error: |-
        ok 9 - only a message
      ...
    ok 2 - same
    ok 3 - later # TODO
not ok 1 - group
ok 2 - /workspace/empty.test.js
not ok 3 - /workspace/broken.test.js`,
		want: []string{
			"fail group > same error: |- ok 9 - only a message", "pass group > same (2)", "skip group > later", "parent group",
			"parent /workspace/empty.test.js", "fail /workspace/broken.test.js",
		},
	},
	"no TAP": {output: "ok 1 thing was done"},
	"unittest before Python 3.11": {
		output: "test_a (m.T) ... \ntest_b (m.T)\nDoc. ... skipped 'no'\ntest_c (m.T) ... \x1b[32mok\x1b[0m\r\n\n" + strings.Repeat("=", 70) +
			"\nFAIL: test_a (m.T) (n=1)\n" + strings.Repeat("-", 70) + "\nwhy\n" + strings.Repeat("-", 70) + "\nRan 3 tests in 0.001s\n",
		want: []string{"parent m.T: test_a", "skip m.T: test_b", "pass m.T: test_c", "fail m.T: test_a (n=1) why"},
	},
	"unittest's subtests": {
		output: "test_a (m.T.test_a) ... \nFAIL: test_a (m.T.test_a) (n=1)\nERROR: test_a (m.T.test_a) (n=2)\nRan 1 test in 0.001s\n",
		want:   []string{"parent m.T: test_a", "fail m.T: test_a (n=1)", "fail m.T: test_a (n=2)"},
	},
	"cargo": {output: `     Running tests/it.rs (target/debug/deps/it-0a1b)
test a::panics - should panic ... ok
test slow ... ignored, too slow
  process didn't exit successfully: ` + "`it`" + ` (signal: 6, SIGABRT: process abort signal)
   Doc-tests calc
test src/lib.rs - double (line 3) ... FAILED
---- src/lib.rs - double (line 3) stdout ----
why
failures:`,
		want: []string{
			"pass it tests/it.rs: a::panics", "skip it tests/it.rs: slow",
			"fail it tests/it.rs process didn't exit successfully: `it` (signal: 6, SIGABRT: process abort signal)",
			"fail Doc-tests calc: src/lib.rs - double why",
		},
	},
	"Jest": {report: `{"testResults": [
{"name": "a.js", "status": "failed", "assertionResults": [
  {"title": "t", "ancestorTitles": ["d"], "status": "failed", "failureMessages": ["why"]},
  {"title": "u", "status": "pending"}, {"title": "v", "status": "passed"}]},
{"name": "b.js", "status": "failed", "message": "no module", "assertionResults": []}]}`,
		want: []string{"fail a.js: d > t why", "skip a.js: u", "pass a.js: v", "fail b.js no module"},
	},
	"JUnit XML that ends between tests": {
		report: `<testsuite><testcase name="a"/>`,
		want:   []string{"pass a", "fail the JUnit report XML syntax error on line 1: unexpected EOF"},
	},
	"JUnit XML that is cut short": {
		report: "\ufeff<?xml version=\"1.0\"?>\r\n" + `<testsuite><testcase classname="C" name="a"><skipped/></testcase>
<testcase classname="C" name="b"><error message="why"/></testcase><testcase name="c"><failure>`,
		want: []string{"skip C: a", "fail C: b why", "fail the JUnit report XML syntax error on line 3: unexpected EOF"},
	},
}

func TestParse(t *testing.T) {
	for name, c := range samples {
		var got []string
		for _, test := range Parse(c.output, []byte(c.report)) {
			status := []string{Passed: "pass", Failed: "fail", Skipped: "skip", Parent: "parent"}[test.Status]
			if test.Status == Parent {
				test.Output = ""
			}
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(status, test, test.Output)), " "))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestJumbledOutputGivesUniqueTests(t *testing.T) {
	var lines []string
	for _, c := range samples {
		lines = append(lines, Lines(c.output)...)
	}
	slices.Sort(lines)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		output := strings.Join(lines[:random.IntN(len(lines))], "\n")
		seen := make(map[[3]any]bool)
		for _, test := range Parse(output) {
			key := [3]any{test.Suite, test.Name, test.Nth}
			if seen[key] {
				t.Fatalf("%s comes twice from\n%s", test, output)
			}
			seen[key] = true
		}
	}
}

func TestDiagnostics(t *testing.T) {
	got := Diagnostics(`# m/a
vet: ./a.go:3:1: undefined: x
src/lib.rs:2:9: warning: unused variable
src/a.ts(4,7): error TS2322: no
/workspace/b.js
  5:1  error    Unexpected var  no-var
  6:1  warning  Unexpected console`)
	want := []Diagnostic{{"./a.go", 3, "undefined: x"}, {"src/a.ts", 4, "error TS2322: no"}, {"/workspace/b.js", 5, "error Unexpected var no-var"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUnfinished(t *testing.T) {
	for output, want := range map[string]bool{
		"TAP version 13\nnot ok 1 a\n1..1\n":                         false,
		"TAP version 13\n    not ok 1 a\n    1..1\nnot ok 1 b\n1..1": false,
		"1..0 # SKIP nothing to do\n":                                false,
		"=== 1 failed in 0.01s ===\n":                                false,
		"TAP version 13\nnot ok 1 a\n":                               true,
		"TAP version 13\nok 1 a\n1..1\nTAP version 13\nnot ok 1 b\n": true,
		"1..2\nnot ok 1 a\n":                                         true,
		"1..1\nnot ok 1 a\nBail out! No database.\n":                 true,
		"!!!!!! stopping after 1 failures !!!!!!\n":                  true,
		"!!!!!! _pytest.outcomes.Exit: no database !!!!!!\n":         true,
		"INTERNALERROR> Traceback (most recent call last):\n":        true,
	} {
		if got := Unfinished(output); got != want {
			t.Errorf("got %t for %q", got, output)
		}
	}
}
