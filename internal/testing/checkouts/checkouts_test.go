//go:build linux

// Package checkouts has only tests, of Spec.Repo, patches and Apply. They need a backend,
// which the tests under core may not import.
package checkouts

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// These tests go through a real sandbox, and take the real git's word.

func TestMain(m *testing.M) {
	// Tiffin's own calls of git must not depend on whoever runs the tests.
	for name, value := range map[string]string{
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1",
		"GIT_AUTHOR_NAME": "t", "GIT_AUTHOR_EMAIL": "t@example.com", "GIT_COMMITTER_NAME": "t", "GIT_COMMITTER_EMAIL": "t@example.com",
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// inventory describes what git tracks of a tree.
const inventory = `find . -name .git -prune -o -name '*.log' -prune -o -name build -prune -o -type l -printf '%p -> %l\n' \
	-o -type f -perm -100 -printf '%p is a program\n' -exec cksum {} + -o -type f -exec cksum {} + | LC_ALL=C sort`

// host runs a script on the host, and returns its output.
func host(t *testing.T, dir, script string, input []byte) string {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		testrig.Missing(t, "git is not installed")
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s\nits input:\n%.4000s", script, err, out, input)
	}
	return string(out)
}

func inside(t *testing.T, sb *core.Sandbox, script string) string {
	t.Helper()
	res, err := sb.Commands.Run(t.Context(), core.Exec("sh", "-ec", script))
	if err != nil || res.ExitCode != 0 {
		t.Fatalf("%s: %+v, %v", script, res, err)
	}
	return res.Stdout
}

func patchOf(t *testing.T, sb *core.Sandbox) []byte {
	t.Helper()
	var patch bytes.Buffer
	if err := sb.Patch(t.Context(), &patch, core.PatchOptions{}); err != nil {
		t.Fatal(err)
	}
	return patch.Bytes()
}

// roundTrip checks that the patch makes dir like the sandbox.
func roundTrip(t *testing.T, dir string, sb *core.Sandbox) []byte {
	t.Helper()
	patch := patchOf(t, sb)
	host(t, dir, "git apply --whitespace=nowarn", patch)
	if got, want := host(t, dir, inventory, nil), inside(t, sb, inventory); got != want {
		t.Errorf("the checkout is\n%s\nand the sandbox\n%s\nafter\n%.4000s", got, want, patch)
	}
	return patch
}

func TestPatchApplies(t *testing.T) {
	const checkout = `printf '*.log\nbuild/\n' >.gitignore; seq 100 >long; printf 'a\r\nb\r\n' >crlf; printf 'no end' >bare
		head -c 5000 /dev/urandom >bin; printf '\0old' >oldbin; : >empty; echo 1 >full; echo 2 >tool; echo 3 >plain; chmod +x plain
		ln -s long link; ln -s long tofile; echo 4 >tolink; echo 5 >todir; mkdir -p dir/sub gone/sub; echo 6 >dir/sub/f; echo 7 >gone/sub/f
		echo 8 >'sp ace'; echo 9 >'é "q" \b'; printf '\357\273\277bom\n' >bom; printf 'caf\351\n' >latin; echo same >touched
		git add .; git commit -qm first; echo dirty >>long; echo new >untracked`
	const work = `sed -i 's/^50$/fifty/' long; printf 'a\r\nB\r\nc\r\n' >crlf; printf ' at all' >>bare; printf x >>bin; rm oldbin empty; : >full
		chmod +x tool; echo 33 >plain; chmod -x plain; ln -sf bare link; rm tofile tolink todir; echo f >tofile; ln -s /etc tolink
		mkdir todir; echo 10 >todir/f; rm -r dir gone; echo file >dir; mv 'sp ace' 'moved space '; echo 11 >>'é "q" \b'
		echo 12 >>bom; printf 'th\351\n' >>latin; touch touched; echo more >>untracked; : >newempty; echo odd >"$(printf 'n\nl\t\377')"
		printf -- '-- a/x\n++ b/x\n\\ No newline\n' >tricky; echo 13 >.wh.f; head -c 3000 /dev/urandom >newbin; mkfifo pipe
		mkdir build; echo no >build/out; echo no >run.log; echo no >.git/config`
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			host(t, dir, "git init -q --object-format="+format+"; "+checkout, nil)
			sb := testrig.Sandbox(t, core.Spec{Repo: dir})
			if patch := patchOf(t, sb); len(patch) > 0 {
				t.Errorf("the patch of an untouched copy is %q", patch)
			}
			inside(t, sb, work)
			patch := roundTrip(t, dir, sb)
			for _, name := range []string{"touched", "build/", "run.log", ".git/"} {
				if bytes.Contains(patch, []byte("a/"+name)) {
					t.Errorf("the patch names %s", name)
				}
			}
		})
	}
}

