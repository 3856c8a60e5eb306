package review_test

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/modelrig"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

type (
	files = gitrig.Files
	args  = map[string]any
)

// run reviews a repository with no way to the public registries, and checks that
// nothing is left behind.
func run(t *testing.T, repo gitrig.Repo, opts review.Options) *review.Report {
	t.Helper()
	return runWith(t, testrig.Client(t), repo, opts)
}

// runWith is run with a client that may have reviewed before. It tries no mutations unless opts asks.
func runWith(t *testing.T, client *core.Client, repo gitrig.Repo, opts review.Options) *review.Report {
	t.Helper()
	opts.Repo, opts.NoRegistries, opts.Mutations = repo.Dir, true, cmp.Or(opts.Mutations, -1)
	report, err := review.Run(t.Context(), client, opts)
	if err != nil && report.Verdict == review.Pass {
		t.Errorf("it passed with the error %v", err)
	}
	if err := report.Write(t.Output(), review.Text); err != nil {
		t.Error(err)
	}
	if left, err := client.List(t.Context(), nil); err != nil || len(left) > 0 {
		t.Errorf("sandboxes left: %v, %v", left, err)
	}
	left, err := client.Snapshots(t.Context())
	left = slices.DeleteFunc(left, func(s core.Snapshot) bool { return strings.HasPrefix(s.Name, "setup-") })
	if err != nil || len(left) > 0 {
		t.Errorf("snapshots left: %v, %v", left, err)
	}
	return report
}

// expect checks the verdict, and that the report has one fact that starts with each
// of want, and no others.
func expect(t *testing.T, report *review.Report, verdict review.Verdict, want ...string) {
	t.Helper()
	var facts []string
	add := func(parts ...any) { facts = append(facts, strings.Join(strings.Fields(fmt.Sprintln(parts...)), " ")) }
	for _, f := range report.Failures {
		add(f.Blame, f.Location, f.Name)
	}
	for _, e := range report.TestEdits {
		add(e.Action, e.Location, e.Name)
	}
	for _, f := range report.Findings {
		add(f.Kind, f.Location, f.Title+":", f.Reason)
		if f.Confirmed != (f.Kind == review.Fault) {
			t.Errorf("%s is of the kind %s, and Confirmed is %t", f.Title, f.Kind, f.Confirmed)
		}
	}
	for _, old := range report.OldTests {
		add("old test", old.Location, "broken by", old.Causes)
	}
	for _, d := range report.Doubts {
		add("doubt", d.Text)
	}
	if report.Verdict != verdict {
		t.Errorf("the verdict is %s, want %s", report.Verdict, verdict)
	}
	for _, prefix := range want {
		if i := slices.IndexFunc(facts, func(fact string) bool { return strings.HasPrefix(fact, prefix) }); i < 0 {
			t.Errorf("the report lacks %q", prefix)
		} else {
			facts = slices.Delete(facts, i, i+1)
		}
	}
	if len(facts) > 0 {
		t.Errorf("the report also has %q", facts)
	}
}

// says checks that the verdict line holds some text.
func says(t *testing.T, report *review.Report, want string) {
	t.Helper()
	if !strings.Contains(report.Summary(), want) {
		t.Errorf("the verdict line is %q, and lacks %q", report.Summary(), want)
	}
}

// stateMount returns a folder of the host that any user of a sandbox can write to, at /state.
func stateMount(t *testing.T) []core.Mount {
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	return []core.Mount{{Source: dir, Target: "/state", Writable: true}}
}

func need(t *testing.T, command ...string) {
	t.Helper()
	if err := exec.Command(command[0], command[1:]...).Run(); err != nil {
		testrig.Missing(t, "%s: %v", command, err)
	}
}

func call(tool string, arguments args) modelrig.Reply {
	data, _ := json.Marshal(arguments)
	return modelrig.Reply{Calls: []modelrig.Call{{Name: tool, Args: string(data)}}}
}

func claim(title, file, command string, more ...string) modelrig.Reply {
	arguments := args{"title": title, "file": file, "line": 1, "explanation": "It is wrong.", "command": command}
	for pair := range slices.Chunk(more, 2) {
		arguments[pair[0]] = pair[1]
	}
	return call("report_finding", arguments)
}

func shell(command string) modelrig.Reply { return call("run_command", args{"command": command}) }

var done = modelrig.Reply{Text: "Done."}

// serve serves files on loopback, and returns the address at which a sandbox that is
// allowed it finds them.
func serve(t *testing.T, content files) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, ok := content[r.URL.Path]; ok {
			fmt.Fprint(w, body)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "http://127.0.0.1", "host.tiffin.internal", 1)
}

func zipped(t *testing.T, content files) string {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for name, text := range content {
		w, err := archive.Create(name)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(w, text)
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// tap is a test runner for the cases that concern no language. Each file in t/ is a
// test, as a shell script.
var tap = review.Commands{Test: []string{
	`echo 'TAP version 13'; set -- t/*; echo "1..$#"; status=0
for f in t/*; do if sh "$f"; then echo "ok 1 - ${f#t/}"; else echo "not ok 1 - ${f#t/}"; status=1; fi; done
exit $status`,
}}
