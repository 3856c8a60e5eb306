package source

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
)

type files = gitrig.Files

func open(t *testing.T, req Request) *Change {
	t.Helper()
	c, err := Open(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if readErr, err := c.Err(), c.Close(); readErr != nil || err != nil {
			t.Error(readErr, err)
		}
	})
	return c
}

// holds checks what a sandbox would get. A link is "-> TARGET", and a program starts with "*".
func holds(t *testing.T, side Side, want files) {
	t.Helper()
	var b bytes.Buffer
	if err := side.WriteTar(&b); err != nil {
		t.Fatal(err)
	}
	got := files{}
	for archive := tar.NewReader(&b); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		data, _ := io.ReadAll(archive)
		switch {
		case header.Typeflag == tar.TypeSymlink:
			got[header.Name] = "-> " + header.Linkname
		case header.Typeflag == tar.TypeReg && header.Mode&0o100 != 0:
			got[header.Name] = "*" + string(data)
		case header.Typeflag == tar.TypeReg:
			got[header.Name] = string(data)
		}
	}
	if delete(got, ".gitmodules"); !maps.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", side.Name, got, want)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestEveryKindOfFile(t *testing.T) {
	const odd = "dir/a \"b\"\\\n\xff"
	repo := gitrig.New(t, files{"old name": "one\ntwo\n", "deleted": "x", odd: "odd"})
	repo.Git("mv", "old name", "new name")
	repo.Write(files{"run": "#!", "blob": "\x00\x01", "deleted": gitrig.Gone})
	must(t, os.Chmod(filepath.Join(repo.Dir, "run"), 0o755), os.Symlink("/etc/passwd", filepath.Join(repo.Dir, "link")))
	repo.Commit(nil).Git("switch", "--quiet", "main")
	repo.Commit(files{"later": "on main"}).Git("branch", "-m", "master")

	c := open(t, Request{Dir: filepath.Join(repo.Dir, "dir"), Head: "change"})
	holds(t, c.Base, files{"old name": "one\ntwo\n", "deleted": "x", odd: "odd"})
	holds(t, c.Head, files{"new name": "one\ntwo\n", odd: "odd", "run": "*#!", "blob": "\x00\x01", "link": "-> /etc/passwd"})
	deltas, err := c.Base.Deltas(t.Context(), c.Head.Tree)
	want := []Delta{{"", "blob"}, {"deleted", ""}, {"", "link"}, {"old name", "new name"}, {"", "run"}}
	if err != nil || !slices.Equal(deltas, want) || c.Dir != "dir" || c.Base.Name != "master" || c.Head.Read("link") != "" {
		t.Errorf("got %q, %v, in %s against %s", deltas, err, c.Dir, c.Base.Name)
	}
}

func TestUncommitted(t *testing.T) {
	repo := gitrig.New(t, files{".gitignore": "*.log", "edited": "1", "deleted": "1", "dir/secret": "public", "sparse": "kept"})
	repo.Write(files{"forced.log": "1"}).Git("add", "--force", "forced.log")
	repo.Git("update-index", "--skip-worktree", "sparse")
	repo.Write(files{"edited": "2", "deleted": gitrig.Gone, "sparse": gitrig.Gone, "dir": gitrig.Gone, "new": "3", "ignored.log": "4"})
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "secret"), []byte("private"), 0o600), os.Symlink(outside, filepath.Join(repo.Dir, "dir")))
	holds(t, open(t, Request{Dir: repo.Dir, Uncommitted: true}).Head,
		files{".gitignore": "*.log", "edited": "2", "new": "3", "forced.log": "1", "sparse": "kept", "dir": "-> " + outside})
}

func TestSubmodules(t *testing.T) {
	sub, repo := gitrig.New(t, files{"v": "1"}), gitrig.New(t, files{"a": "a"})
	repo.Git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", sub.Dir, "lib")
	repo.Commit(nil).Git("branch", "--force", "main")
	repo.Write(files{"lib/v": "2"}).Git("-C", "lib", "commit", "--quiet", "--all", "-m", "next")
	repo.Commit(nil).Write(files{"lib/v": "3"})

	c := open(t, Request{Dir: repo.Dir})
	holds(t, c.Base, files{"a": "a", "lib/v": "1"})
	holds(t, c.Head, files{"a": "a", "lib/v": "2"})
	holds(t, open(t, Request{Dir: repo.Dir, Uncommitted: true}).Head, files{"a": "a", "lib/v": "3"})
	repo.Git("submodule", "--quiet", "deinit", "--force", "lib")
	if absent := open(t, Request{Dir: repo.Dir}).Head.Absent(); !slices.Equal(absent, []string{"lib"}) {
		t.Errorf("absent: %q", absent)
	}
}

