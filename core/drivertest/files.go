package drivertest

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"testing/iotest"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

var fileChecks = []check{
	{"write and read", checkWriteAndRead},
	{"ranges", checkRanges},
	{"replace", checkReplace},
	{"batch", checkBatch},
	{"stat and list", checkStatAndList},
	{"mkdir and chmod", checkMkdirAndChmod},
	{"attributes", checkAttrs},
	{"move", checkMove},
	{"remove", checkRemove},
	{"errors", checkFileErrors},
}

func checkWriteAndRead(t *trial) {
	b := t.shared()
	for name, data := range map[string]string{
		"empty":                      "",
		"deep/new/folders/large":     noise(5 << 20),
		"-it's a \"$name\"\n*\\\xff": "\uFEFFline\r\n\x00",
	} {
		b.write(name, data)
		t.equal("Read "+name, b.read(name), data)
		t.equal("cat "+name, b.output(core.Exec("cat", b.path(name))), data)
		t.equal("Path", b.lstat(name).Path, b.path(name))
		t.equal("Mode", b.lstat(name).Mode, fs.FileMode(0o644))
	}

	name := unique()
	t.ok(b.Files.Write(t.ctx, name, []byte("one")))
	t.ok(b.Files.WriteFrom(t.ctx, name, iotest.OneByteReader(strings.NewReader("two")), core.WriteOptions{Append: true}))
	t.equal("a relative path", b.output(core.Exec("cat", path.Join(b.Workdir(), name))), "onetwo")
}

func checkRanges(t *trial) {
	b := t.shared()
	b.write("digits", "0123456789")
	for _, c := range []struct {
		offset, length int64
		want           string
	}{{0, -1, "0123456789"}, {3, 4, "3456"}, {7, -1, "789"}, {8, 100, "89"}, {2, 0, ""}, {50, 5, ""}} {
		r, err := b.Files.OpenRange(t.ctx, b.path("digits"), c.offset, c.length)
		t.ok(err)
		if err := errors.Join(iotest.TestReader(r, []byte(c.want)), r.Close()); err != nil {
			t.Errorf("%d bytes from %d: %v", c.length, c.offset, err)
		}
	}

	b.write("large", noise(4<<20))
	unread, err := b.Files.Open(t.ctx, b.path("large"))
	t.ok(err)
	b.answers() // a reader that stalls holds up no other call
	t.ok(unread.Close())
}

func checkReplace(t *trial) {
	b := t.shared()
	b.sh("echo old >script; chmod 750 script; ln -s script link; echo old >first; ln first second")
	b.write("link", "new")
	t.equal("the link's target", b.read("script"), "new")
	t.equal("its mode", b.lstat("script").Mode, fs.FileMode(0o750))
	t.equal("the link", b.lstat("link").Link, "script")
	b.write("first", "new")
	t.equal("a hard link", b.read("second"), "new")
	t.ok(b.Files.WriteFrom(t.ctx, b.path("first"), strings.NewReader("x"), core.WriteOptions{Mode: 0o600}))
	t.equal("a given mode", b.lstat("first").Mode, fs.FileMode(0o600))

	broken := errors.New("the source broke")
	source := io.MultiReader(strings.NewReader(noise(1<<20)), iotest.ErrReader(broken))
	t.fails("WriteFrom", b.Files.WriteFrom(t.ctx, b.path("script"), source, core.WriteOptions{}), broken)
	t.equal("after a write that failed", b.read("script"), "new")
	t.equal("the folder", b.list("."), "first link script second")
}

