//go:build linux

package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestCopyIn(t *testing.T) {
	c := newCLI(t)
	id := c.create()
	c.write("f", "file")
	c.write("d/g", "tree")
	for _, tt := range []struct{ src, dst, lands, content string }{
		{"f", "", "/workspace/f", "file"},
		{"f", "/tmp", "/tmp/f", "file"},
		{"f", "named", "named", "file"},
		{"d/g", "named", "named", "tree"},
		{"f", "new/", "new/f", "file"},
		{"d", "copy", "copy/g", "tree"},
		{"d/", "copy", "copy/d/g", "tree"},
		{"d/.", "/tmp", "/tmp/g", "tree"},
		{".", "new", "new/d/g", "tree"},
	} {
		c.prints("", "cp", tt.src, id+":"+tt.dst)
		c.prints(tt.content, "exec", id, "cat", tt.lands)
	}
	c.fails(1, "where a folder is needed", "cp", "d", id+":named")
	c.fails(1, "does not exist on the host", "cp", "missing", id+":")
	c.fails(1, "not a regular file", "cp", "/dev/null", id+":")

	c.check(syscall.Mkfifo(filepath.Join(c.dir, "d", "fifo"), 0o600))
	c.fails(1, `left out "d/fifo"`, "cp", "d", id+":partial")
	c.prints("g\n", "exec", id, "ls", "partial")
}

func TestCopyOut(t *testing.T) {
	c := newCLI(t)
	id := c.create()
	c.ok("exec", id, "sh", "-c", "mkdir d; printf file > f; printf tree > d/g")
	for _, tt := range []struct{ src, dst, lands, content string }{
		{"f", ".", "f", "file"},
		{"/workspace/f", "named", "named", "file"},
		{"d/g", "named", "named", "tree"},
		{"f", "new/", "new/f", "file"},
		{"f", "./a:b", "a:b", "file"},
		{"d", "copy", "copy/g", "tree"},
		{"d/", "copy", "copy/d/g", "tree"},
		{"d/.", "new", "new/g", "tree"},
		{"", "new", "new/d/g", "tree"},
	} {
		c.prints("", "cp", id+":"+tt.src, tt.dst)
		c.holds(tt.lands, tt.content)
	}
	c.fails(1, "where a folder is needed", "cp", id+":d", "named")
	c.fails(1, "does not exist in the sandbox", "cp", id+":missing", "named")
	c.fails(1, "--max-size", "cp", "--max-size", "2", id+":f", "named")
	c.holds("named", "tree")

	c.ok("exec", id, "ln", "-s", "/etc/passwd", "d/link")
	c.fails(1, `left out "d/link"`, "cp", id+":d", "partial")
	c.holds("partial/g", "tree")
}

func TestCopyOutSparesLinksAndSpecialFiles(t *testing.T) {
	c := newCLI(t)
	id := c.create()
	c.ok("exec", id, "sh", "-c", "mkdir d; printf new > d/g")
	c.write("elsewhere/g", "old")
	c.check(os.Symlink("elsewhere", filepath.Join(c.dir, "d")))
	c.check(syscall.Mkfifo(filepath.Join(c.dir, "fifo"), 0o600))

	c.fails(1, "a link or a special file", "cp", id+":d", ".")
	c.fails(1, "a link or a special file", "cp", id+":d/g", "fifo")
	c.holds("elsewhere/g", "old")

	c.ok("cp", id+":d/g", "d") // a link to a folder that the user names is that folder
	c.holds("elsewhere/g", "new")
}
