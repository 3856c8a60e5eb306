package review_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestVerdicts(t *testing.T) {
	t.Parallel()
	with := func(setup, build, lint string) review.Options {
		return review.Options{Commands: review.Commands{Setup: []string{setup}, Build: []string{build}, Lint: []string{lint}, Test: tap.Test}}
	}
	tested := func(script string) review.Options {
		return review.Options{Commands: review.Commands{Test: []string{script}}}
	}
	// points is TAP, as node:test prints it, for pairs of a result and a file.
	points := func(pairs ...string) string {
		text := "TAP version 13\nok 1 - other\n"
		for pair := range slices.Chunk(pairs, 2) {
			text += pair[0] + " 1 - same\n  ---\n  location: '/workspace/" + pair[1] + ".test.js:1:1'\n  ...\n"
		}
		return text
	}
	const (
		// turn counts the runs of a test, across sandboxes.
		turn    = `echo >>/state/n; n=$(wc -l </state/n); `
		same    = "test('same', () => {});\n"
		jsTests = "test('one', () => {\n  a();\n});\ntest('two', () => {\n  b();\n});\ntest('three', () => {});\n"
	)
	for name, c := range map[string]struct {
		base, head files
		opts       review.Options
		verdict    review.Verdict
		want       []string
	}{
		"a new test that fails":  {head: files{"t/b": "false"}, verdict: review.Block, want: []string{"new b"}},
		"flaky on the head":      {base: files{"t/b": turn + `[ $n != 2 ]`}, verdict: review.Pass, want: []string{"flaky b"}},
		"flaky on the base":      {base: files{"t/b": turn + `[ $n = 1 ]`}, verdict: review.Pass, want: []string{"flaky b"}},
		"each run starts afresh": {head: files{"t/b": "[ -e ran ] || { touch ran; false; }"}, verdict: review.Block, want: []string{"new b"}},
		"only old failures": {
			base: files{"t/a": "false"}, verdict: review.Inconclusive, want: []string{"old a", "doubt echo"},
		},
		"a command that names no test": {opts: tested("true"), verdict: review.Inconclusive, want: []string{"doubt no test passed on the head"}},
		"such a command newly fails": {
			opts: tested("[ ! -e new ]"), verdict: review.Block, want: []string{"new [ ! -e new ]: exit code 1"},
		},
		"the runner is missing": {
			opts: tested("no-such-runner"), verdict: review.Inconclusive,
			want: []string{"old no-such-runner", "doubt no-such-runner passed no test on the head: exit code 127 (a program is missing"},
		},
		"the change empties the run": {
			base: files{"run": "echo 1..1; echo ok 1 a"}, head: files{"run": ""}, opts: tested("sh run"),
			verdict: review.Inconclusive, want: []string{"doubt sh run passed no test on the head"},
		},
		"the change stops a test from afar": {
			base: files{"a.test.js": jsTests, "run": "echo 1..2; echo ok 1 one; echo ok 2 two; echo ok 3 three"},
			head: files{"run": "echo 1..1; echo ok 1 one; echo 'ok 3 three # SKIP'"}, opts: tested("sh run"),
			verdict: review.Inconclusive,
			want:    []string{"doubt 2 tests passed on the base and did not run", "skipped a.test.js:7 three"},
		},
		"deleted and edited tests": {
			base: files{"a.test.js": jsTests, "tests/data.json": "1", "b.test.js": "test('moves', () => {});\n"},
			head: files{
				"a.test.js":       "// Tests.\ntest('two', () => {\n  c();\n});\ntest('three', () => {});\ntest('moves', () => {});\ntest('four', () => {});\n",
				"tests/data.json": "2", "b.test.js": gitrig.Gone,
			},
			verdict: review.Pass, want: []string{"deleted a.test.js:1 one", "edited a.test.js:2 two", "edited tests/data.json"},
		},
		"a deleted failure does not excuse its namesake": {
			base:    files{"a.test.js": same, "b.test.js": same, "run": points("not ok", "a", "ok", "b")},
			head:    files{"a.test.js": gitrig.Gone, "run": points("not ok", "b")},
			opts:    tested("cat run"),
			verdict: review.Block, want: []string{"new b.test.js:1 same", "deleted a.test.js:1 same"},
		},
		"an old failure gains a namesake": {
			base: files{"b.test.js": same, "run": points("not ok", "b")},
			head: files{"a.test.js": same, "run": points("ok", "a", "not ok", "b")},
			opts: tested("cat run"), verdict: review.Pass, want: []string{"old b.test.js:1 same (2)"},
		},
		"a file is renamed out of the run": {
			base: files{"tests/a.test.js": same, "run": "1..3\nok 1 same\nok 2 other\nok 3 made up"},
			head: files{"tests/a.test.js": gitrig.Gone, "tests/a.js": same, "run": "1..1\nok 1 other"},
			opts: tested("cat run"), verdict: review.Pass, want: []string{"skipped tests/a.js:1 same"},
		},
		"a failure whose name varies, and that sets no exit code": {
			opts:    tested(turn + `echo 1..2; echo ok 1 a; [ ! -e new ] || echo not ok 2 b$n`),
			verdict: review.Block, want: []string{"new b2"},
		},
		"JUnit XML": {
			head:    files{"result": "<failure>no</failure>"},
			opts:    tested(`echo "<testsuite><testcase classname='S' name='t'>$(cat result)</testcase></testsuite>" >$TIFFIN_REPORTS/r.xml`),
			verdict: review.Block, want: []string{"new S: t"},
		},
		"set-up fails on the base": {opts: with("[ -e new ]", "", ""), verdict: review.Inconclusive, want: []string{"doubt set-up failed on the base"}},
		"set-up fails on the head": {opts: with("[ ! -e new ]", "", ""), verdict: review.Inconclusive, want: []string{"doubt set-up failed on the head"}},
		"set-up's files and variables last": {
			base: files{"t/a": `[ "$(cat /tmp/made)$X" = 12 ]`}, opts: with("echo 1 >/tmp/made; export X=2", "", ""), verdict: review.Pass,
		},
		"the head gets the base's cache alone": {
			head:    files{"t/b": `[ -e $TIFFIN_SCRATCH/cache/x ] && [ ! -e /tmp/x ]`},
			opts:    with(`[ -e new ] || touch $TIFFIN_SCRATCH/cache/x /tmp/x`, "", ""),
			verdict: review.Pass,
		},
		"the build breaks": {
			head: files{"t/a": "false"}, opts: with("", "[ ! -e new ] || { echo new:1 no; echo ./code.c:7:1: oops; false; }", ""),
			verdict: review.Block, want: []string{"new code.c:7 oops"},
		},
		"the build was broken": {opts: with("", "false", ""), verdict: review.Inconclusive, want: []string{"doubt false fails on both sides"}},
		"old lint moves": {
			base: files{"says": "code.c:1: unused"}, head: files{"says": "code.c:9: unused"}, opts: with("", "", "cat says; false"),
			verdict: review.Pass, want: []string{"old cat says"},
		},
		"new lint among old": {
			base: files{"says": "code.c:1: unused"}, head: files{"says": "code.c:2: unused\ncode.c:3: shadowed"}, opts: with("", "", "cat says; false"),
			verdict: review.Block, want: []string{"new code.c:3 shadowed"},
		},
		"the base's settings, not the head's": {
			base: files{".tiffin-review.toml": "\ufeffversion = 1\r\nlint = '''\r\ntrue\r\n[ ! -e $F ]\r\n'''\r\n[env]\r\nF = 'new'\r\n"},
			head: files{".tiffin-review.toml": "lint = 'true'"}, verdict: review.Block, want: []string{"new true [ ! -e $F ]"},
		},
		"bad settings": {
			base: files{".tiffin-review.toml": "\ntests = 'x'"}, verdict: review.Inconclusive,
			want: []string{"doubt .tiffin-review.toml on the base: line 2: there is no setting tests"},
		},
		"a crash on both sides": {
			opts: tested("echo 1..2; echo ok 1 a; exit 3"), verdict: review.Inconclusive,
			want: []string{"old echo", "doubt echo 1..2; echo ok 1 a; exit 3 fails on both sides, and may keep tests from running"},
		},
		"a generated file is not the linter's business": {
			base: files{".gitignore": "gen/\n"}, opts: with("mkdir gen; touch gen/a.c", "", "[ ! -e new ] || { echo gen/a.c:1: unused; false; }"),
			verdict: review.Pass,
		},
		"an ignored path": {
			base: files{".tiffin-review.toml": "ignore = ['*.c']"}, opts: with("", "", "[ ! -e new ] || { echo code.c:1: unused; false; }"),
			verdict: review.Pass,
		},
		"the settings let lint through": {
			base: files{".tiffin-review.toml": "block = ['test']"}, opts: with("", "", "[ ! -e new ] || { echo code.c:1: unused; false; }"),
			verdict: review.Pass, want: []string{"new code.c:1 unused"},
		},
		"untested lines are to block, and cannot be measured": {
			base: files{".tiffin-review.toml": "block = ['uncovered']"}, head: files{"code.c": "int a;\n"},
			verdict: review.Inconclusive, want: []string{"doubt lines that no test runs are to block"},
		},
		"a missing base":  {opts: review.Options{Base: "trunk"}, verdict: review.Inconclusive, want: []string{`doubt the base "trunk" is no commit`}},
		"an empty change": {opts: review.Options{Base: "change"}, verdict: review.Inconclusive, want: []string{"doubt HEAD changes nothing"}},
		"no tests":        {opts: tested(""), verdict: review.Inconclusive, want: []string{"doubt found no Go, Python, Node, Rust"}},
		"a hang on both sides": {
			opts:    review.Options{CommandTimeout: 5 * time.Second, Commands: review.Commands{Test: []string{"echo 1..2; echo ok 1; sleep 600"}}},
			verdict: review.Inconclusive, want: []string{"old echo", "doubt echo 1..2; echo ok 1; sleep 600 did not finish"},
		},
		"the review's time ends": {
			base: files{"t/a": "sleep 600"}, opts: review.Options{Timeout: time.Second},
			verdict: review.Inconclusive, want: []string{"doubt the review took more than 1s"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base := files{"t/a": "true", "code.c": ""}
			maps.Copy(base, c.base)
			repo := gitrig.New(t, base).Write(files{"new": "new"}).Commit(c.head)
			if c.opts.Commands.Test == nil {
				c.opts.Commands = tap
			}
			c.opts.Sandbox.Mounts = stateMount(t)
			expect(t, run(t, repo, c.opts), c.verdict, c.want...)
		})
	}
}

func TestAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	const denied = `touch file; chmod 400 file; ! (echo >file) && touch "$HOME/mine" made/more`
	repo := gitrig.New(t, files{"t/a": "true", "t/denied": denied}).Commit(files{"new": "new"})
	report := run(t, repo, review.Options{Commands: review.Commands{Setup: []string{"mkdir made"}, Test: tap.Test}})
	if os.Geteuid() != 0 && hasNote(report, "the tests ran as root") {
		testrig.Missing(t, "this user's sandboxes have only one id")
	}
	expect(t, report, review.Pass)
}

func TestHistory(t *testing.T) {
	t.Parallel()
	repo := gitrig.New(t, files{"t/a": `git describe --tags | grep "^v1$(cat distance)" && [ -z "$(git status --porcelain)" ]`, "distance": "$"})
	repo.Git("tag", "v1")
	repo.Commit(files{"distance": "-1-"}).Git("branch", "reviewed")
	repo.Commit(files{"t/a": "false"}).Write(files{"t/untracked": "false"})
	expect(t, run(t, repo, review.Options{Commands: tap, Head: "reviewed"}), review.Pass)
}

func TestAnImage(t *testing.T) {
	t.Parallel()
	user, id := "nobody", "65534"
	if _, err := testrig.Client(t).Create(t.Context(), core.Spec{User: id, Ephemeral: true}); os.Geteuid() != 0 && errors.Is(err, core.ErrUnsupported) {
		user, id = "root", "0" // the only one that this machine's sandboxes have
	}
	repo := gitrig.New(t, files{"t/a": `[ ! -e /usr/bin/env ] && [ "$(id -u)$X" = ` + id + `x ]`, "t/b": "true"}).Commit(files{"t/b": "false"})
	expect(t, run(t, repo, review.Options{
		Commands: review.Commands{Setup: []string{"export X=x"}, Test: tap.Test},
		Sandbox:  core.Spec{Image: "dir:" + testrig.BusyBoxRoot(t), User: user},
	}), review.Block, "new b")
}

