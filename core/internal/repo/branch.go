package repo

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// unfinishedOperations are the files by which git knows of a merge or the like.
var unfinishedOperations = []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"}

// A branch is the one that the user has checked out, with commits on their way to it.
// Until publish, only objects are added to the repository.
type branch struct {
	// git runs at the top of the work tree. prefix leads from there to the copied folder.
	git     hostGit
	prefix  string
	scratch string

	// head is the user's commit, and tip the last new one. Each is "" if there is none.
	head, tip string
	// atHead, staged and tree hold the files of head, of the user's index and of the next commit.
	atHead, staged, tree map[string]treeEntry
	// folders counts the entries of tree beneath each folder.
	folders map[string]int
	// pending are the paths that have changed since tip, and changed those since head.
	pending, changed []string
}

func openBranch(ctx context.Context, dir, scratch string) (b *branch, err error) {
	top := findTop(dir)
	prefix, err := filepath.Rel(top, dir)
	if err != nil {
		return nil, err
	}
	b = &branch{prefix: filepath.ToSlash(prefix), scratch: scratch, folders: make(map[string]int)}
	if b.git, err = (hostGit{dir: top}).withoutFilters(ctx); err != nil {
		return nil, err
	}
	if err := b.readIndex(ctx); err != nil {
		return nil, err
	}
	if b.head, err = b.git.head(ctx); err != nil {
		return nil, err
	}
	if b.atHead, err = b.git.listTree(ctx, b.head); err != nil {
		return nil, err
	}
	b.tip, b.tree = b.head, maps.Clone(b.atHead)
	for name := range b.tree {
		b.countFolders(name, +1)
	}
	if _, err := b.git.run(ctx, "var", "GIT_COMMITTER_IDENT"); err != nil { // The user has no identity.
		b.git = b.git.withEnv("GIT_COMMITTER_NAME="+standInName, "GIT_COMMITTER_EMAIL="+standInEmail,
			"GIT_AUTHOR_NAME="+standInName, "GIT_AUTHOR_EMAIL="+standInEmail)
	}
	if b.head != "" {
		_, err = b.inOwnIndex(ctx, "", "read-tree", b.head)
	}
	return b, err
}

// readIndex notes what the user has staged. It fails in the middle of a merge.
func (b *branch) readIndex(ctx context.Context) error {
	unfinished := conflict("the checkout is in the middle of a merge or a rebase")
	gitDir, err := b.git.line(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	for _, name := range unfinishedOperations {
		if _, err := os.Lstat(filepath.Join(gitDir, name)); err == nil {
			return unfinished
		}
	}
	out, err := b.git.run(ctx, "ls-files", "-z", "--stage")
	b.staged = make(map[string]treeEntry)
	for _, line := range splitAtZeros(out) {
		facts, name, _ := strings.Cut(line, "\t")
		fields := strings.Fields(facts)
		if len(fields) != 3 || fields[2] != "0" {
			return unfinished
		}
		b.staged[name] = treeEntry{mode: fields[0], id: fields[1]}
	}
	return err
}

// inOwnIndex runs git on an index in the scratch folder.
func (b *branch) inOwnIndex(ctx context.Context, input string, args ...string) (string, error) {
	git := b.git.withEnv("GIT_INDEX_FILE=" + filepath.Join(b.scratch, "index"))
	settings := []string{"-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"}
	out, err := git.feed(ctx, input, append(settings, args...)...)
	return strings.TrimSpace(out), err
}

// pathOf turns a path in the copy into one from the top of the work tree.
func (b *branch) pathOf(name string) string { return path.Join(b.prefix, name) }

func (b *branch) countFolders(name string, delta int) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		b.folders[dir] += delta
	}
}

// A storedBlob is a file from a sandbox, and its id in the user's repository.
type storedBlob struct {
	file, id string
}

// store adds the files of a folder to the repository, and returns them by name.
func (b *branch) store(ctx context.Context, dir string, names []string) (map[string]storedBlob, error) {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(dir, name)
	}
	out, err := b.git.feed(ctx, string(joinLines(paths)), "hash-object", "-w", "--no-filters", "--stdin-paths")
	blobs := make(map[string]storedBlob)
	for i, id := range strings.Fields(out) {
		blobs[names[i]] = storedBlob{file: paths[i], id: id}
	}
	return blobs, err
}

// stage merges a change into the next commit, or fails with a refusal.
func (b *branch) stage(ctx context.Context, change committedChange, blobs map[string]storedBlob) error {
	name := b.pathOf(change.name)
	yours := b.tree[name]
	result, err := b.merge(ctx, name, change, blobs)
	switch {
	case err != nil || result == yours:
		return err
	case b.staged[name] != b.atHead[name] && b.staged[name] != result:
		return conflict("you have staged another version")
	case yours.mode == "" && b.isBlocked(name):
		return conflict("your branch has a file, a folder or a submodule in its way")
	case yours.mode == "":
		b.countFolders(name, +1)
	case result.mode == "":
		b.countFolders(name, -1)
	}
	b.tree[name] = result
	b.pending = append(b.pending, name)
	return nil
}

