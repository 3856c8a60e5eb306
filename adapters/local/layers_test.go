//go:build linux

package local_test

import (
	"crypto/md5"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// A model is a tree as a map from each path to a file's contents, or to isFolder.
type model map[string]string

const isFolder = "/"

func (m model) beneath(name string) (names []string) {
	for other := range m {
		if other == name || strings.HasPrefix(other, name+"/") {
			names = append(names, other)
		}
	}
	return names
}

func (m model) remove(name string) {
	for _, other := range m.beneath(name) {
		delete(m, other)
	}
}

// pick returns one of the paths that keep accepts, or ".".
func (m model) pick(random *rand.Rand, keep func(name string) bool) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(name string) bool { return !keep(name) })
	if len(names) == 0 {
		return "."
	}
	return names[random.IntN(len(names))]
}

// change makes one random change to the model, and returns the script that does the same.
func (m model) change(random *rand.Rand) string {
	parent := "."
	if random.IntN(3) > 0 {
		parent = m.pick(random, func(name string) bool { return m[name] == isFolder })
	}
	target := path.Join(parent, string(rune('a'+random.IntN(4))))
	existing := m.pick(random, func(string) bool { return true })
	switch kind := random.IntN(10); {
	case kind < 3:
		// Only a layer with a large file is stacked, so chains have both kinds.
		line, count := fmt.Sprintln(random.Uint32()), []int{1, 20_000}[random.IntN(2)]
		m.remove(target)
		m[target] = strings.Repeat(line, count)
		return fmt.Sprintf("rm -rf %s; yes %s | head -n %d >%[1]s", target, strings.TrimSpace(line), count)
	case kind < 6:
		m.remove(target)
		m[target] = isFolder
		return fmt.Sprintf("rm -rf %s; mkdir %[1]s", target)
	case existing == ".":
	case kind == 6 && m[existing] != isFolder:
		m[existing] += "more\n"
		return "echo more >>" + existing
	case kind == 7:
		m.remove(existing)
		return "rm -r " + existing
	case m[target] == "" && !strings.HasPrefix(target, existing+"/"):
		for _, name := range m.beneath(existing) {
			m[target+name[len(existing):]] = m[name]
			delete(m, name)
		}
		// Unlike mv, Perl does not copy a folder that cannot be renamed.
		return fmt.Sprintf(`perl -e 'rename "%s", "%s" or die $!'`, existing, target)
	}
	return ":"
}

const describeTree = `find . -mindepth 1 -type d -printf '%P/\n' -o -type f -exec md5sum {} + | LC_ALL=C sort`

func (m model) String() string {
	var lines []string
	for name, content := range m {
		if content == isFolder {
			lines = append(lines, name+"/\n")
		} else {
			lines = append(lines, fmt.Sprintf("%x  ./%s\n", md5.Sum([]byte(content)), name))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRandomHistoriesMatchAModel(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			client, ctx, random := testrig.Client(t), t.Context(), rand.New(rand.NewPCG(seed, 0))
			sb, tree := createIn(t, client, core.Spec{}), model{}
			var checkpoints []string
			treeAt := make(map[string]model)
			replace := func(next *core.Sandbox, err error) {
				check(t, errors.Join(err, sb.Kill(ctx)))
				sb, checkpoints = next, nil
			}
			for step := range 60 {
				script := "set -e"
				for range 1 + random.IntN(5) {
					script += "; " + tree.change(random)
				}
				outputOf(t, sb, core.Shell(script))
				action := random.IntN(12)
				switch {
				case action < 6:
					checkpoint, err := sb.Checkpoint(ctx)
					check(t, err)
					checkpoints = append(checkpoints[max(len(checkpoints)-10, 0):], checkpoint.ID)
					treeAt[checkpoint.ID] = maps.Clone(tree)
				case action < 8 && len(checkpoints) > 0:
					id := checkpoints[random.IntN(len(checkpoints))]
					check(t, sb.Rollback(ctx, id))
					tree = maps.Clone(treeAt[id])
				case action == 8:
					check(t, sb.Stop(ctx))
				case action == 9:
					replace(sb.Fork(ctx, core.ForkOptions{}))
				default:
					snapshot, err := sb.Snapshot(ctx, core.SnapshotOptions{})
					check(t, err)
					replace(client.Create(ctx, core.Spec{Image: snapshot.ID}))
					check(t, client.RemoveSnapshot(ctx, snapshot.ID))
				}
				if got := outputOf(t, sb, core.Shell(describeTree)); strings.TrimSpace(got) != strings.TrimSpace(tree.String()) {
					t.Fatalf("step %d, action %d after %q: got\n%s\nwant\n%s", step, action, script, got, tree)
				}
			}

			check(t, sb.Kill(ctx))
			_, err := client.Prune(ctx)
			check(t, err)
			for _, dir := range []string{"snapshots/*", "local/unpacked", "local/sandboxes", "local/trash", "local/tmp"} {
				if left, _ := filepath.Glob(filepath.Join(client.Home(), dir, "*")); len(left) > 0 {
					t.Errorf("after everything was removed, there is still %q", left)
				}
			}
		})
	}
}

func TestALayerIsUnpackedOnceAndAKillLeavesNothing(t *testing.T) {
	client, ctx := testrig.Client(t), t.Context()
	source := createIn(t, client, core.Spec{})
	outputOf(t, source, core.Shell("seq 1000 | xargs touch"))
	forks, err := source.ForkMany(ctx, 5, core.ForkOptions{})
	check(t, err)
	holdsAfterPrune(t, client, "unpacked", 1)
	for _, sb := range append(forks, source) {
		check(t, sb.Kill(ctx))
	}
	holdsAfterPrune(t, client, "unpacked", 0)
	holdsAfterPrune(t, client, "trash", 0)
}
