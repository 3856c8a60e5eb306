package frozen

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/gitignore"
	"github.com/tiffin-sandbox/tiffin/internal/textfile"
)

// A Checkout is a work tree as it was, or a commit.
type Checkout struct {
	// Hash changes with the files, and with the history if that was asked for.
	Hash string

	store *Store
	// dir is the copy of a work tree. A commit cannot change, so it has an origin instead,
	// and is on the disk only while it is open.
	dir    string
	origin *origin
}

type checkoutKey struct {
	dir, revision string
}

// Checkout freezes a revision of the repository at dir, or with none what git does not
// ignore of that folder. hasHistory must be the same in every call.
func (s *Store) Checkout(ctx context.Context, dir, revision string, hasHistory bool) (*Checkout, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	key := checkoutKey{dir, revision}
	if made := s.checkouts[key]; made != nil {
		return made, nil
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", dir)
	}
	var from *origin
	if revision != "" || hasHistory || isInWorkTree(dir) {
		if from, err = describe(ctx, dir, revision, hasHistory); err != nil {
			return nil, err
		}
	}
	checkout := &Checkout{store: s}
	switch {
	case revision != "":
		checkout.origin, checkout.Hash = from, from.commit+" "+from.prefix
	case from != nil:
		checkout.dir, checkout.Hash, err = s.copyWorkTree(ctx, dir, from)
	default:
		checkout.dir, checkout.Hash, err = s.copyFolder(ctx, dir)
	}
	if err != nil {
		return nil, err
	}
	if hasHistory {
		checkout.Hash += fmt.Sprintf(" %s %q", from.commit, from.tags)
	}
	s.checkouts[key] = checkout
	return checkout, nil
}

// Open returns a folder for core.Spec.Repo, which stays until release is called.
func (c *Checkout) Open(ctx context.Context) (dir string, release func(), err error) {
	if c.origin == nil {
		return c.dir, func() {}, nil
	}
	top, err := c.store.newFolder()
	if err != nil {
		return "", nil, err
	}
	release = func() { c.store.removeFolder(top) }
	if err := c.origin.checkOut(ctx, top); err != nil {
		release()
		return "", nil, fmt.Errorf("check out %s: %w", c.origin.commit, err)
	}
	return filepath.Join(top, c.origin.prefix), release, nil
}

// copyFolder copies a folder that is in no work tree.
func (s *Store) copyFolder(ctx context.Context, dir string) (copied, hash string, err error) {
	c, err := s.newCopier()
	if err != nil {
		return "", "", err
	}
	if err := c.add(ctx, dir, ".", notIgnored(dir)); err != nil {
		return "", "", err
	}
	// If the store is in a work tree, such as one of dotfiles, core must not go by that one's rules.
	if isInWorkTree(c.dir) {
		_, err = (&origin{format: "sha1"}).standIn(ctx, c.dir)
	}
	return c.dir, c.sum(), err
}

// copyWorkTree copies a folder of a work tree, so that core finds the same files, ignore
// rules and history in the copy.
func (s *Store) copyWorkTree(ctx context.Context, dir string, from *origin) (copied, hash string, err error) {
	wanted, err := listed(ctx, dir)
	if err != nil {
		return "", "", err
	}
	c, err := s.newCopier()
	if err != nil {
		return "", "", err
	}
	if err := c.add(ctx, dir, path.Clean(from.prefix), wanted); err != nil {
		return "", "", err
	}
	ours, err := from.standIn(ctx, c.dir)
	if err != nil {
		return "", "", err
	}
	// With every file in the index, core also takes those that are tracked in spite of a rule.
	// It reads only their names there, so any id will do.
	var index strings.Builder
	anyID := strings.Repeat("1", map[string]int{"sha1": 40, "sha256": 64}[from.format])
	for _, name := range c.files {
		fmt.Fprintf(&index, "100644 %s\t%s\x00", anyID, name)
	}
	if _, err := ours.feed(ctx, index.String(), "update-index", "-z", "--index-info"); err != nil {
		return "", "", err
	}
	err = c.addOuterRules(ctx, dir, from.prefix)
	return filepath.Join(c.dir, from.prefix), c.sum(), err
}

// addOuterRules copies the ignore files between the top of a work tree and its folder dir.
func (c *copier) addOuterRules(ctx context.Context, dir, prefix string) error {
	for name := path.Clean(prefix); name != "."; {
		dir, name = filepath.Dir(dir), path.Dir(name)
		rules := filepath.Join(dir, gitignore.FileName)
		if info, err := os.Lstat(rules); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if err := c.add(ctx, rules, path.Join(name, gitignore.FileName), nil); err != nil {
			return err
		}
	}
	return nil
}

// listed returns the filter of the files that git does not ignore in a folder of a work
// tree, and in the repositories within it.
func listed(ctx context.Context, dir string) (filter, error) {
	names := make(map[string]bool)
	list := func(inner string) error {
		theirs := git{dir: filepath.Join(dir, inner)}
		out, err := theirs.run(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		for name := range strings.FieldsFuncSeq(out, func(r rune) bool { return r == 0 }) {
			for name = path.Join(inner, name); name != "." && !names[name]; name = path.Dir(name) {
				names[name] = true
			}
		}
		return err
	}
	if err := list("."); err != nil {
		return nil, err
	}
	if entries, _ := os.ReadDir(dir); len(names) == 0 && len(entries) > 0 && !hasGit(dir) {
		return nil, errors.New("its repository ignores all of it: copy it instead, or run `git init` in it")
	}
	return func(name string, isDir bool) (bool, error) {
		if names[name] && isDir && hasGit(filepath.Join(dir, name)) {
			err := list(name)
			return err == nil, err
		}
		return names[name], nil
	}, nil
}

// notIgnored returns the filter of a folder that is in no work tree, which goes by its ignore
// files alone. It must be asked of each folder before what that holds.
func notIgnored(dir string) filter {
	rules := make(gitignore.Rules)
	addRules := func(name string) {
		file := filepath.Join(dir, name, gitignore.FileName)
		if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() {
			text, _ := os.ReadFile(file) // If this fails, so does its copy.
			rules.Add(name, textfile.Decode(text))
		}
	}
	addRules(".")
	return func(name string, isDir bool) (bool, error) {
		if path.Base(name) == ".git" || rules.Excludes(name, isDir) {
			return false, nil
		}
		if isDir {
			addRules(name)
		}
		return true, nil
	}
}

func isInWorkTree(dir string) bool {
	return hasGit(dir) || dir != filepath.Dir(dir) && isInWorkTree(filepath.Dir(dir))
}

func hasGit(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}
