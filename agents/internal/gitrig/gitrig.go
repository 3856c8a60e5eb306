// Package gitrig makes git repositories for tests.
package gitrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Files are contents by path. [Gone] deletes a file.
type Files map[string]string

// Gone is the content of a file that is to be deleted.
const Gone = "\x00gone"

// A Repo is a checkout that goes with its test.
type Repo struct {
	tb  testing.TB
	Dir string
}

// New returns a repository whose branch main holds files, and which is on the
// branch change.
func New(tb testing.TB, files Files) Repo {
	tb.Helper()
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		tb.Skip(err)
	}
	r := Repo{tb, tb.TempDir()}
	r.Git("init", "--quiet", "--initial-branch=main", "--template=")
	r.Commit(files).Git("switch", "--quiet", "-c", "change")
	return r
}

// Git runs git with nobody's settings, and returns what it prints.
func (r Repo) Git(args ...string) string {
	r.tb.Helper()
	identity := []string{"-c", "user.name=test", "-c", "user.email=test@example.com"}
	cmd := exec.Command("git", append(identity, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = r.Dir, []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}, r.tb.Output()
	out, err := cmd.Output()
	if err != nil {
		r.tb.Fatalf("git %s: %v", strings.Join(args, " "), err)
	}
	return string(out)
}

// Write changes the files on the disk.
func (r Repo) Write(files Files) Repo {
	r.tb.Helper()
	for name, content := range files {
		name = filepath.Join(r.Dir, name)
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		if content == Gone {
			err = os.RemoveAll(name)
		} else if err == nil {
			err = os.WriteFile(name, []byte(content), 0o644)
		}
		if err != nil {
			r.tb.Fatal(err)
		}
	}
	return r
}

// Commit writes files, and commits all that git does not ignore.
func (r Repo) Commit(files Files) Repo {
	r.tb.Helper()
	r.Write(files).Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "-m", "test")
	return r
}

// Apply applies a patch to the files on the disk.
func (r Repo) Apply(patch string) Repo {
	r.tb.Helper()
	Repo{r.tb, filepath.Join(r.Dir, ".git")}.Write(Files{"fix.patch": patch})
	r.Git("apply", ".git/fix.patch")
	return r
}
