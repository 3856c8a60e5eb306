//go:build linux

package checkouts

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// apply applies a sandbox's work, and returns a line for each part of the result.
func apply(t *testing.T, sb *core.Sandbox, opts core.ApplyOptions) string {
	t.Helper()
	applied, err := sb.Apply(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	var lines strings.Builder
	for _, file := range applied.Files {
		fmt.Fprintln(&lines, file.Kind, file.Path)
	}
	for _, commit := range applied.Commits {
		fmt.Fprintln(&lines, "commit", commit.Subject)
	}
	for _, omission := range applied.LeftOut {
		t.Log(omission)
		fmt.Fprintln(&lines, "left out", cmp.Or(omission.Path, "commits"))
	}
	return lines.String()
}

func work(t *testing.T, sb *core.Sandbox, script string) {
	t.Helper()
	inside(t, sb, commitFunction+script)
}

func TestApplyRoundAfterRound(t *testing.T) {
	for _, history := range []int{0, core.AllHistory} {
		t.Run(fmt.Sprint(history), func(t *testing.T) {
			t.Parallel()
			dir := checkout(t, "seq 20 >a; seq 20 >b; echo 1 >gone; echo 1 >todir; mkdir tofile; echo 1 >tofile/f; c first")
			sb := testrig.Sandbox(t, core.Spec{Repo: dir, History: history})
			work(t, sb, `sed -i 's/^2$/two/' a; rm -r gone todir tofile; mkdir todir; echo 2 >todir/f; echo 2 >tofile; c one
				ln -s a link; chmod +x b; git add -A; git commit -qm two --author 'An Agent <agent@example.com>'; echo draft >notes`)
			host(t, dir, commitFunction+"sed -i 's/^10$/ten/' a; c mine; sed -i 's/^19$/nineteen/' a; echo s >staged; git add staged", nil)

			const first = "modified a\nmodified b\ndeleted gone\nadded link\nadded notes\ndeleted todir\nadded todir/f\n" +
				"added tofile\ndeleted tofile/f\ncommit one\ncommit two\n"
			equal(t, "a dry run", apply(t, sb, core.ApplyOptions{DryRun: true}), first)
			equal(t, "after it", host(t, dir, "git status --short", nil), " M a\nA  staged\n")
			equal(t, "round 1", apply(t, sb, core.ApplyOptions{}), first)
			equal(t, "at home", host(t, dir, "git fsck --no-dangling; git log --format='%s by %an'; git status --short; grep '[a-z]' a", nil),
				"two by An Agent\none by t\nmine by t\nfirst by t\n M a\nA  staged\n?? notes\ntwo\nten\nnineteen\n")
			equal(t, "again", apply(t, sb, core.ApplyOptions{})+string(patchOf(t, sb)), "")
			if changes, err := sb.Diff(t.Context()); err != nil || len(changes) > 0 {
				t.Errorf("the changes are still %v, %v", changes, err)
			}

			if err := sb.Stop(t.Context()); err != nil {
				t.Fatal(err)
			}
			work(t, sb, "sed -i 's/^two$/2/' a; rm link; c three")
			equal(t, "round 2", apply(t, sb, core.ApplyOptions{}), "modified a\ndeleted link\ncommit three\n")
			equal(t, "at home", host(t, dir, "git status --short; git ls-files notes; grep '[a-z]' a", nil),
				" M a\nA  staged\nnotes\nten\nnineteen\n")

			work(t, sb, "echo more >>notes; git commit -qa --amend -m amended")
			equal(t, "an amendment", apply(t, sb, core.ApplyOptions{}), "modified notes\ncommit amended\n")
			work(t, sb, "git reset -q --soft HEAD~3; echo last >>notes; c squashed")
			equal(t, "a rewrite", apply(t, sb, core.ApplyOptions{}), "modified notes\nleft out commits\n")
		})
	}
}

func TestApplyReplacesNothingOfTheUsers(t *testing.T) {
	t.Parallel()
	dir := checkout(t, `for f in both theirs-gone mine-gone free; do echo 1 >$f; done; printf '\0' >binary; echo .env >.gitignore; c first; echo key >.env`)
	sb := testrig.Sandbox(t, core.Spec{Repo: dir})
	work(t, sb, `echo 2 >free; c free; for f in both mine-gone binary new .env .gitignore; do echo theirs >$f; done; rm theirs-gone; c rest`)
	host(t, dir, "for f in both theirs-gone binary new; do echo mine >$f; done; rm mine-gone", nil)
	const mine = "cat theirs-gone binary .env; test ! -e mine-gone"

	equal(t, "apply", apply(t, sb, core.ApplyOptions{}), "modified .gitignore\nmodified free\ncommit free\n"+
		"left out theirs-gone\nleft out .env\nleft out binary\nleft out both\nleft out mine-gone\nleft out new\nleft out commits\n")
	equal(t, "the user's files", host(t, dir, mine+"; cat both new", nil), "mine\nmine\nkey\nmine\nmine\n")
	apply(t, sb, core.ApplyOptions{Markers: true, Paths: []string{"both"}})
	equal(t, "with markers", host(t, dir, "cat both; "+mine, nil), "<<<<<<< yours\nmine\n=======\ntheirs\n>>>>>>> sandbox\nmine\nmine\nkey\n")

	// Once the user has given way, the commit that waited follows.
	host(t, dir, "git checkout -q theirs-gone binary mine-gone; rm new .env; echo theirs >both", nil)
	apply(t, sb, core.ApplyOptions{})
	equal(t, "in the end", host(t, dir, "git status --short; git log --format=%s", nil), "rest\nfree\nfirst\n")
}

func TestApplySomePaths(t *testing.T) {
	t.Parallel()
	top := checkout(t, "mkdir -p p/src p/srcs; echo 1 >p/src/f; echo 1 >p/srcs/f; echo 1 >outside; c first")
	sb := testrig.Sandbox(t, core.Spec{Repo: filepath.Join(top, "p")})
	work(t, sb, "echo 2 >src/f; c src; echo 3 >src/f; echo 3 >srcs/f; c both")
	equal(t, "some", apply(t, sb, core.ApplyOptions{Paths: []string{"src/", "typo"}}),
		"modified src/f\ncommit src\nleft out typo\nleft out commits\n")
	equal(t, "the rest", apply(t, sb, core.ApplyOptions{}), "modified srcs/f\ncommit both\n")
	equal(t, "at home", host(t, top, "git status --short; git ls-files | xargs", nil), "outside p/src/f p/srcs/f\n")
	if _, err := sb.Apply(t.Context(), core.ApplyOptions{Paths: []string{"../outside"}}); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("a path outside: got %v, want ErrInvalid", err)
	}
}