func TestARefusalExplainsAFailedSetUp(t *testing.T) {
	t.Parallel()
	allowed, other := serve(t, nil), serve(t, nil)
	report := run(t, gitrig.New(t, files{"t/a": "true"}).Commit(files{"new": ""}), review.Options{
		Commands: review.Commands{Setup: []string{"cat </dev/tcp/" + strings.Replace(other, ":", "/", 1) + "; false"}, Test: tap.Test},
		Sandbox:  core.Spec{Network: core.Network{Allow: []string{allowed}}},
	})
	if len(report.Doubts) != 1 || !strings.Contains(report.Doubts[0].Output, "--allow "+other) {
		t.Errorf("the doubts are %q", report.Doubts)
	}
}

func TestCancellation(t *testing.T) {
	t.Parallel()
	client := testrig.Client(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	report, err := review.Run(ctx, client, review.Options{
		Repo: gitrig.New(t, files{"t/a": "true"}).Commit(files{"new": ""}).Dir, Commands: tap, NoRegistries: true,
		OnProgress: func(doing string) {
			if strings.HasPrefix(doing, "head: echo") {
				cancel()
			}
		},
	})
	left, _ := client.List(t.Context(), nil)
	if !errors.Is(err, context.Canceled) || report.Verdict != review.Inconclusive || len(left) > 0 {
		t.Errorf("got %s, %v, and %d sandboxes", report.Verdict, err, len(left))
	}
}

func TestAnOldBranchGetsTodaysRules(t *testing.T) {
	t.Parallel()
	const lenient = "lint = '[ ! -e new ]'\nblock = ['test']\n"
	repo := gitrig.New(t, files{"t/a": "true", ".tiffin-review.toml": lenient}).Commit(files{"new": "new"})
	repo.Git("switch", "--quiet", "main")
	repo.Commit(files{".tiffin-review.toml": "lint = 'sh later'\nblock = ['test', 'lint']\n", "later": "true"})
	expect(t, run(t, repo, review.Options{Commands: tap, Head: "change"}), review.Block, "new [ ! -e new ]")
}
