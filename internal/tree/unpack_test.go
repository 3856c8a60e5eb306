//go:build unix

package tree

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const limit = 1 << 10

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// archive makes one from entries such as "dir/", "file", "link -> target",
// "hard => target" and "pipe|". Each file holds "evil", and asks for every right.
func archive(entries ...string) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, entry := range entries {
		header := &tar.Header{Name: entry, Typeflag: tar.TypeReg, Mode: 0o7777, Size: 4}
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			header = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		} else if name, target, ok := strings.Cut(entry, " => "); ok {
			header = &tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: target}
		} else if name, ok := strings.CutSuffix(entry, "/"); ok {
			header = &tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o7777}
		} else if name, ok := strings.CutSuffix(entry, "|"); ok {
			header = &tar.Header{Name: name, Typeflag: tar.TypeFifo}
		}
		if w.WriteHeader(header) == nil { // a fuzzer's entry may not fit the format
			_, _ = w.Write([]byte("evil")[:header.Size])
		}
	}
	_ = w.Close()
	return buf.Bytes()
}

// A site is a destination, with links of the host's own that lead out of it.
//
//	outside/victim
//	dst/old
//	dst/exit   -> ../outside
//	dst/alias  -> ../outside/victim
type site struct{ top, dst string }

func newSite(t *testing.T) site {
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := site{top, filepath.Join(top, "dst")}
	must(t, errors.Join(
		os.Mkdir(s.dst, 0o755), os.Mkdir(top+"/outside", 0o755),
		os.WriteFile(top+"/outside/victim", []byte("safe"), 0o644), os.WriteFile(s.dst+"/old", []byte("old"), 0o644),
		os.Symlink("../outside", s.dst+"/exit"), os.Symlink("../outside/victim", s.dst+"/alias"),
	))
	return s
}

// unpack unpacks data, and checks what must hold whatever the data is.
func (s site) unpack(t *testing.T, data []byte) (Summary, error) {
	t.Helper()
	summary, err := Unpack(bytes.NewReader(data), s.dst, nil, limit)
	var outside []string
	var size int64
	must(t, filepath.WalkDir(s.top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(path, s.top)
		if !within(name, "/dst") {
			outside = append(outside, name)
			return nil
		}
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case strings.HasPrefix(entry.Name(), ".tiffin-") && !bytes.Contains(data, []byte(entry.Name())):
			t.Errorf("%q was left behind", name)
		case entry.Type() == fs.ModeSymlink:
			target, _ := os.Readlink(path)
			hosts := name == "/dst/exit" && target == "../outside" || name == "/dst/alias" && target == "../outside/victim"
			if to, err := filepath.EvalSymlinks(path); err == nil && !within(to, s.dst) && !hosts {
				t.Errorf("the link %q leads to %q", name, to)
			}
		case info.Mode()&^(fs.ModeDir|0o755) != 0:
			t.Errorf("%q has the mode %s", name, info.Mode())
		case !entry.IsDir():
			size += info.Size()
		}
		return nil
	}))
	victim, _ := os.ReadFile(s.top + "/outside/victim")
	if string(victim) != "safe" || !slices.Equal(outside, []string{"", "/outside", "/outside/victim"}) {
		t.Errorf("outside the destination are %q, and the victim holds %q", outside, victim)
	}
	if size > limit+int64(len("old")) {
		t.Errorf("wrote %d bytes with a limit of %d", size, limit)
	}
	return summary, err
}

// In these, TOP stands for the site's folder.
var hostile = []struct {
	name    string
	entries []string
	class   error
	refused []string
}{
	{"empty", nil, fault.Protocol, nil},
	{"no root", []string{"file"}, fault.Protocol, nil},
	{"a link as the root", []string{". -> TOP/outside"}, fault.Invalid, nil},
	{"the root again", []string{"./", ". -> ../outside"}, fault.Protocol, nil},
	{"climbs", []string{"./", "../outside/victim"}, fault.Protocol, nil},
	{"climbs later", []string{"./", "a/", "a/../../outside/victim"}, fault.Protocol, nil},
	{"absolute", []string{"./", "TOP/outside/victim"}, fault.Protocol, nil},
	{"no parent", []string{"./", "a/b"}, fault.Protocol, nil},
	{"through its own link", []string{"./", "a/", "l -> a", "l/file"}, fault.Protocol, nil},
	{"through the host's link", []string{"./", "exit/victim"}, fault.Protocol, nil},
	{"into the host's link", []string{"./", "exit/", "exit/victim"}, fault.NotDir, nil},
	{"over the host's link", []string{"./", "alias"}, nil, nil},
	{"links that leave", []string{"./", "a -> ..", "b -> TOP/outside", "c -> ./../outside", "d -> "}, nil, []string{"a", "b", "c", "d"}},
	{"a link that climbs after a link", []string{"./", "d/", "d/up -> ..", "l -> d/up/../outside"}, nil, []string{"l"}},
	{"links to the host's links", []string{"./", "a -> alias", "b -> exit/victim"}, nil, []string{"a", "b"}},
	{"hard links and pipes", []string{"./", "h => ../outside/victim", "p|", "h"}, nil, []string{"h", "p"}},
	{"too much", append([]string{"./"}, slices.Repeat([]string{"file"}, limit)...), fault.Limit, nil},
}