func checkBatch(t *trial) {
	b := t.shared()
	b.sh("echo old >private; chmod 600 private")
	long := strings.Repeat("long/", 40) + "é\xff"
	t.ok(b.Files.WriteAll(t.ctx))
	t.ok(b.Files.WriteAll(t.ctx,
		core.File{Path: b.path("bin/run"), Data: []byte("#!/bin/sh\ncat private\n"), Mode: 0o777},
		core.File{Path: b.path("private"), Data: []byte("first")},
		core.File{Path: b.path("private"), Data: []byte("second")},
		core.File{Path: b.path(long)},
	))
	b.expect("bin/run", "second")
	for name, want := range map[string]fs.FileMode{"bin/run": 0o777, "private": 0o600, long: 0o644} {
		t.equal("the mode of "+name, b.lstat(name).Mode, want)
	}

	err := b.Files.WriteAll(t.ctx, core.File{Path: b.path("before")}, core.File{Path: b.path("bin")}, core.File{Path: b.path("after")})
	t.fails("a batch with a folder in it", err, core.ErrIsDir, "bin")
	t.equal("the folder", b.list("."), "before bin long private")
}

func checkStatAndList(t *trial) {
	b := t.shared()
	b.sh("printf 12345 >file; chmod 640 file; TZ=UTC touch -t 200102030405.06 file; mkdir dir; touch .hidden Upper; " +
		"ln -s file link; ln -s nowhere dangling; mkfifo pipe")
	info, err := b.Files.Stat(t.ctx, b.path("link"))
	t.ok(err)
	if info.Size != 5 || info.Mode != 0o640 || !info.ModTime.Equal(time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)) || info.UID != 0 {
		t.Errorf("Stat through a link gives %+v", info)
	}
	t.fails("Stat of a dangling link", errOf(b.Files.Stat(t.ctx, b.path("dangling"))), core.ErrNotFound)

	files, err := b.Files.List(t.ctx, b.dir)
	t.ok(err)
	t.equal("List", b.relative(files), ".hidden Upper dangling dir file link pipe")
	types := map[string]fs.FileMode{"dangling": fs.ModeSymlink, "link": fs.ModeSymlink, "dir": fs.ModeDir, "pipe": fs.ModeNamedPipe}
	for _, file := range files {
		t.equal("the type of "+file.Name(), file.Mode.Type(), types[file.Name()])
		t.equal("List and Lstat", file, b.lstat(file.Name()))
	}
	t.equal("Link", b.lstat("dangling").Link, "nowhere")
	t.equal("an empty folder", b.list("dir"), "")
}

func checkMkdirAndChmod(t *trial) {
	b := t.shared()
	t.ok(b.Files.Mkdir(t.ctx, "/tmp"))
	b.expect("stat -c %a /tmp", "1777\n")
	t.ok(b.Files.Mkdir(t.ctx, b.path("a/b/c")))
	b.expect("stat -c %a a a/b/c", "755\n755\n")

	t.ok(b.Files.Chmod(t.ctx, b.path("a"), 0o700|fs.ModeSticky))
	t.ok(b.Files.Chmod(t.ctx, b.path("a/b"), 0o2750))
	t.ok(b.Files.Mkdir(t.ctx, b.path("a")))
	b.write("a/b/file", "")
	b.expect("stat -c %a a a/b", "1700\n2750\n")
	t.equal("Mode", b.lstat("a/b").Mode, fs.ModeDir|fs.ModeSetgid|0o750)
}

func checkAttrs(t *trial) {
	b := t.shared()
	b.write("file", "")
	b.sh("mkfifo pipe")
	name := b.path("file")
	err := b.Files.SetAttrs(t.ctx, name, "one.", map[string]string{"stale": "x", "kept": "old"})
	if errors.Is(err, core.ErrUnsupported) {
		t.Skip(err)
	}
	t.ok(err)
	t.ok(b.Files.SetAttrs(t.ctx, name, "two.", map[string]string{"other": "y"}))
	t.ok(b.Files.SetAttrs(t.ctx, name, "one.", map[string]string{"kept": "\x00\xff", "empty": ""}))
	t.fails("SetAttrs of a missing file", b.Files.SetAttrs(t.ctx, b.path("missing"), "one.", nil), core.ErrNotFound)

	attrs, err := b.Files.Attrs(t.ctx, "one.", b.path("missing"), name, b.path("pipe"))
	t.ok(err)
	t.equal("Attrs", attrs, []map[string]string{nil, {"kept": "\x00\xff", "empty": ""}, nil})
	attrs, err = b.Files.Attrs(t.ctx, "two.", name)
	t.ok(err)
	t.equal("those of another prefix", attrs, []map[string]string{{"other": "y"}})
}

