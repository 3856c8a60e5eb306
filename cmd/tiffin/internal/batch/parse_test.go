package batch

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tiffin-sandbox/tiffin/core"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tasksOf parses lines that must all be tasks.
func tasksOf(t *testing.T, defaults Defaults, lines ...string) []*Task {
	t.Helper()
	tasks, bad, err := ReadTasks(strings.NewReader(strings.Join(lines, "\n")), defaults)
	if err != nil || len(bad) > 0 {
		t.Fatal(err, bad)
	}
	return tasks
}

func TestTaskOverridesDefaults(t *testing.T) {
	defaults := Defaults{Timeout: time.Hour, Spec: core.Spec{
		Image: "base", Env: map[string]string{"A": "flag", "B": "flag"}, Limits: core.Limits{Memory: 1 << 30, PIDs: 9},
	}}
	tasks := tasksOf(t, defaults,
		`{"id": 7, "command": ["a b", ""], "timeout": 1.5, "image": "own", "env": {"B": 2}, `+
			`"resources": {"memory": "64M", "cpus": 0.5, "disk": null}, `+
			`"files": {"e": "", "b": {"base64": "AP8="}, "x": {"text": "x", "executable": true}}}`,
		`{"id": "plain", "command": "true", "timeout": null, "files": null}`)

	own, plain := tasks[0], tasks[1]
	for _, tt := range []struct{ got, want any }{
		{own.id, "7"},
		{own.command, core.Command{Args: []string{"a b", ""}, Timeout: 1500 * time.Millisecond}},
		{own.spec.Image, "own"},
		{own.spec.Env, map[string]string{"A": "flag", "B": "2"}},
		{own.spec.Limits, core.Limits{Memory: 64 << 20, CPUs: 0.5, PIDs: 9}},
		{own.files, []core.File{{Path: "b", Data: []byte{0, 255}}, {Path: "e", Data: []byte{}}, {Path: "x", Data: []byte("x"), Mode: 0o755}}},
		{plain.command, core.Command{Script: "true", Timeout: time.Hour}},
		{plain.spec.Image, "base"},
		{plain.spec.Env, map[string]string{"A": "flag", "B": "flag"}},
	} {
		if !reflect.DeepEqual(tt.got, tt.want) {
			t.Errorf("got %+v, want %+v", tt.got, tt.want)
		}
	}
}

func TestBadLineSpoilsNoOther(t *testing.T) {
	const start = `{"id": "x", "command": "true", `
	for text, want := range map[string]string{
		`{"id": "first", "command": "false"}`:                       `line 1 has the id "first" already`,
		`[{"id": "x"}]`:                                             "not a JSON object",
		`{"id": "x",`:                                               "does not end",
		`{'id': 'x'}`:                                               "at byte 2",
		`{"id": "x", "command": "true"},`:                           "no comma",
		"{\"id\": \"caf\xe9\"}":                                     "not UTF-8",
		`{"command": "true"}`:                                       "id: give",
		`{"id": "x"}`:                                               "command: give",
		`{"id": "x", "command": ["sleep", 1]}`:                      "command: give",
		start + `"memory": "1G"}`:                                   `"memory" is not a field`,
		start + `"timeout": 0}`:                                     "timeout: give",
		start + `"timeout": 1e30}`:                                  "timeout: give",
		start + `"files": ["a"]}`:                                   "files: give an object",
		start + `"files": {"a/": ""}}`:                              `"a/" is not the path`,
		start + `"files": {"a": null}}`:                             `files: "a": give`,
		start + `"files": {"a": {"base64": 1}}}`:                    `files: "a": give`,
		start + `"resources": {"ram": "1G"}}`:                       `"ram" is not one of`,
		start + `"resources": {"memory": 0}}`:                       "memory: give a size",
		start + `"resources": {"memory": 512}}`:                     "resources.memory: 512 bytes is under",
		start + `"resources": {"pids": 1.5}}`:                       "pids: give",
		start + `"env": {"A=B": ""}}`:                               `env: "A=B" is not`,
		start + `"env": {"A": true}}`:                               `env: "A": give`,
		start + `"image": "a", "dockerfile": "b"}`:                  "not both",
		start + `"revision": "v1"}`:                                 "revision: give the task a repo",
		start + `"revision": 1234}`:                                 "revision: give a commit",
		start + `"copy": {"a": 1}}`:                                 "copy: give paths in the sandbox",
		start + `"copy": {"a": ""}}`:                                `copy: "a": give`,
		start + `"workdir": "app"}`:                                 "workdir: ",
		start + `"network": true}`:                                  `network: give "none"`,
		start + `"network": {"alow": []}}`:                          `network: give "none"`,
		start + `"network": {"deny": ["a b"]}}`:                     "network: deny: ",
		start + `"verifier": "pytest"}`:                             "verifier: give an object",
		start + `"verifier": {}}`:                                   "verifier: command: give",
		start + `"verifier": {"image": "a"}}`:                       `verifier: "image" is not a field: use command,`,
		start + `"verifier": {"command": "a", "reward": 1}}`:        "verifier: reward: give the path",
		start + `"verifier": {"command": "a", "env": {"A=B": ""}}}`: `verifier: env: "A=B"`,
		start + `"collect": "out"}`:                                 "collect: give a list",
		start + `"collect": [1]}`:                                   "collect: give a list",
		start + `"collect": ["a["]}`:                                `collect: "a[" is not`,
	} {
		file := `{"id": "first", "command": "true"}` + "\n\n" + text + "\n" + `{"id": "last", "command": "true"}`
		tasks, bad, err := ReadTasks(strings.NewReader(file), Defaults{})
		if err != nil || len(tasks) != 2 || len(bad) != 1 || bad[0].Line != 3 || !strings.Contains(bad[0].Err.Error(), want) {
			t.Errorf("%s: got %d tasks, %v, %v; want %q at line 3", text, len(tasks), bad, err, want)
		}
	}
}