func TestPatchesAsPeopleSaveThem(t *testing.T) {
	repo := gitrig.New(t, files{"a": "one\né\n", "dos": "x\r\n"})
	patch := repo.Write(files{"a": "two\né\n"}).Git("diff")
	crlf := strings.ReplaceAll(patch, "\n", "\r\n")
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(crlf)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, form := range []string{patch, "\ufeff" + patch, crlf, string(wide), strings.TrimSpace(patch), "Subject: x\n\n" + patch + "\n\n"} {
		holds(t, open(t, Request{Dir: repo.Dir, Patch: []byte(form)}).Head, files{"a": "two\né\n", "dos": "x\r\n"})
	}
	patch = repo.Write(files{"dos": "y\xff\r\n"}).Git("diff")
	holds(t, open(t, Request{Dir: repo.Dir, Patch: []byte(patch)}).Head, files{"a": "two\né\n", "dos": "y\xff\r\n"})
}

func TestBadRequests(t *testing.T) {
	repo := gitrig.New(t, files{"a": "1\n"}).Commit(files{"a": "2\n"})
	shallow := filepath.Join(t.TempDir(), "shallow")
	repo.Git("clone", "--quiet", "--depth=1", "--no-single-branch", "file://"+repo.Dir, shallow)
	for want, req := range map[string]Request{
		"is not in a git checkout":     {Dir: t.TempDir()},
		"is not a folder":              {Dir: filepath.Join(repo.Dir, "a")},
		`the head "--all" is no`:       {Dir: repo.Dir, Head: "--all"},
		`the base "dev" is no`:         {Dir: repo.Dir, Base: "dev"},
		"origin/main and HEAD have no": {Dir: shallow, Base: "main"},
		"does not apply":               {Dir: repo.Dir, Patch: []byte(repo.Git("diff", "main"))},
		"No valid patches":             {Dir: repo.Dir, Patch: []byte{}},
		"invalid path":                 {Dir: repo.Dir, Patch: []byte("--- /dev/null\n+++ b/../x\n@@ -0,0 +1 @@\n+x\n")},
	} {
		if _, err := Open(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// state describes every file and folder beneath dir.
func state(t *testing.T, dir string) (all string) {
	must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err == nil {
			all += fmt.Sprintln(name, info.Size(), info.Mode(), info.ModTime())
		}
		return err
	}))
	return all
}

func TestARepositoryRunsAndHidesNothing(t *testing.T) {
	const attributes = "* filter=x diff=x export-ignore\na -diff\n"
	repo := gitrig.New(t, files{".gitattributes": attributes, "a": "1\n"}).Commit(files{"a": "2\n"})
	patch := repo.Write(files{"a": "3\n"}).Git("diff", "--text")
	outside := t.TempDir()
	program := filepath.Join(outside, "program")
	must(t, os.WriteFile(program, []byte("#!/bin/sh\ntouch "+outside+"/ran\ncat\n"), 0o755), os.Mkdir(filepath.Join(repo.Dir, ".git/hooks"), 0o755))
	for _, hook := range []string{"post-index-change", "reference-transaction", "post-checkout"} {
		must(t, os.Symlink(program, filepath.Join(repo.Dir, ".git/hooks", hook)))
	}
	for _, key := range []string{"core.fsmonitor", "core.pager", "filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external"} {
		repo.Git("config", key, program)
	}
	repo.Git("config", "core.worktree", outside)
	before := state(t, repo.Dir) + state(t, outside)

	for want, req := range map[string]Request{"2\n": {}, "3\n": {Uncommitted: true}, "3": {Patch: []byte(patch)}} {
		req.Dir, want = repo.Dir, want[:1]+"\n"
		c := open(t, req)
		holds(t, c.Head, files{".gitattributes": attributes, "a": want})
		if diff, err := c.Base.Diff(t.Context(), c.Head.Tree); err != nil || !strings.HasSuffix(diff[len(diff)-1].Text, "+"+want) {
			t.Errorf("the diff is %q, %v", diff, err)
		}
	}
	if after := state(t, repo.Dir) + state(t, outside); after != before {
		t.Errorf("before:\n%safter:\n%s", before, after)
	}
}