// isBlocked reports whether a new file would replace other entries of the tree.
func (b *branch) isBlocked(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if b.tree[dir].mode != "" {
			return true
		}
	}
	return b.folders[name] > 0
}

// merge returns what a path of the tree becomes through a change.
func (b *branch) merge(
	ctx context.Context, name string, change committedChange, blobs map[string]storedBlob,
) (result treeEntry, err error) {
	yours := b.tree[name]
	before, after := blobs[change.before.id], blobs[change.after.id]
	if yours.mode == "" || yours.id != before.id {
		// The sandbox has the files as they are on disk, where lines may end otherwise.
		if before.id, err = b.normalize(ctx, name, before); err != nil {
			return result, err
		}
		if after.id, err = b.normalize(ctx, name, after); err != nil {
			return result, err
		}
	}
	result = treeEntry{mode: change.after.mode, id: after.id}
	if change.before.mode == change.after.mode {
		result.mode = yours.mode
	}
	switch {
	case yours.id == before.id, yours.id == after.id:
		return result, nil
	case yours.mode == "":
		return result, conflict("your branch does not track it")
	case before.id == "" || after.id == "" || yours.mode == modeLink || result.mode == modeLink:
		return result, conflict("your branch has another version")
	}
	result.id, err = b.mergeBlobs(ctx, yours.id, before.id, after.id)
	return result, err
}

// normalize returns the id that `git add` would give a file at a path.
func (b *branch) normalize(ctx context.Context, name string, blob storedBlob) (string, error) {
	if blob.id == "" {
		return "", nil
	}
	data, err := os.ReadFile(blob.file)
	if err != nil || !bytes.Contains(data, []byte("\r\n")) {
		return blob.id, err
	}
	return b.git.line(ctx, "-c", "core.safecrlf=false", "hash-object", "-w", "--path="+name, blob.file)
}

// mergeBlobs merges two changes to a blob, and returns the id of the result.
func (b *branch) mergeBlobs(ctx context.Context, yours, base, theirs string) (string, error) {
	cannot := conflict("it builds on lines that your branch does not have")
	var texts [3][]byte
	for i, id := range []string{yours, base, theirs} {
		text, err := b.git.run(ctx, "cat-file", "blob", id)
		if err != nil {
			return "", err
		}
		if strings.Contains(text, "\x00") {
			return "", cannot
		}
		texts[i] = []byte(text)
	}
	merged, hasMarkers, err := mergeText(ctx, b.scratch, texts[0], texts[1], texts[2])
	if err != nil || hasMarkers {
		return "", cmp.Or(err, cannot)
	}
	id, err := b.git.feed(ctx, string(merged), "hash-object", "-w", "--no-filters", "--stdin")
	return strings.TrimSpace(id), err
}

// indexInfo returns the input with which update-index gives some paths their entries in the tree.
func (b *branch) indexInfo(names []string) string {
	var deletions, others strings.Builder
	for _, name := range names {
		if entry := b.tree[name]; entry.mode != "" {
			fmt.Fprintf(&others, "%s %s\t%s\x00", entry.mode, entry.id, name)
		} else {
			// Any id will do, and a tree that has lost a file has come from some commit.
			fmt.Fprintf(&deletions, "0 %s\t%s\x00", b.tip, name)
		}
	}
	return deletions.String() + others.String()
}

var authorForm = regexp.MustCompile(`^([^<>]*[^<>\s]) <([^<>]*)> (\d{1,11} [+-]\d{4})$`)

// commit commits what has been staged, with another commit's message and author. It returns
// the new id, or "" if nothing has been staged.
func (b *branch) commit(ctx context.Context, original sandboxCommit) (string, error) {
	if len(b.pending) == 0 {
		return "", nil
	}
	if _, err := b.inOwnIndex(ctx, b.indexInfo(b.pending), "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	tree, err := b.inOwnIndex(ctx, "", "write-tree", "--missing-ok")
	if err != nil {
		return "", err
	}
	git := b.git
	if author := authorForm.FindStringSubmatch(original.author); author != nil {
		git = git.withEnv("GIT_AUTHOR_DATE=@" + author[3])
		if author[2] != standInEmail {
			git = git.withEnv("GIT_AUTHOR_NAME="+author[1], "GIT_AUTHOR_EMAIL="+author[2])
		}
	}
	args := []string{"commit-tree", "--no-gpg-sign", tree}
	if b.tip != "" {
		args = append(args, "-p", b.tip)
	}
	id, err := git.feed(ctx, original.message, args...)
	if err != nil {
		return "", err
	}
	b.tip = strings.TrimSpace(id)
	b.changed, b.pending = append(b.changed, b.pending...), nil
	return b.tip, nil
}

// publish moves the user's branch to the new commits, unless it has moved meanwhile. The
// index comes first, so that a failure leaves the changes staged and not undone.
func (b *branch) publish(ctx context.Context) error {
	if b.tip == b.head {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	tree, err := b.git.listTree(ctx, b.tip)
	if err != nil {
		return err
	}
	b.tree = tree // A commit that failed may have left changes there.
	if _, err := b.git.feed(ctx, b.indexInfo(b.changed), "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	_, err = b.git.run(ctx, "update-ref", "-m", "tiffin apply", "HEAD", b.tip, b.head)
	return err
}