func TestNetworkStaysWithinTheFlags(t *testing.T) {
	listed := core.Network{Allow: []string{"@pypi", "10.0.0.1"}, Deny: []string{"bad.example"}}
	public := core.Network{Public: true}
	for _, tt := range []struct {
		flags core.Network
		asked string
		want  *core.Network // nil if it is refused
	}{
		{listed, `null`, &listed},
		{listed, `"none"`, &core.Network{Deny: listed.Deny}},
		{listed, `{"allow": ["10.0.0.1"], "deny": ["b.example"]}`,
			&core.Network{Allow: []string{"10.0.0.1"}, Deny: []string{"bad.example", "b.example"}}},
		{listed, `"public"`, nil},
		{listed, `{"allow": ["a.example"]}`, nil},
		{public, `{"allow": ["a.example"]}`, &core.Network{Allow: []string{"a.example"}}},
		{public, `{"allow": ["10.0.0.1"]}`, nil},
		{public, `{"allow": ["host.tiffin.internal:80"]}`, nil},
	} {
		defaults := Defaults{Spec: core.Spec{Network: tt.flags}}
		for _, fields := range []string{`"network": %s`, `"verifier": {"command": "a", "network": %s}`} {
			task, err := parseTask(fmt.Appendf(nil, `{"id": 1, "command": "a", `+fields+`}`, tt.asked), defaults)
			if (err != nil) != (tt.want == nil) {
				t.Errorf("%+v, %s: got %v", tt.flags, tt.asked, err)
			} else if err == nil && task.verifier == nil && !reflect.DeepEqual(task.spec.Network, *tt.want) {
				t.Errorf("%+v, %s: got %+v", tt.flags, tt.asked, task.spec.Network)
			}
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	long := strings.Repeat("é", 1<<17)
	clean := `{"id": "a", "command": "true", "files": {"f": "` + long + `"}}` + "\n" + `{"id": "b", "command": "true"}` + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	check(t, err)
	want := tasksOf(t, Defaults{}, clean)
	for name, text := range map[string]string{
		"CRLF and blank lines": strings.ReplaceAll(clean, "\n", " \r\n\r\n"),
		"files joined, BOMs":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\n\ufeff"),
		"UTF-16":               utf16,
	} {
		isSame := func(a, b *Task) bool { return a.id == b.id && a.digest == b.digest }
		if !slices.EqualFunc(tasksOf(t, Defaults{}, text), want, isSame) {
			t.Errorf("%s gives other tasks", name)
		}
	}
}

func TestDigest(t *testing.T) {
	digest := func(defaults Defaults, fields string) string {
		return tasksOf(t, defaults, `{"id": "x", `+fields+`}`)[0].digest
	}
	const base = `"command": "true", "timeout": 60, "metadata": {"a": 1, "b": 2}`
	// Results files hold this. If it changes, every run in progress starts again.
	const stored = "b60c0a27bc6e0247fa2aacdb2b1a1c91"
	for _, same := range []string{
		digest(Defaults{}, base),
		digest(Defaults{Timeout: time.Minute}, `"metadata":{"b":2,"a":1},"env":{},"command":"tru\u0065"`),
		digest(Defaults{Spec: core.Spec{Labels: map[string]string{"run": "2"}}}, base),
	} {
		if same != stored {
			t.Errorf("got %s, want %s", same, stored)
		}
	}

	seen := map[string]bool{stored: true}
	distinct := func(defaults Defaults, fields string) {
		d := digest(defaults, base+fields)
		if seen[d] {
			t.Errorf("%+v%s does not change the digest", defaults, fields)
		}
		seen[d] = true
	}
	for _, edit := range []string{
		`"command": "false"`, `"command": ["true"]`, `"timeout": 61`, `"metadata": 1`, `"image": "i"`, `"env": {"A": ""}`,
		`"files": {"a": ""}`, `"files": {"a": "b"}`, `"files": {"ab": ""}`, `"resources": {"cpus": 1}`, `"collect": ["a"]`,
		`"repo": "a"`, `"repo": "a", "revision": "b"`, `"dockerfile": "a"`, `"setup": "a"`, `"copy": {"a": "b"}`,
		`"user": "a"`, `"workdir": "/a"`, `"network": {"deny": ["a.example"]}`, `"verifier": {"command": "a"}`,
	} {
		distinct(Defaults{}, ", "+edit)
	}
	for _, edit := range []string{
		`"command": "b"`, `"timeout": 1`, `"files": {"a": ""}`, `"copy": {"a": "b"}`, `"env": {"A": ""}`, `"user": "a"`,
		`"network": "none"`, `"collect": ["a"]`, `"reward": "a"`,
	} {
		distinct(Defaults{}, `, "verifier": {"command": "a", `+edit+`}`)
	}
	for _, spec := range []core.Spec{
		{Setup: "s"}, {User: "u"}, {Network: core.Network{Public: true}}, {Mounts: []core.Mount{{Source: ".", Target: "/m"}}},
	} {
		distinct(Defaults{Spec: spec}, "")
	}
}
