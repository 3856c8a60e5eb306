package changes

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// The conformance suite covers what a real workload does. These are layers that
// no guest would write, and images that no simple rig has.

func TestApplyStaysInItsRoot(t *testing.T) {
	outside := t.TempDir()
	victim := filepath.Join(outside, "victim")
	if err := os.WriteFile(victim, []byte("safe"), 0o600); err != nil {
		t.Fatal(err)
	}
	out := tar.Header{Typeflag: tar.TypeSymlink, Name: "l", Linkname: outside}
	for name, entries := range map[string][]tar.Header{
		"dots":                      {{Name: "../" + filepath.Base(outside) + "/victim"}},
		"through a link":            {out, {Name: "l/victim"}},
		"a folder over a link":      {out, {Name: "l/", Mode: 0o777}, {Name: "l/victim"}},
		"a link over a folder":      {{Name: "l/", Mode: 0o777}, out, {Name: "l/victim"}},
		"a file over a link":        {{Typeflag: tar.TypeSymlink, Name: "f", Linkname: victim}, {Name: "f", Mode: 0o777}},
		"a whiteout through a link": {out, {Name: "l/.wh.victim"}},
		"a whiteout of dots":        {{Name: ".wh..."}},
		"a hard link":               {out, {Typeflag: tar.TypeLink, Name: "h", Linkname: "l/victim"}},
	} {
		var layer bytes.Buffer
		archive := tar.NewWriter(&layer)
		for _, header := range entries {
			header.Uid, header.Gid = os.Getuid(), os.Getgid()
			if err := archive.WriteHeader(&header); err != nil {
				t.Fatal(err)
			}
		}
		_ = new(Tracker).applyTo(t.TempDir(), &layer) // it may refuse, or do something harmless
		var stat unix.Stat_t
		if err := unix.Stat(victim, &stat); err != nil || stat.Size != 4 || stat.Mode&0o777 != 0o600 || stat.Nlink != 1 {
			t.Fatalf("%s: the file outside is now %+v (%v)", name, stat, err)
		}
	}
}

func TestLowerLayersHideEachOther(t *testing.T) {
	// build makes a folder of empty files. A name that ends in "!" is an opaque folder.
	build := func(names string) int {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(names) {
			name, opaque := strings.CutSuffix(filepath.Join(dir, name), "!")
			if !opaque {
				if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, nil, 0o644)); err != nil {
					t.Fatal(err)
				}
			} else if err := errors.Join(os.MkdirAll(name, 0o755), unix.Setxattr(name, "user.overlay.opaque", []byte("y"), 0)); err != nil {
				t.Skipf("the temporary folder has no extended attributes: %v", err)
			}
		}
		fd, err := openDir(unix.AT_FDCWD, dir)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { unix.Close(fd) })
		return fd
	}
	tracker := NewTracker(Root{
		Scratch: build("upper/a! upper/b! upper/b/hidden upper/c/f"),
		Overlays: map[string]Overlay{"": {
			Upper: "upper", Lower: []int{build("a/top b! b/top c"), build("a/bottom b/hidden b/bottom c/f")},
		}},
	})
	var got []string
	err := tracker.List(t.Context(), "/workspace", func(c wire.Change) error {
		got = append(got, c.Kind+" "+string(c.Path))
		return nil
	})
	const want = "deleted /a/bottom, deleted /a/top, added /b/hidden, deleted /b/top, modified /c, added /c/f"
	if err != nil || strings.Join(got, ", ") != want {
		t.Errorf("got %q (%v), want %s", got, err, want)
	}
}
