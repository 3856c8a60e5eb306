// Package repo copies a user's checkout into a sandbox as a git repository, and brings the
// work that is done there home again, as a patch or straight into the checkout.
package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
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

	branch string
	// history is nil if the copy is to have one commit of its own.
	history *history
}

// Open lists a folder of a work tree. In a folder that is in none, it goes by the
// .gitignore files alone. commits is control.Spec.History.
func Open(ctx context.Context, dir string, commits int) (*Checkout, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	c := &Checkout{Dir: dir, wanted: make(map[string]fs.FileInfo), listedAt: time.Now(), branch: defaultBranch}
	top := findTop(dir)
	switch {
	case commits != 0 && top == "":
		return nil, errHistory("%s is not a git checkout", dir, "leave the history out")
	case commits != 0 && top != dir:
		return nil, errHistory("it would show all of %s", top, "copy that whole checkout, or leave the history out")
	case top == "":
		err = c.walk(ctx)
	default:
		err = c.openWorkTree(ctx, top, commits)
	}
	if err != nil {
		return nil, err
	}
	c.sortEntries()
	return c, nil
}

func errHistory(format, dir, hint string) error {
	return &fault.Error{Class: fault.Invalid, Field: "Spec.History", Reason: fmt.Sprintf(format, dir), Hint: hint}
}

// openWorkTree lists and describes a folder of the work tree whose top is given.
func (c *Checkout) openWorkTree(ctx context.Context, top string, commits int) error {
	if err := c.list(ctx, ""); err != nil {
		return err
	}
	if entries, _ := os.ReadDir(c.Dir); len(c.wanted) == 0 && top != c.Dir && len(entries) > 0 {
		ignored := fault.Invalid.Errorf("the repository at %s ignores all of %s", top, c.Dir)
		return fault.WithHint(ignored, "copy it with --copy, or run `git init` in it")
	}
	git := hostGit{dir: c.Dir}
	err := c.describe(ctx, git, top)
	if err == nil && commits != 0 {
		c.history, err = findHistory(ctx, git, commits)
	}
	return err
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
	git := hostGit{dir: filepath.Join(c.Dir, sub)}
	out, err := git.run(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	for _, name := range splitAtZeros(out) {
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

// describe notes what a patch and the copy's repository need to know of the work tree.
func (c *Checkout) describe(ctx context.Context, git hostGit, top string) error {
	out, err := git.line(ctx, "rev-parse", "--show-object-format", "--git-path", "info/exclude")
	if err != nil {
		return err
	}
	format, exclude, _ := strings.Cut(out, "\n")
	if !filepath.IsAbs(exclude) {
		exclude = filepath.Join(c.Dir, exclude)
	}
	// This fails where HEAD is on no branch.
	ref, _ := git.line(ctx, "symbolic-ref", "--quiet", "HEAD")
	if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		c.branch = branch
	}
	ignores := globalIgnores(ctx, git) + "\n" + readIgnoreFile(exclude, maxRecorded)
	c.Repo = state.Repo{SHA256: format == "sha256", Ignores: map[string]string{".": ignores}}

	prefix, err := filepath.Rel(top, c.Dir)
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

// globalIgnores returns the rules that the user has for every repository.
func globalIgnores(ctx context.Context, git hostGit) string {
	name, err := git.line(ctx, "config", "--global", "--includes", "--type=path", "core.excludesFile")
	if err != nil { // It is not set.
		home, _ := os.UserHomeDir()
		name = filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git", "ignore")
	}
	name, _ = filepath.EvalSymlinks(name) // Such files are often links into a repository of dotfiles.
	return readIgnoreFile(name, maxRecorded)
}

// readIgnoreFile returns nothing for a link, as git does.
func readIgnoreFile(name string, limit int64) string {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return ""
	}
	text, _ := os.ReadFile(name)
	return textfile.Decode(text)
}
