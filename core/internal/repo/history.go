package repo

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A history is the part of a repository's past that a copy gets: HEAD, the commits before
// it, and the tags on those.
type history struct {
	head string
	// shallow are the commits whose parents are left out.
	shallow []string
	// tags are lines of an id and a ref, in the order of the refs.
	tags []string
	// absent are the files that a sparse checkout leaves off the disk.
	absent []string
	// settings are the lines of [core] without which the work tree would seem changed.
	settings []string
}

// findHistory describes the last commits of a checkout, or with a negative count all.
// It returns nil for a branch with no commit.
func findHistory(ctx context.Context, git hostGit, count int) (*history, error) {
	head, err := git.head(ctx)
	if err != nil || head == "" {
		return nil, err
	}
	h := &history{head: head}
	commits, err := h.findCommits(ctx, git, count)
	if err != nil {
		return nil, err
	}
	if err := h.findTags(ctx, git, commits); err != nil {
		return nil, err
	}
	return h, h.describeWorkTree(ctx, git)
}

// findCommits returns the ids of the commits to copy, and notes where they end.
func (h *history) findCommits(ctx context.Context, git hostGit, count int) (map[string]bool, error) {
	out, err := git.run(ctx, "rev-list", "--parents", fmt.Sprint("--max-count=", count), h.head)
	if err != nil {
		return nil, err
	}
	commits := make(map[string]bool)
	for line := range strings.Lines(out) {
		commits[strings.Fields(line)[0]] = true
	}
	shallowFile, err := git.path(ctx, "shallow")
	if err != nil {
		return nil, err
	}
	alreadyShallow, _ := os.ReadFile(shallowFile) // A whole clone has none.
	for line := range strings.Lines(out) {
		ids := strings.Fields(line)
		lacksParent := slices.ContainsFunc(ids[1:], func(parent string) bool { return !commits[parent] })
		if lacksParent || len(ids) == 1 && bytes.Contains(alreadyShallow, []byte(ids[0])) {
			h.shallow = append(h.shallow, ids[0])
		}
	}
	return commits, nil
}

func (h *history) findTags(ctx context.Context, git hostGit, commits map[string]bool) error {
	// The last field is the commit of an annotated tag, and is empty for any other.
	out, err := git.run(ctx, "for-each-ref", "--format=%(objectname) %(refname) %(*objectname)", "refs/tags")
	for line := range strings.Lines(out) {
		fields := strings.Fields(line)
		if commits[fields[0]] || commits[fields[len(fields)-1]] {
			h.tags = append(h.tags, fields[0]+" "+fields[1])
		}
	}
	return err
}

func (h *history) describeWorkTree(ctx context.Context, git hostGit) error {
	settings, err := git.settings(ctx)
	if err != nil {
		return err
	}
	if conversion := strings.ToLower(settings["core.autocrlf"]); conversion == "true" || conversion == "input" {
		h.settings = append(h.settings, "autocrlf = "+conversion)
	}
	if strings.EqualFold(settings["core.filemode"], "false") {
		h.settings = append(h.settings, "filemode = false")
	}
	out, err := git.run(ctx, "ls-files", "-z", "-t")
	for _, line := range splitAtZeros(out) {
		name, isSkipped := strings.CutPrefix(line, "S ")
		if !isSkipped {
			continue
		}
		if _, err := os.Lstat(filepath.Join(git.dir, name)); err != nil {
			h.absent = append(h.absent, name)
		}
	}
	return err
}

// pack has git write the history's objects as packs in dir/pack, and nothing in the
// user's repository.
func (h *history) pack(ctx context.Context, git hostGit, dir string) error {
	objects, err := git.path(ctx, "objects")
	if err != nil {
		return err
	}
	err = errors.Join(
		os.Mkdir(filepath.Join(dir, "pack"), 0o700),
		os.Mkdir(filepath.Join(dir, "info"), 0o700),
		os.WriteFile(filepath.Join(dir, "info", "alternates"), []byte(objects+"\n"), 0o600),
	)
	if err != nil {
		return err
	}
	var revisions strings.Builder
	for _, id := range h.shallow {
		fmt.Fprintln(&revisions, "--shallow", id)
	}
	fmt.Fprintln(&revisions, h.head)
	for _, tag := range h.tags {
		fmt.Fprintln(&revisions, strings.Fields(tag)[0])
	}
	// A partial clone lacks the old versions of files, and so will the copy.
	_, err = git.withEnv("GIT_OBJECT_DIRECTORY="+dir).feed(ctx, revisions.String(), "pack-objects",
		"--quiet", "--revs", "--delta-base-offset", "--missing=allow-any", filepath.Join(dir, "pack", "pack"))
	return err
}

// indexEntries returns the files of HEAD. What the user has not committed then shows as
// a change in the sandbox too.
func (h *history) indexEntries(ctx context.Context, git hostGit) ([]indexEntry, error) {
	tree, err := git.listTree(ctx, h.head)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(tree))
	// The sandbox has no such filters, so its git would take those files for changed.
	filtered, err := git.filtered(ctx, names)
	if err != nil {
		return nil, err
	}
	entries := make([]indexEntry, len(names))
	for i, name := range names {
		id, err := hex.DecodeString(tree[name].id)
		if err != nil {
			return nil, err
		}
		_, isAbsent := slices.BinarySearch(h.absent, name)
		entries[i] = indexEntry{
			name: name, mode: tree[name].mode, id: id, assumeUnchanged: filtered[name], skipWorkTree: isAbsent,
		}
	}
	return entries, nil
}