func TestApplyStaysInTheCheckout(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	dir := checkout(t, "ln -s "+outside+" out; ln -s .git g; git init -q sub; echo 1 >sub/f; git -C sub add f; git -C sub commit -qm s; c first 2>&1")
	before := host(t, dir, "find .git sub/.git -type f | sort | xargs cksum", nil)
	sb := testrig.Sandbox(t, core.Spec{Repo: dir})
	host(t, dir, "ln -s "+outside+" later; ln -s .git later-git", nil)
	work(t, sb, `mkdir -p .git/hooks sub/.git .GIT later later-git; for f in .git/hooks/post-merge sub/.git/config .GIT/config later/f later-git/config; do echo x >$f; done
		ln -s /etc/passwd absolute; ln -s ../up up; ln -s .git/config into; ln -s . self; ln -s self/.. through`)
	equal(t, "apply", apply(t, sb, core.ApplyOptions{}),
		"added self\nleft out absolute\nleft out into\nleft out later-git/config\nleft out later/f\nleft out through\nleft out up\n")
	equal(t, "the repositories", host(t, dir, "find .git sub/.git -type f | sort | xargs cksum", nil), before)
	equal(t, "outside", host(t, outside, "ls -A", nil), "")
}

func TestCommitsThatCannotComeHomeWhole(t *testing.T) {
	t.Parallel()
	dir := checkout(t, `git config filter.x.clean 'tr a-z A-Z'; echo '*.secret filter=x' >.gitattributes; echo 1 >f; echo 1 >staged; c first
		echo 1 >untracked; echo mine >staged; git add staged; echo 1 >staged`)
	sb := testrig.Sandbox(t, core.Spec{Repo: dir})
	work(t, sb, `for f in f a.secret untracked staged; do echo two >$f; done; c "$(printf 'work\033[2J')"`)

	host(t, dir, "touch .git/MERGE_HEAD", nil)
	equal(t, "during a merge", apply(t, sb, core.ApplyOptions{}),
		"added a.secret\nmodified f\nmodified staged\nmodified untracked\nleft out commits\n")
	host(t, dir, "rm .git/MERGE_HEAD", nil)
	equal(t, "after it", apply(t, sb, core.ApplyOptions{}), "commit work[2J\nleft out a.secret\nleft out staged\nleft out untracked\n")
	equal(t, "at home", host(t, dir, "git status --short; git show :staged", nil), "MM staged\n?? a.secret\n?? untracked\nmine\n")
}

