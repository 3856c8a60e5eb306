//go:build linux

package checkouts

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// checkout makes a repository with a script, in which `c MESSAGE` commits everything.
func checkout(t *testing.T, script string) string {
	t.Helper()
	dir := t.TempDir()
	host(t, dir, "git init -q -b trunk\n"+commitFunction+script, nil)
	return dir
}

const commitFunction = `c() { git add -A; git commit -qm "$1"; }` + "\n"

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got\n%s\nwant\n%s", what, got, want)
	}
}

func TestCopyIsARepository(t *testing.T) {
	const files = `mkdir -p a/b a.b a-b; echo 1 >a/b/f; echo 1 >a.b/f; echo 2 >a-b/f; echo 3 >a0; : >empty; ln -s a0 link
		printf 'x\r\n' >crlf; echo '* text=auto' >.gitattributes; head -c 200000 /dev/urandom >big; chmod +x big; echo odd >"$(printf 'n\nl\377')"`
	for name, script := range map[string]string{
		"a folder": files,
		"unborn":   "git init -q; " + files,
		"sha256":   "git init -q --object-format=sha256; " + files + "; git add . 2>&1; git commit -qm first; echo dirty >>a0",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			host(t, dir, script, nil)
			sb := testrig.Sandbox(t, core.Spec{Repo: dir})
			equal(t, "a new copy", inside(t, sb, "git fsck --strict 2>&1; git status --short; git rev-list --count HEAD"), "1\n")
			changes, err := sb.Diff(t.Context())
			if err != nil || len(changes) > 0 {
				t.Errorf("after git has looked, the changes are %v, %v", changes, err)
			}
			got := inside(t, sb, "echo 4 >a/b/f; git status --short; git diff --stat --format= | wc -l; git commit -qam x; git status --short")
			equal(t, "work", got, " M a/b/f\n2\n")
		})
	}
}

const withPast = `for n in 1 2 3; do echo $n >f; c "commit $n"; git tag light$n; done; git tag -a -m note heavy HEAD~1
	git checkout -qb private; echo private-words >g; c private; git tag on-private; git checkout -q trunk
	echo private-words-too >f; git stash -q; git remote add origin https://private-words@example.com/r
	echo 'echo private-words' >.git/hooks/pre-commit; git config x.y private-words; echo dirty >>f; touch untracked`

func TestHistory(t *testing.T) {
	t.Parallel()
	const describe = `git fsck --strict --unreachable 2>&1; git log --format=%s | xargs; git tag | xargs; git branch -a; git status --short
		git cat-file --batch-all-objects --batch | grep -ac private-words || :; ! grep -r private-words .git`
	dir := checkout(t, withPast)
	before := host(t, dir, "find .git -type f | sort | xargs cksum", nil)
	whole := testrig.Sandbox(t, core.Spec{Repo: dir, History: core.AllHistory})
	equal(t, "all", inside(t, whole, describe),
		"commit 3 commit 2 commit 1\nheavy light1 light2 light3\n* trunk\n M f\n?? untracked\n0\n")
	equal(t, "HEAD", inside(t, whole, "git rev-parse HEAD"), host(t, dir, "git rev-parse HEAD", nil))
	equal(t, "two", inside(t, testrig.Sandbox(t, core.Spec{Repo: dir, History: 2}), describe),
		"commit 3 commit 2\nheavy light2 light3\n* trunk\n M f\n?? untracked\n0\n")
	equal(t, "the user's .git", host(t, dir, "find .git -type f | sort | xargs cksum", nil), before)

	host(t, dir, "mkdir sub; touch sub/f", nil)
	_, err := testrig.Client(t).Create(t.Context(), core.Spec{Repo: filepath.Join(dir, "sub"), History: 1})
	if !errors.Is(err, core.ErrInvalid) {
		t.Errorf("the history of a subfolder: got %v, want ErrInvalid", err)
	}
}

// Each script leaves a checkout in the folder "it". Work on keep/f comes home as a commit.
func TestCheckoutsAsPeopleHaveThem(t *testing.T) {
	const origin = `git init -q -b trunk o; cd o; mkdir keep other; echo 0 >keep/f; echo 0 >other/f; c zero
		seq 3 >keep/f; echo 1 >other/f; c one; git config uploadpack.allowFilter true; cd ..; O=file://$PWD/o; `
	for name, script := range map[string]string{
		"shallow":   "git clone -q --depth 1 $O it",
		"partial":   "git clone -q --filter=blob:none $O it",
		"sparse":    "git clone -q $O it; git -C it sparse-checkout set --sparse-index keep",
		"worktree":  "git -C o worktree add -q ../it",
		"detached":  "git clone -q $O it; git -C it checkout -q --detach",
		"borrowed":  "git clone -q --shared o it",
		"crlf":      "git clone -q -c core.autocrlf=true $O it",
		"no modes":  "git clone -q $O it; git -C it config core.filemode false; chmod +x it/other/f",
		"submodule": "git clone -q $O it; cd it; git -c protocol.file.allow=always submodule -q add $O sub; c sub",
		"filtered": `git clone -q $O it; cd it; git config filter.x.clean 'tr a-z A-Z'; git config filter.x.smudge 'tr A-Z a-z'
			echo '*.big filter=x' >.gitattributes; echo large >a.big; c big`,
	} {
		for _, history := range []int{0, core.AllHistory} {
			t.Run(fmt.Sprint(name, history), func(t *testing.T) {
				t.Parallel()
				top := t.TempDir()
				host(t, top, commitFunction+origin+script, nil)
				dir := filepath.Join(top, "it")
				sb := testrig.Sandbox(t, core.Spec{Repo: dir, History: history})
				equal(t, "status", inside(t, sb, "git log >/dev/null; git status --short"), "")
				inside(t, sb, "sed -i s/2/two/ keep/f; git commit -qam work")
				equal(t, "apply", apply(t, sb, core.ApplyOptions{}), "modified keep/f\ncommit work\n")
				equal(t, "at home", host(t, dir, "git status --short; git show --format=%s --numstat; git show HEAD:keep/f", nil),
					"work\n\n1\t1\tkeep/f\n1\ntwo\n3\n")
			})
		}
	}
}

func TestPatchLeavesOutEnvironmentsAndGlobalIgnores(t *testing.T) {
	config := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", config)
	host(t, config, "mkdir git; echo '*.swp' >git/ignore", nil)
	sb := testrig.Sandbox(t, core.Spec{Repo: checkout(t, "echo 1 >f; c first")})
	inside(t, sb, "mkdir -p env/bin; touch env/pyvenv.cfg env/bin/python f.swp wanted")
	var patch strings.Builder
	var ignored []string
	err := sb.Patch(t.Context(), &patch, core.PatchOptions{OnIgnored: func(name string) { ignored = append(ignored, name) }})
	if err != nil || strings.Count(patch.String(), "diff --git") != 1 {
		t.Errorf("got %v and\n%s", err, &patch)
	}
	equal(t, "ignored", strings.Join(ignored, " "), "env/bin/python env/pyvenv.cfg f.swp")
}
