package drivertest

import (
	"os"
	"path/filepath"

	"github.com/tiffin-sandbox/tiffin/core"
)

var accessChecks = []check{
	{"user of a call", checkCallUser},
	{"user of a sandbox", checkSandboxUser},
	{"unknown user", checkUnknownUser},
	{"read-only mount", checkReadOnlyMount},
	{"writable mount", checkWritableMount},
}

func checkCallUser(t *trial) {
	const user = "1000:1001"
	b := t.shared()
	res, err := b.Commands.Run(t.ctx, core.Command{Script: "id -u; id -g; id -G", User: user, Dir: "/"})
	t.needs(Users, err)
	t.equal("ids", res.Stdout, "1000\n1001\n1001\n")
	files := b.Files.As(user)

	top := "/tmp/" + unique()
	t.ok(files.Write(t.ctx, top+"/q/f", []byte("mine")))
	t.ok(b.Files.Write(t.ctx, top+"/q/f", []byte("root keeps the owner")))
	t.ok(errOf(b.Files.Edit(t.ctx, top+"/q/f", core.Edit{Old: "root", New: "so does an edit"})))
	t.equal("owners", b.output(core.Exec("stat", "-c", "%u:%g", top, top+"/q", top+"/q/f")), "1000:1001\n1000:1001\n1000:1001\n")
	b.output(core.Command{Args: []string{"rm", "-r", top}, User: user})

	b.sh("echo secret >private; chmod 600 private; echo secret >public; mkdir -m 700 closed")
	b.refuses(core.Command{Script: "cat private", User: user})
	for what, err := range map[string]error{
		"Read":    errOf(files.Read(t.ctx, b.path("private"))),
		"List":    errOf(files.List(t.ctx, b.path("closed"))),
		"CopyOut": errOf(files.CopyOut(t.ctx, b.path("private"), filepath.Join(t.TempDir(), "out"), core.CopyOptions{})),
		"Write":   files.Write(t.ctx, b.path("public"), nil),
		"Edit":    errOf(files.Edit(t.ctx, b.path("public"), core.Edit{Old: "secret"})),
		"Mkdir":   files.Mkdir(t.ctx, b.path("new")),
		"Move":    files.Move(t.ctx, b.path("public"), b.path("moved")),
		"Remove":  files.Remove(t.ctx, b.path("public")),
		"Chmod":   files.Chmod(t.ctx, b.path("private"), 0o666),
	} {
		t.fails(what+" of root's file", err, core.ErrPermission)
	}
	found, err := files.Search(t.ctx, "secret", core.SearchOptions{Path: b.dir})
	t.ok(err)
	t.equal("Search", found.Matches, []core.Match{{Path: b.path("public"), Line: 1, Text: "secret"}})
	t.equal("root, afterwards", b.read("private"), "secret\n")

	t.fails("Chown of root's file", files.Chown(t.ctx, b.path("private"), user), core.ErrPermission)
	t.fails("Chown to nobody known", b.Files.Chown(t.ctx, b.path("private"), "nosuchuser"), core.ErrNotFound, "nosuchuser")
	t.ok(b.Files.Chown(t.ctx, b.path("private"), user))
	b.expect("stat -c %u:%g private", "1000:1001\n")
}

func checkSandboxUser(t *trial) {
	b := t.createWith(Users, core.Spec{User: "1000", Workdir: "/tmp/work"})
	t.equal("User", b.info().User, "1000")
	b.write("written", "")
	t.ok(errOf(b.Files.CopyIn(t.ctx, t.hostTree(map[string]string{"file": ""}), "copied", core.CopyOptions{})))
	b.expect("touch made; id -u; stat -c %u made written copied/file", "1000\n1000\n1000\n1000\n")
	b.expect("grep CapEff /proc/self/status", "CapEff:\t0000000000000000\n")
	t.equal("a command's own user", b.output(core.Command{Script: "id -u", User: "0"}), "0\n")

	t.createWith(Users, core.Spec{User: "1000"}).expect("touch made; stat -c %u made", "1000\n")
}

func checkUnknownUser(t *trial) {
	b := t.shared()
	t.fails("Run", errOf(b.Commands.Run(t.ctx, core.Command{Script: "true", User: "nosuchuser"})), core.ErrNotFound, "nosuchuser")
	t.fails("Stat", errOf(b.Files.As("nosuchuser").Stat(t.ctx, "/")), core.ErrNotFound, "nosuchuser")
	t.equal("root by name", b.output(core.Command{Script: "id -u", User: "root"}), "0\n")
}

func checkReadOnlyMount(t *trial) {
	files := map[string]string{"shown/file": "folder", "single": "file", "beside": "hidden"}
	host := t.hostTree(files)
	t.ok(os.Chmod(filepath.Join(host, "shown"), 0o777)) // so that only the mount stands in the way
	t.ok(os.Chmod(filepath.Join(host, "shown", "file"), 0o666))
	b := t.createWith(Mounts, core.Spec{Mounts: []core.Mount{
		{Source: filepath.Join(host, "shown"), Target: "/mnt/a, b"},
		{Source: filepath.Join(host, "single"), Target: "/mnt/single"},
	}})
	t.equal("Mounts", len(b.info().Mounts), 2)
	b.dir = "/mnt/a, b"
	b.expect("cat file ../single", "folderfile")
	t.equal("the source's neighbour shows", b.exists("../beside"), false)

	for _, script := range []string{"echo x >file", "touch new", "rm -f file", "echo x >../single", `mount -o remount,rw,bind "$PWD"; touch new`} {
		b.refuses(core.Shell(script))
	}
	t.fails("Write", b.Files.Write(t.ctx, b.path("file"), nil), core.ErrPermission)
	t.ok(b.Kill(t.ctx))
	t.equal("the host's files", t.hostFiles(host), files)
}

func checkWritableMount(t *trial) {
	host := t.hostTree(map[string]string{"old": "old", "doomed": ""})
	inner := t.hostTree(map[string]string{"file": "inner"})
	b := t.createWith(WritableMounts, core.Spec{Mounts: []core.Mount{
		{Source: inner, Target: "/mnt/data/inner"},
		{Source: host, Target: "/mnt/data", Writable: true},
	}})
	b.dir = "/mnt/data"
	b.expect("printf er >>old && rm doomed && mkdir -m 700 sub && printf made >sub/made && cat inner/file", "inner")
	b.refuses(core.Shell("touch inner/new"))
	b.write("written", "written")
	t.ok(b.Files.Write(t.ctx, "/tmp/far", []byte("moved")))
	t.ok(b.Files.Move(t.ctx, "/tmp/far", b.path("moved")))
	t.ok(b.Kill(t.ctx))

	t.equal("the host's files", t.hostFiles(host), map[string]string{"old": "older", "sub/made": "made", "written": "written", "moved": "moved"})
	for _, name := range []string{"sub", "sub/made", "written", "moved"} {
		info, err := os.Stat(filepath.Join(host, name))
		t.ok(err)
		if !ownedByCaller(info) {
			t.Errorf("%s on the host belongs to someone else", name)
		}
	}
}
