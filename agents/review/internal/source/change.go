package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A Request names a change. Its fields are those of review.Options.
type Request struct {
	Dir, Base, Head string
	Uncommitted     bool
	Patch           []byte
}

// A Side is the repository before or after a change.
type Side struct {
	*Tree
	// Name is for people. Commit is where the side is, or what it was made from.
	Name, Commit string
}

// A Change is two versions of a repository. The caller must close it.
type Change struct {
	Base, Head Side
	// Dir is the folder that was asked for, from the top of the repository.
	Dir string

	origin       git
	objectFormat string
	store        *store
	// baseTip is the commit that the base's name stands for, which may be later than the Base.
	baseTip string
	// tipEntries lists the files of baseTip. It is nil until one of them is read.
	tipEntries map[string]entry
}

// Open copies out the change that req names. ctx covers all its use.
func Open(ctx context.Context, req Request) (*Change, error) {
	top, dir, err := findTop(req.Dir)
	if err != nil {
		return nil, err
	}
	c := &Change{Dir: dir, origin: theirs(top)}
	c.objectFormat, err = c.origin.word(ctx, "rev-parse", "--show-object-format")
	if err != nil {
		return nil, err
	}
	if err := c.resolve(ctx, c.origin, req); err != nil {
		return nil, err
	}
	if c.store, err = newStore(ctx, c.objectFormat); err != nil {
		return nil, err
	}
	if err := c.load(ctx, top, req); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Err returns the first failure to read a file of any of the change's trees.
func (c *Change) Err() error { return c.store.err }

// ReadAtBaseTip is [Tree.Read] for the base branch as it is now, and not where the head left it.
func (c *Change) ReadAtBaseTip(ctx context.Context, name string) (string, error) {
	if c.baseTip == c.Base.Commit {
		return c.Base.Read(name), nil
	}
	if c.tipEntries == nil {
		entries, err := c.origin.list(ctx, c.baseTip)
		if err != nil {
			return "", err
		}
		c.tipEntries = entries
	}
	blobs, err := c.origin.objects(ctx)
	if err != nil {
		return "", err
	}
	defer blobs.close()
	tip := &Tree{store: &store{blobs: blobs}, entries: c.tipEntries}
	text := tip.Read(name)
	return text, tip.store.err
}

// Close removes the copy.
func (c *Change) Close() error {
	c.store.blobs.close()
	return os.RemoveAll(c.store.dir)
}

// findTop returns the work tree that holds dir, and dir's place in it. It does not
// ask git, which would take the repository's word.
func findTop(dir string) (top, within string, err error) {
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", "", err
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return "", "", fmt.Errorf("%s is not a folder: name the repository, and give a patch with --patch", dir)
	}
	for top = dir; !isWorkTree(top); top = filepath.Dir(top) {
		if top == filepath.Dir(top) {
			return "", "", fmt.Errorf("%s is not in a git checkout", dir)
		}
	}
	within, err = filepath.Rel(top, dir)
	return top, filepath.ToSlash(within), err
}

// resolve finds the two commits.
func (c *Change) resolve(ctx context.Context, g git, req Request) (err error) {
	const fetchAll = "fetch the whole history (`git fetch --unshallow`, or `fetch-depth: 0` in GitHub Actions)"
	c.Head.Name = cmp.Or(req.Head, "HEAD")
	if c.Head.Commit, err = g.commit(ctx, c.Head.Name); errors.Is(err, errNo) {
		return fmt.Errorf("the head %q is no commit of this repository", c.Head.Name)
	} else if err != nil {
		return err
	}

	bases := []string{req.Base, "origin/" + req.Base}
	switch {
	case req.Base != "":
	case req.Uncommitted || req.Patch != nil:
		c.Base, c.baseTip = c.Head, c.Head.Commit
		return nil
	default:
		bases = []string{"main", "master", "origin/HEAD", "origin/main", "origin/master"}
	}
	for _, c.Base.Name = range bases {
		if c.Base.Commit, err = g.commit(ctx, c.Base.Name); !errors.Is(err, errNo) {
			break
		}
	}
	if errors.Is(err, errNo) {
		return fmt.Errorf("the base %q is no commit of this repository: name another with --base, or %s",
			bases[0], fetchAll)
	} else if err != nil {
		return err
	}

	c.baseTip = c.Base.Commit
	// What the base branch has gained since is no part of the change.
	if c.Base.Commit, err = g.word(ctx, "merge-base", c.Base.Commit, c.Head.Commit); errors.Is(err, errNo) {
		return fmt.Errorf("%s and %s have no commit in common here: %s", c.Base.Name, c.Head.Name, fetchAll)
	}
	return err
}

func (c *Change) load(ctx context.Context, top string, req Request) (err error) {
	c.Base.Tree, err = c.store.build(ctx, func(in importer) error { return in.commit(ctx, top, c.Base.Commit, "") })
	if err != nil {
		return err
	}
	c.Head.Tree, err = c.store.build(ctx, func(in importer) error {
		if req.Uncommitted {
			c.Head.Name = "the working tree"
			return in.workTree(ctx, top, "")
		}
		return in.commit(ctx, top, c.Head.Commit, "")
	})
	if err != nil || req.Patch == nil {
		return err
	}
	patched, err := c.Head.Apply(ctx, req.Patch)
	if err != nil {
		return fmt.Errorf("the patch does not apply to %s: %w", c.Head.Name, err)
	}
	c.Head.Tree, c.Head.Name = patched, "the patch"
	return nil
}