func TestPatchOfRandomEdits(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (data []byte) {
		for range random.IntN(30) {
			data = append(data, []string{"a\n", "b\n", "\n", "a\r\n", "\r", "c", "}\n", "@@ -1 +1 @@\n"}[random.IntN(8)]...)
		}
		return data
	}
	const files = 200
	dir := t.TempDir()
	host(t, dir, "git init -q", nil)
	var err error
	for i := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), text(), 0o644))
	}
	sb := testrig.Sandbox(t, core.Spec{Repo: dir})
	for i := range files {
		err = errors.Join(err, sb.Files.Write(t.Context(), fmt.Sprint(i+10), text()))
	}
	if err != nil {
		t.Fatal(err)
	}
	roundTrip(t, dir, sb)
}

func TestPatchOfAFolderInARepository(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	host(t, top, "git init -q; echo '*.log' >.gitignore; echo build >.git/info/exclude; mkdir -p a/b; echo 1 >a/b/f; git add .", nil)
	dir := filepath.Join(top, "a/b")
	sb := testrig.Sandbox(t, core.Spec{Repo: dir})
	inside(t, sb, "echo 2 >f; touch x.log build")
	if patch := string(roundTrip(t, dir, sb)); strings.Count(patch, "diff --git") != 1 || !strings.Contains(patch, "+++ b/a/b/f") {
		t.Errorf("the patch is\n%s", patch)
	}

	host(t, top, "mkdir logs; touch logs/secret.log", nil)
	if _, err := testrig.Client(t).Create(t.Context(), core.Spec{Repo: filepath.Join(top, "logs")}); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("a folder of ignored files: got %v, want ErrInvalid", err)
	}
}

func TestPatchWithConvertedLineEndings(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	host(t, dir, `git init -q; git config core.autocrlf true; printf 'a\r\nb\r\n' >f; git add f; git commit -qm first`, nil)
	sb := testrig.Sandbox(t, core.Spec{Repo: dir})
	inside(t, sb, `printf 'a\r\nc\r\n' >f`)
	roundTrip(t, dir, sb)
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	t.Parallel()
	const tree = `mkdir -p a/b/c doc/x out keep/out all/in sub/deep
		printf '\357\273\277*.o\r\n\r\n!keep.o\n/root\ndoc/*.txt\nout/\n!out/back\na/**/z\nall/**\n{x,y}\n\\#hash\n\\!bang\ntrail  \n[a-c].md\n?.q\n' >.gitignore
		printf '!*.o\n/own\n' >sub/.gitignore
		touch m.o keep.o root a/root doc/1.txt doc/x/2.txt out/back keep/out/f a/out a/z a/b/c/z z all/in/f x '{x,y}' '#hash' '!bang' \
			trail b.md d.md 1.q 12.q sub/m.o sub/own sub/deep/own own`
	const list = `find . -name .git -prune -o -type f -printf '%P\n' | LC_ALL=C sort`
	plain, empty := t.TempDir(), t.TempDir()
	host(t, plain, tree, nil)
	copied := inside(t, testrig.Sandbox(t, core.Spec{Repo: plain}), list)
	want := host(t, plain, "git init -q; git ls-files -o --exclude-standard | LC_ALL=C sort", nil)
	if copied != want {
		t.Errorf("of a folder with no repository, the copy has\n%s\nand git lists\n%s", copied, want)
	}

	host(t, empty, "git init -q", nil)
	sb := testrig.Sandbox(t, core.Spec{Repo: empty})
	inside(t, sb, tree)
	if got := host(t, empty, "git apply --whitespace=nowarn; "+list, patchOf(t, sb)); got != want {
		t.Errorf("the patch adds\n%s\nand git lists\n%s", got, want)
	}
}

func TestCopyRunsNothingOfTheRepositorys(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	host(t, dir, `git init -q; echo '*.log' >.gitignore; touch secret.log forced.log deleted; git add -f . ; git rm -q --cached secret.log; rm deleted
		git init -q nested; touch nested/f nested/hidden; echo hidden >nested/.gitignore
		printf '#!/bin/sh\ntouch %s/.git/ran\n' "$PWD" >.git/trap; chmod +x .git/trap
		for hook in post-index-change reference-transaction; do cp .git/trap .git/hooks/$hook; done
		echo '* filter=trap' >.git/info/attributes
		for key in core.fsmonitor core.pager filter.trap.clean; do git config $key "$PWD/.git/trap"; git -C nested config $key "$PWD/.git/trap"; done`, nil)
	sb := testrig.Sandbox(t, core.Spec{Repo: dir})
	if got, want := inside(t, sb, "find . -name .git -prune -o -type f -print | LC_ALL=C sort | xargs"), "./.gitignore ./forced.log ./nested/.gitignore ./nested/f\n"; got != want {
		t.Errorf("the copy has %q, want %q", got, want)
	}
	patchOf(t, sb)
	inside(t, sb, "echo new >.gitignore; echo new >nested/f; git commit -qam work; ! grep -r trap .git")
	apply(t, sb, core.ApplyOptions{})
	testrig.Sandbox(t, core.Spec{Repo: dir, History: core.AllHistory})
	host(t, dir, "test ! -e .git/ran; git ls-files -co >/dev/null; test -e .git/ran", nil) // plain git springs the trap
}