func TestSnapshotKeepsTheBaseline(t *testing.T) {
	t.Parallel()
	client, ctx := testrig.Client(t), t.Context()
	dir := checkout(t, "mkdir d; echo 1 >d/f; echo 1 >early; c first")
	sb, err := client.Create(ctx, core.Spec{Repo: dir, Ephemeral: true})
	if err != nil {
		t.Fatal(err)
	}
	work(t, sb, "echo 2 >early")
	apply(t, sb, core.ApplyOptions{})
	work(t, sb, "rm -r d; c work")
	// There are enough generations for their layers to be merged.
	for generation := range 6 {
		work(t, sb, fmt.Sprint("touch g", generation))
		snapshot, err := sb.Snapshot(ctx, core.SnapshotOptions{})
		if err == nil {
			err = sb.Kill(ctx)
		}
		if err == nil {
			sb, err = client.Create(ctx, core.Spec{Image: snapshot.ID, Ephemeral: true})
		}
		if err = errors.Join(err, client.RemoveSnapshot(ctx, snapshot.ID)); err != nil {
			t.Fatal(err)
		}
	}
	work(t, sb, "rm g0 g1 g2 g3")
	equal(t, "apply", apply(t, sb, core.ApplyOptions{}), "deleted d/f\nadded g4\nadded g5\ncommit work\n")
}

// Both sides edit lines of their own in the same files, and all of those must survive.
func TestRandomRounds(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	dir := checkout(t, "for f in 0 1 2; do seq 0 59 >$f; done; c first")
	sb := testrig.Sandbox(t, core.Spec{Repo: dir, History: 1})
	var want [3][60]string
	edit := func(firstLine, round int) string {
		file, line := random.IntN(len(want)), firstLine+random.IntN(25)
		want[file][line] = fmt.Sprint("round-", round)
		return fmt.Sprintf("sed -i '%dc %s' %d; %s", line+1, want[file][line], file, []string{":", "c x"}[random.IntN(2)])
	}
	for round := range 15 {
		host(t, dir, commitFunction+edit(0, round), nil)
		work(t, sb, edit(30, round))
		if random.IntN(3) > 0 {
			continue
		}
		apply(t, sb, core.ApplyOptions{})
		var lines strings.Builder
		for _, file := range want {
			for i, line := range file {
				fmt.Fprintln(&lines, cmp.Or(line, fmt.Sprint(i)))
			}
		}
		equal(t, fmt.Sprint("round ", round), host(t, dir, "cat 0 1 2; git diff --cached", nil), lines.String())
	}
}
