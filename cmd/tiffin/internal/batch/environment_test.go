//go:build linux

package batch

import (
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// shop makes a repository with two tagged commits, and changes in its work tree.
const shop = `git init -q -b trunk shop; cd shop; mkdir lib; echo bug >lib/code; printf '*.log\n' >.gitignore
	echo tracked >lib/kept.log; git add -f .; git commit -qm first; git tag v1
	echo fix >lib/code; git commit -qam second; git tag v2
	echo draft >lib/code; echo secret >lib/ignored.log; git init -q lib/inner; echo inner >lib/inner/f`

func TestTaskHasItsOwnRevision(t *testing.T) {
	r := newRig(t, &cluster{})
	r.MaxCollect = 1000
	r.onHost(shop + "; git clone -q --bare . ../bare")
	const list = `find . -name .git -prune -o -type f ! -name .gitignore -print | sort | xargs cat`
	got := r.start(
		object{"id": "old", "repo": "shop", "revision": "v1", "command": list}.String(),
		object{"id": "bare", "repo": "bare", "revision": "v2", "command": list}.String(),
		object{"id": "tree", "repo": "shop", "command": list}.String(),
		object{"id": "folder", "repo": "shop/lib", "command": list + "; echo new | tee code >new.log"}.String(),
		object{"id": "old folder", "repo": "shop/lib", "revision": "v1", "command": "cat code"}.String(),
		`{"id": "future", "repo": "shop", "revision": "v1", "command": "git cat-file --batch-all-objects --batch | grep -acx fix"}`,
	)()
	for id, want := range map[string]string{
		"old": "bug\ntracked\n", "bare": "fix\ntracked\n", "old folder": "bug\n", "future": "0\n",
		"tree": "draft\ninner\ntracked\n", "folder": "draft\ninner\ntracked\n",
	} {
		if result := got[id]; result.Outcome == nil || result.Stdout != want {
			t.Errorf("%s: got %+v, %+v; want %q", id, result, result.Outcome, want)
		}
	}
	if patch := *got["folder"].Patch.Text; !strings.Contains(patch, "+++ b/lib/code") || strings.Contains(patch, "new.log") {
		t.Errorf("the patch of a folder is:\n%s", patch)
	}
}

func TestHistoryEndsAtTheRevision(t *testing.T) {
	r := newRig(t, &cluster{})
	r.defaults.Spec.History = core.AllHistory
	r.onHost(shop)
	const log = "git log --all --format='%s %D'; git status --short -uno"
	got := r.start(
		object{"id": "old", "repo": "shop", "revision": "v1", "command": log}.String(),
		object{"id": "tree", "repo": "shop", "command": log}.String(),
	)()
	if old, tree := got["old"].Stdout, got["tree"].Stdout; old != "first HEAD -> main, tag: v1\n" ||
		tree != "second HEAD -> trunk, tag: v2\nfirst tag: v1\n M lib/code\n" {
		t.Errorf("got %q and %q", old, tree)
	}
}

func TestHostRunsNothingOfARepository(t *testing.T) {
	r := newRig(t, &cluster{})
	r.onHost(shop + `; rm -rf lib/inner; echo '* filter=mark' >.gitattributes; git add .; git commit -qm third
		mark="touch $PWD/../ran"; printf '#!/bin/sh\n%s\n' "$mark" >../hook; chmod +x ../hook
		for name in post-checkout post-index-change reference-transaction; do cp ../hook .git/hooks/$name; done
		for key in filter.mark.smudge filter.mark.clean core.fsmonitor; do git config $key "$mark"; done`)
	for _, result := range r.start(
		`{"id": 1, "repo": "shop", "command": "cat lib/code"}`,
		`{"id": 2, "repo": "shop", "revision": "HEAD", "command": "cat lib/code"}`,
	)() {
		r.expect(result, Passed, 1, "draft")
	}
	r.onHost("test ! -e ran")
}

func TestPatchIsOnlyTheCommands(t *testing.T) {
	r := newRig(t, &cluster{})
	r.MaxCollect, r.cached = 1000, 1
	r.onHost(shop + "; cd ..; echo given >data; git clone -q shop fresh; git -C fresh checkout -q v1")
	got := r.start(object{
		"id": "t", "repo": "shop", "revision": "v1", "setup": "cp lib/code built", "copy": object{"data": "data"},
		"files":    object{"prompt": "given", "stub": "given"},
		"command":  "cat built data && echo fix >lib/code && echo done >stub && touch out.log",
		"verifier": object{"files": object{"test": ""}, "command": "grep -q fix lib/code"},
	}.String(), `{"id": "large", "repo": "shop", "command": "seq 1000 >lib/code"}`)()
	r.expect(got["t"], Passed, 1, "bug\ngiven\n")
	applied := r.onHost("cd fresh; git apply <<'END'\n" + *got["t"].Patch.Text + "END\ngit status --short; cat lib/code stub")
	if applied != " M lib/code\n?? stub\nfix\ndone\n" {
		t.Errorf("after the patch:\n%s", applied)
	}
	if r.expect(got["large"], Passed, 1, ""); !strings.Contains(got["large"].Patch.Error, "--max-collect") {
		t.Errorf("got %+v", got["large"].Patch)
	}
}

func TestTrialsShareOneStateAndNoChanges(t *testing.T) {
	r := newRig(t, &cluster{})
	r.repeat, r.cached = 5, 1
	r.onHost("echo copied >data")
	got := r.start(object{
		"id": "t", "setup": "cat /proc/sys/kernel/random/uuid >/state", "workdir": "/app",
		"copy":    object{"data": "data", "/tmp/data": "data", "/dev/shm/data": "data"},
		"command": "cat /state /app/data /tmp/data /dev/shm/data; echo more | tee -a /state data >/dev/null",
	}.String())()
	for _, result := range got {
		if r.expect(result, Passed, 1, "\ncopied\ncopied\ncopied\n"); result.Stdout != got["t"].Stdout {
			t.Errorf("got %q and %q", result.Stdout, got["t"].Stdout)
		}
	}
	if n := r.creates.Load(); n != 1+1+5 {
		t.Errorf("%d sandboxes were made, want one for the set-up, one for the copies and one for each trial", n)
	}
}

func TestDockerfile(t *testing.T) {
	r := newRig(t, &cluster{})
	r.cached = 3 // two steps and the image
	r.onHost(`mkdir env; cd env; echo in >note; echo out >ignored; printf 'ignored\nDockerfile\n' >.dockerignore
		printf 'FROM host\nENV WORD=set\nWORKDIR /app\nCOPY note ignore? ./\n' >Dockerfile
		printf 'FROM host\nRUN echo no such package; false\n' >broken`)
	got := r.start(
		`{"id": "built", "dockerfile": "env", "command": "echo $PWD $WORD $(cat *)", "verifier": {"command": "test $WORD = set"}}`,
		`{"id": "broken", "dockerfile": "env/broken", "command": "true"}`,
	)()
	r.expect(got["built"], Passed, 1, "/app set in\n")
	r.expect(got["broken"], Unscored, 1, "no such package")
}

func TestSetupIsCachedFromRunToRun(t *testing.T) {
	r := newRig(t, &cluster{})
	r.cached = 4 // two steps, the image and the set-up
	r.onHost("export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z; " + shop + `; mkdir ../env; printf 'FROM host\nRUN mkdir /app\nWORKDIR /app' >../env/Dockerfile`)
	const task = `{"id": "t", "dockerfile": "env", "repo": "shop", "revision": "v1", ` +
		`"setup": "cat /proc/sys/kernel/random/uuid >built", "command": "test built -nt lib/code && cat /app/built"}`
	first := r.start(task)()["t"]
	r.expect(first, Passed, 1, "")
	r.expect(r.start(task)()["t"], Passed, 1, first.Stdout)
}

func TestBrokenEnvironmentIsNoScore(t *testing.T) {
	r := newRig(t, &cluster{})
	r.repeat = 2
	for _, result := range r.start(`{"id": 1, "setup": "echo no wheel; false\ntrue", "command": "false"}`)() {
		if r.expect(result, Unscored, 1, "no wheel"); !strings.HasPrefix(result.Error, "setup: ") || result.Stage != stagePrepare {
			t.Errorf("got %+v", result)
		}
	}
	r.PrepareTimeout = 100 * time.Millisecond
	r.expect(r.start(`{"id": 2, "setup": "sleep 600", "command": "false"}`)()["2"], Unscored, 1, "--prepare-timeout")
}

func TestFilesThatCannotFitDoNotWait(t *testing.T) {
	r := newRig(t, &cluster{})
	r.QuotaWait = time.Hour
	r.onHost("mkdir large; head -c 3000000 /dev/zero >large/f")
	for _, result := range r.start(
		`{"id": 1, "repo": "large", "resources": {"disk": "1M"}, "command": "true"}`,
		`{"id": 2, "copy": {"f": "large"}, "resources": {"disk": "1M"}, "command": "true"}`,
	)() {
		r.expect(result, Unscored, 1, "")
	}
	r.expect(r.start(`{"id": 3, "resources": {"disk": "1M"}, "command": "cat /dev/zero >f"}`)()["3"], Failed, 1, "No space")
}

func TestPrunedEnvironmentIsPreparedAgain(t *testing.T) {
	r := newRig(t, &cluster{})
	r.Jobs, r.repeat = 1, 2
	r.onHost("echo copied >data")
	r.OnResult = func(*Result) {
		_, err := r.client.Prune(t.Context())
		check(t, err)
	}
	r.expect(r.start(`{"id": "t", "copy": {"data": "data"}, "command": "cat data"}`)()["t#2"], Passed, 2, "copied")
}

func TestTasksNameOnlyAllowedPaths(t *testing.T) {
	r := newRig(t, &cluster{})
	r.onHost(shop + `; cd ..; mkdir allowed allowed-not; touch allowed/f allowed-not/Dockerfile
		ln -s ../shop allowed/link; ln -s ../allowed-not/Dockerfile allowed/Dockerfile`)
	r.defaults.Spec.Repo = r.defaults.Dir + "/shop"
	r.defaults.AllowedPaths = []string{r.defaults.Dir + "/allowed"}
	for fields, want := range map[string]string{
		`"copy": {"a": "allowed/../shop"}`:                       "--allow-path",
		`"copy": {"a": "allowed/link"}`:                          "--allow-path",
		`"copy": {"a": "allowed/missing"}`:                       "does not exist",
		`"repo": "shop"`:                                         "--allow-path",
		`"repo": "allowed/f"`:                                    "not a folder",
		`"revision": "v1"`:                                       "--allow-path",
		`"dockerfile": "allowed-not"`:                            "--allow-path",
		`"dockerfile": "allowed"`:                                "not a regular file",
		`"image": "dir:` + r.defaults.Dir + `"`:                  "--allow-path",
		`"verifier": {"command": "true", "copy": {"a": "shop"}}`: "--allow-path",
	} {
		tasks, bad := r.freeze(`{"id": 1, "command": "true", "copy": {"a": "allowed/f"}}`, `{"id": 2, "command": "true", `+fields+`}`)
		if len(tasks) != 1 || len(bad) != 1 || bad[0].Line != 2 || !strings.Contains(bad[0].Err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, bad, want)
		}
	}
	r.defaults.AllowedPaths = []string{r.defaults.Dir}
	if _, bad := r.freeze(`{"id": 1, "command": "true", "revision": "--all"}`); len(bad) != 1 || !strings.Contains(bad[0].Err.Error(), "no commit") {
		t.Errorf("got %v", bad)
	}
}
