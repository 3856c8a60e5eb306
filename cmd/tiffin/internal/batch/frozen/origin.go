package frozen

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// An origin is what a scratch repository needs to stand in for the user's. It borrows that
// one's objects, which never change, and has its own HEAD, tags and index, which could.
type origin struct {
	// prefix leads from the top of the work tree to the folder that was named.
	prefix string
	// commit is the one to have as HEAD. It is empty on a branch that has none yet.
	commit string
	// branch and tags are the user's only for a work tree, and for a history.
	branch, tags string

	format, objects  string
	shallow, exclude []byte
	// settings are those without which a work tree would seem changed, as lines of a name and a value.
	settings string
}

// describe reads the origin of a folder. With no revision it is that of the work tree.
func describe(ctx context.Context, dir, revision string, hasHistory bool) (*origin, error) {
	theirs := git{dir: dir}
	out, err := theirs.run(ctx, "rev-parse", "--show-object-format", "--path-format=absolute",
		"--git-path", "objects", "--git-path", "shallow", "--git-path", "info/exclude", "--show-prefix")
	if err != nil {
		return nil, err
	}
	facts := append(strings.Split(out, "\n"), "") // A bare repository has no prefix.
	if len(facts) < 5 {
		return nil, errors.New("this git is too old: install 2.31 or later")
	}
	o := &origin{format: facts[0], objects: facts[1], prefix: facts[4]}
	o.shallow, _ = os.ReadFile(facts[2]) // Most repositories have neither file.
	o.exclude, _ = os.ReadFile(facts[3])
	if hasHistory && o.prefix != "" {
		return nil, errors.New("--history would show all of its checkout: name the top of that, or leave the flag out")
	}

	var commitErr, branchErr, settingsErr, tagsErr error
	name := revision
	if revision == "" {
		name = "HEAD"
		o.branch, branchErr = theirs.ask(ctx, "symbolic-ref", "--quiet", "HEAD")
		o.settings, settingsErr = theirs.ask(ctx, "config", "--get-regexp", `^core\.(autocrlf|filemode)$`)
	}
	o.commit, commitErr = theirs.ask(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", name+"^{commit}")
	if hasHistory && o.commit != "" {
		o.tags, tagsErr = theirs.run(ctx, "for-each-ref", "--merged", o.commit,
			"--format=create %(refname) %(objectname)", "refs/tags")
	}
	if err := errors.Join(commitErr, branchErr, settingsErr, tagsErr); err != nil {
		return nil, err
	}
	if revision != "" && o.commit == "" {
		return nil, fmt.Errorf("it has no commit %.100q: fetch that first", revision)
	}
	return o, nil
}

// standIn makes top a scratch repository with an empty index.
func (o *origin) standIn(ctx context.Context, top string) (git, error) {
	ours, gitDir := git{dir: top, isScratch: true}, filepath.Join(top, ".git")
	branch := "--initial-branch=main"
	if name, ok := strings.CutPrefix(o.branch, "refs/heads/"); ok {
		branch = "--initial-branch=" + name
	}
	if _, err := ours.run(ctx, "init", "--quiet", "--template=", "--object-format="+o.format, branch); err != nil {
		return ours, err
	}
	err := errors.Join(
		os.MkdirAll(filepath.Join(gitDir, "info"), 0o700),
		os.WriteFile(filepath.Join(gitDir, "info", "exclude"), o.exclude, 0o600),
		os.WriteFile(filepath.Join(gitDir, "objects", "info", "alternates"), []byte(o.objects+"\n"), 0o600),
	)
	if len(o.shallow) > 0 {
		err = errors.Join(err, os.WriteFile(filepath.Join(gitDir, "shallow"), o.shallow, 0o600))
	}
	for line := range strings.Lines(o.settings) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		_, setErr := ours.run(ctx, "config", "--", name, value)
		err = errors.Join(err, setErr)
	}
	if err != nil || o.commit == "" {
		return ours, err
	}
	refs := strings.TrimSpace("update HEAD "+o.commit+"\n"+o.tags) + "\n"
	_, err = ours.feed(ctx, refs, "update-ref", "--stdin")
	return ours, err
}

// checkOut fills top with the commit's files. They get its time, so that what a cached set-up
// has built from them is newer in every run.
func (o *origin) checkOut(ctx context.Context, top string) error {
	ours, err := o.standIn(ctx, top)
	if err != nil {
		return err
	}
	if _, err := ours.run(ctx, "read-tree", "--reset", "-u", o.commit); err != nil {
		return err
	}
	out, err := ours.run(ctx, "show", "--no-patch", "--format=%ct", o.commit)
	if err != nil {
		return err
	}
	seconds, _ := strconv.ParseInt(out, 10, 64) // A commit with no valid time counts as of 1970.
	committed := time.Unix(seconds, 0)
	return filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return os.Chtimes(name, committed, committed)
	})
}
