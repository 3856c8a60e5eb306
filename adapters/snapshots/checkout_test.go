//go:build linux

package snapshots_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/snapshots"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestTheRepositoryOfACheckoutIsNotPublished(t *testing.T) {
	client, dir := testrig.Client(t), t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "source"), nil, 0o644))(t)
	sb := start(t, client, core.Spec{Repo: dir, Image: "archive:" + testrig.OCIArchive(t, baseImage(t), "tiffin.test/base:1")})
	sh(t, sb, "touch .git/later")
	snapshot := must(sb.Snapshot(t.Context(), core.SnapshotOptions{}))(t)

	names := must(snapshots.Files(t.Context(), client, snapshot.ID))(t)
	isGits := func(name string) bool { return strings.Contains(name, ".git") }
	if !slices.Contains(names, sb.Workdir()+"/source") || slices.ContainsFunc(names, isGits) {
		t.Errorf("got %q, want the source and nothing of git's", names)
	}
	must(0, client.RemoveSnapshot(t.Context(), snapshot.ID))(t)
}
