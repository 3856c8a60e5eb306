// Package repo copies a user's checkout as git sees it, and writes the changes to
// that copy as a patch for git. Only the listing of a checkout runs git.
package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/gitignore"
	"github.com/tiffin-sandbox/tiffin/internal/textfile"
)

// maxRecorded bounds an ignore file that goes into a sandbox's record. Without a
// larger one, a patch only has more files than it needs.
const maxRecorded = 32 << 10

// A Checkout is a folder, and the files in it that git does not ignore.
type Checkout struct {
	Dir string
	// Repo lacks its place in the sandbox.
	Repo   state.Repo
	wanted map[string]fs.FileInfo // files and the folders that lead to them; nil if gone
	// listedAt is from before any of the files was looked at.
	listedAt time.Time
	entries  []entry // those of wanted that can be copied, each folder before its files
}

// Open lists a folder of a work tree. In a folder that is in none, it goes by the
// .gitignore files alone.
func Open(ctx context.Context, dir string) (*Checkout, error) {
	c, err := open(ctx, dir)
	if err != nil {
		return nil, err
	}
	c.sortEntries()
	return c, nil
}

func open(ctx context.Context, dir string) (*Checkout, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	c := &Checkout{Dir: dir, wanted: make(map[string]fs.FileInfo), listedAt: time.Now()}
	top := dir
	for !hasGit(top) {
		if top == filepath.Dir(top) {
			return c, c.walk(ctx)
		}
		top = filepath.Dir(top)
	}
	if err := c.list(ctx, ""); err != nil {
		return nil, err
	}
	if entries, _ := os.ReadDir(dir); len(c.wanted) == 0 && top != dir && len(entries) > 0 {
		ignored := fault.Invalid.Errorf("the repository at %s ignores all of %s", top, dir)
		return nil, fault.WithHint(ignored, "copy it with --copy, or run `git init` in it")
	}
	return c, c.describe(ctx, top)
}

// want adds a path from Dir, with slashes, and the folders that lead to it.
func (c *Checkout) want(name string) error {
	for ; name != "." && name != "/" && c.wanted[name] == nil; name = path.Dir(name) {
		info, err := os.Lstat(filepath.Join(c.Dir, name))
		// Git also lists the files that have been deleted.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return err
		}
		c.wanted[name] = info
	}
	return nil
}

// list asks git for the files beneath sub, and those of the repositories within.
func (c *Checkout) list(ctx context.Context, sub string) error {
	out, err := git(ctx, filepath.Join(c.Dir, sub), "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	for name := range strings.FieldsFuncSeq(out, func(r rune) bool { return r == 0 }) {
		name = path.Join(sub, name)
		if name == cmp.Or(sub, ".") || !filepath.IsLocal(name) || c.wanted[name] != nil {
			continue
		}
		if err := c.want(name); err != nil {
			return err
		}
		if info := c.wanted[name]; info != nil && info.IsDir() && hasGit(filepath.Join(c.Dir, name)) {
			if err := c.list(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Checkout) walk(ctx context.Context) error {
	rules := make(gitignore.Rules)
	return filepath.WalkDir(c.Dir, func(full string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(c.Dir, full)
		name = filepath.ToSlash(name)
		if name != "." && (entry.Name() == ".git" || rules.Excludes(name, entry.IsDir())) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if err := c.want(name); err != nil {
			return err
		}
		if entry.IsDir() {
			rules.Add(name, readIgnoreFile(filepath.Join(full, gitignore.FileName), math.MaxInt32))
		}
		return ctx.Err()
	})
}

// describe notes what a patch needs to know of the work tree whose top is given.
func (c *Checkout) describe(ctx context.Context, top string) error {
	out, err := git(ctx, c.Dir, "rev-parse", "--show-object-format", "--git-path", "info/exclude")
	if err != nil {
		return err
	}
	format, exclude, _ := strings.Cut(strings.TrimSpace(out), "\n")
	if !filepath.IsAbs(exclude) {
		exclude = filepath.Join(c.Dir, exclude)
	}
	prefix, err := filepath.Rel(top, c.Dir)
	c.Repo = state.Repo{
		SHA256: format == "sha256", Ignores: map[string]string{".": readIgnoreFile(exclude, maxRecorded)},
	}
	prefix = filepath.ToSlash(prefix)
	if prefix != "." {
		c.Repo.Prefix = prefix
	}
	for dir := prefix; dir != "." && err == nil; {
		dir = path.Dir(dir)
		c.Repo.Ignores[dir] += "\n" + readIgnoreFile(filepath.Join(top, dir, gitignore.FileName), maxRecorded)
	}
	return err
}

func hasGit(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// readIgnoreFile returns nothing for a link, as git does.
func readIgnoreFile(name string, limit int64) string {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return ""
	}
	text, _ := os.ReadFile(name)
	return textfile.Decode(text)
}

// git runs a command that only reads. The repository may be a stranger's, so every
// setting by which such a command could start a program is overridden: the file
// system monitor, hooks, and the fetch of a partial clone's missing objects.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	safety := []string{"--no-pager", "-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull}
	cmd := exec.CommandContext(ctx, "git", append(safety, args...)...)
	cmd.Dir = dir
	// Inside a hook, these would point git at the hook's own repository.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
	})
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0")
	out, err := cmd.Output()
	exit, failed := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case failed:
		return "", fault.Invalid.Errorf("git cannot list %s: %s", dir, bytes.TrimSpace(exit.Stderr))
	case err != nil:
		noGit := fault.Unsupported.Errorf("%s is a git checkout, and %w", dir, err)
		return "", fault.WithHint(noGit, "install git, or copy the folder with --copy")
	}
	return string(out), nil
}