func TestHostileArchives(t *testing.T) {
	for _, c := range hostile {
		t.Run(c.name, func(t *testing.T) {
			s, entries := newSite(t), slices.Clone(c.entries)
			for i := range entries {
				entries[i] = strings.ReplaceAll(entries[i], "TOP", s.top)
			}
			summary, err := s.unpack(t, archive(entries...))
			if !errors.Is(err, c.class) || !slices.Equal(summary.Refused, c.refused) {
				t.Errorf("got %v and refused %q, want %v and %q", err, summary.Refused, c.class, c.refused)
			}
		})
	}
}

func TestBrokenArchiveKeepsTheOldFile(t *testing.T) {
	const block = 512
	whole := archive("./", "old")
	for name, data := range map[string][]byte{
		"cut in a header": whole[:block+100],
		"cut in a file":   whole[:2*block+2],
		"not a header":    slices.Concat(whole[:block], bytes.Repeat([]byte("x"), block)),
	} {
		s := newSite(t)
		_, err := s.unpack(t, data)
		if old, _ := os.ReadFile(s.dst + "/old"); !errors.Is(err, fault.Protocol) || string(old) != "old" {
			t.Errorf("%s: got %v, and the old file holds %q", name, err, old)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	src, dst := t.TempDir(), filepath.Join(t.TempDir(), "new", "dst")
	must(t, errors.Join(
		os.MkdirAll(src+"/a/b", 0o755), os.MkdirAll(src+"/unpacked/x", 0o755), os.MkdirAll(src+"/packed/x", 0o755),
		os.WriteFile(src+"/a/b/run", []byte("text"), 0o700), os.WriteFile(src+"/a.txt", nil, 0o600),
		os.Symlink("../a.txt", src+"/a/link"),
	))
	var buf bytes.Buffer
	packed, err := Pack(&buf, src, func(name string) bool { return name == "packed" })
	must(t, err)
	unpacked, err := Unpack(&buf, dst, func(name string) bool { return name == "unpacked" }, limit)
	must(t, err)
	if want := (Summary{Files: 3, Bytes: 4}); !reflect.DeepEqual(packed, want) || !reflect.DeepEqual(unpacked, want) {
		t.Errorf("packed %+v and unpacked %+v, want %+v", packed, unpacked, want)
	}
	if entries, _ := os.ReadDir(dst); len(entries) != 2 {
		t.Errorf("the copy holds %v", entries)
	}
	for _, name := range []string{"/a/b/run", "/a/link"} {
		from, err1 := os.Stat(src + name)
		to, err2 := os.Stat(dst + name)
		must(t, errors.Join(err1, err2))
		if from.Mode() != to.Mode() || from.Size() != to.Size() || !from.ModTime().Equal(to.ModTime()) {
			t.Errorf("%s came out as %s", fs.FormatFileInfo(from), fs.FormatFileInfo(to))
		}
	}
}

// FuzzEntries varies names and links, which a checksum hides from FuzzUnpack.
func FuzzEntries(f *testing.F) {
	for _, c := range hostile {
		f.Add(strings.Join(c.entries[:min(len(c.entries), 8)], "\n"))
	}
	f.Fuzz(func(t *testing.T, entries string) {
		_, _ = newSite(t).unpack(t, archive(strings.Split(entries, "\n")...))
	})
}

func FuzzUnpack(f *testing.F) {
	f.Add(archive("./", "a/", "a/file", "a/link -> ../old", strings.Repeat("long", 40)))
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = newSite(t).unpack(t, data) })
}