func checkMove(t *trial) {
	b := t.shared()
	b.sh("mkdir -p tree/sub; echo leaf >tree/sub/leaf; chmod 700 tree/sub/leaf; ln -s sub/leaf tree/link; echo a >a; echo b >b")
	t.ok(b.Files.Move(t.ctx, b.path("a"), b.path("b")))
	t.equal("a file that was replaced", b.read("b"), "a\n")

	far := path.Join(b.Workdir(), unique(), "new/parents") // on many backends, another mount
	t.ok(b.Files.Move(t.ctx, b.path("tree"), far))
	t.equal("a tree", b.output(core.Command{Script: "cat link; readlink link; stat -c %a sub/leaf", Dir: far}), "leaf\nsub/leaf\n700\n")
	t.equal("the folder", b.list("."), "b")
}

func checkRemove(t *trial) {
	b := t.shared()
	b.sh("mkdir -p tree/sub empty kept; touch file tree/sub/leaf kept/leaf; ln -s kept link; ln -s ../kept tree/link")
	t.fails("Remove", b.Files.Remove(t.ctx, b.path("tree")), core.ErrNotEmpty)
	for _, name := range []string{"file", "empty", "link"} {
		t.ok(b.Files.Remove(t.ctx, b.path(name)))
	}
	t.ok(b.Files.RemoveAll(t.ctx, b.path("tree")))
	t.ok(b.Files.RemoveAll(t.ctx, b.path("missing/too")))
	t.equal("the folder", b.list("."), "kept")
	t.equal("what the links led to", b.list("kept"), "kept/leaf")
}

func checkFileErrors(t *trial) {
	b := t.shared()
	b.sh("touch file; mkfifo pipe; ln -s loop loop")
	file, missing := b.path("file"), b.path("missing")
	for what, c := range map[string]struct{ err, class error }{
		"Read a missing file":    {errOf(b.Files.Read(t.ctx, missing)), fs.ErrNotExist},
		"Read a folder":          {errOf(b.Files.Read(t.ctx, b.dir)), core.ErrIsDir},
		"Read an empty path":     {errOf(b.Files.Read(t.ctx, "")), core.ErrInvalid},
		"Write a folder":         {b.Files.Write(t.ctx, b.dir, nil), core.ErrIsDir},
		"Write beneath a file":   {b.Files.Write(t.ctx, file+"/x", []byte(noise(3<<20))), core.ErrNotDir},
		"List a file":            {errOf(b.Files.List(t.ctx, file)), core.ErrNotDir},
		"List a missing folder":  {errOf(b.Files.List(t.ctx, missing)), core.ErrNotFound},
		"Move a missing file":    {b.Files.Move(t.ctx, missing, file), core.ErrNotFound},
		"Remove a missing file":  {b.Files.Remove(t.ctx, missing), core.ErrNotFound},
		"Chmod a missing file":   {b.Files.Chmod(t.ctx, missing, 0o600), core.ErrNotFound},
		"Watch a missing folder": {errOf(b.Files.Watch(t.ctx, missing, core.WatchOptions{})), core.ErrNotFound},
	} {
		t.fails(what, c.err, c.class)
		if _, ok := c.err.(*fs.PathError); !ok { //nolint:errorlint // the type itself is the promise
			t.Errorf("%s: the error is a %T, want a *fs.PathError", what, c.err)
		}
	}

	// Each of these could block for ever, or never end.
	for _, name := range []string{b.path("pipe"), b.path("loop"), "/dev/zero", "/proc/self/environ"} {
		if r, err := b.Files.Open(t.ctx, name); err == nil {
			t.Errorf("opened %s", name)
			t.ok(r.Close())
		}
	}
	if b.Files.Write(t.ctx, b.path("pipe"), []byte("x")) == nil {
		t.Error("wrote to a pipe")
	}
	if b.Files.Mkdir(t.ctx, file) == nil {
		t.Error("made a folder where a file is")
	}
	t.ok(t.ctx.Err())
}
