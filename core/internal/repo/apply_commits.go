package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
)

// applyCommits makes the sandbox's new commits again on the user's branch. It returns the
// last one that is done with. Those after it wait for a later Apply.
func (a *applier) applyCommits(ctx context.Context) (done string, err error) {
	done = a.info.RepoCommit
	if done == "" { // An earlier Tiffin made this copy, with no repository.
		return done, nil
	}
	source := sandboxGit{commands: a.sandbox.Commands(), dir: a.info.RepoDir}
	ids, err := source.commitsSince(ctx, done)
	if errors.Is(err, errNoGit) || err == nil && len(ids) == 0 {
		return done, nil
	}
	if err == nil && findTop(a.Dir) == "" {
		err = refusal{reason: "the folder is not a git checkout"}
	}
	if err == nil {
		done, err = a.replay(ctx, source, ids)
	}
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case !isRefusal:
		return done, err
	case refused.isConflict:
		a.leaveOut("", "commits wait for the next apply, since "+refused.reason)
	default:
		a.leaveOut("", "commits came home only as edits, since "+refused.reason)
		if len(ids) > 0 {
			done = ids[len(ids)-1]
		}
	}
	return done, nil
}

// replay makes as many commits as it can, and returns the id of the last one in the sandbox.
func (a *applier) replay(ctx context.Context, source sandboxGit, ids []string) (done string, err error) {
	done = a.info.RepoCommit
	target, err := openBranch(ctx, a.Dir, a.scratch)
	if err != nil {
		return done, err
	}
	var made []AppliedCommit
	var stopped error
	if len(ids) > maxCommits {
		ids, stopped = ids[:maxCommits], conflict(fmt.Sprint("one apply takes at most ", maxCommits))
	}
	for _, id := range ids {
		commit, err := a.replayOne(ctx, source, target, id, done)
		if err != nil {
			stopped = err
			break
		}
		if commit.Subject != "" || commit.ID != "" {
			made = append(made, commit)
		}
		done = id
	}
	if err := target.publish(ctx); err != nil {
		return a.info.RepoCommit, err
	}
	a.result.Commits = made
	return done, stopped
}

// replayOne makes one commit. It returns the zero value if the branch has its changes already.
func (a *applier) replayOne(
	ctx context.Context, source sandboxGit, target *branch, id, previous string,
) (AppliedCommit, error) {
	commit, err := source.readCommit(ctx, id, previous)
	if err != nil {
		return AppliedCommit{}, err
	}
	changes, err := a.committable(ctx, target, commit)
	if err != nil || len(changes) == 0 {
		return AppliedCommit{}, err
	}
	if a.DryRun {
		return AppliedCommit{Subject: commit.subject()}, nil
	}

	blobs, err := os.MkdirTemp(a.scratch, "blobs-")
	if err != nil {
		return AppliedCommit{}, err
	}
	defer os.RemoveAll(blobs)
	ids := blobIDs(changes)
	if err := source.saveBlobs(ctx, ids, blobs); err != nil {
		return AppliedCommit{}, err
	}
	files, err := target.store(ctx, blobs, ids)
	if err != nil {
		return AppliedCommit{}, err
	}
	for _, change := range changes {
		err := target.stage(ctx, change, files)
		if refused, ok := errors.AsType[refusal](err); ok {
			a.leaveUncommitted(change.name, commit, refused.reason)
		} else if err != nil {
			return AppliedCommit{}, err
		}
	}
	made, err := target.commit(ctx, commit)
	if made == "" {
		return AppliedCommit{}, err
	}
	return AppliedCommit{ID: made, Subject: commit.subject()}, err
}

// committable returns those of a commit's changes that may be committed at home, with
// deletions first. It fails if the whole commit has to wait.
func (a *applier) committable(ctx context.Context, target *branch, commit sandboxCommit) ([]committedChange, error) {
	var names []string
	for _, change := range commit.changes {
		switch {
		case !isSelected(a.Paths, change.name):
			return nil, conflict(fmt.Sprintf("%.80q also changes %.200q", commit.subject(), change.name))
		case a.conflicted[change.name]:
			return nil, conflict(fmt.Sprintf("%.80q changes %.200q, which was left out", commit.subject(), change.name))
		case isInside(change.name):
			names = append(names, target.pathOf(change.name))
		}
	}
	filtered, err := target.git.filtered(ctx, names)
	if err != nil {
		return nil, err
	}

	var deletions, others []committedChange
	for _, change := range commit.changes {
		switch {
		case a.ignored[change.name] || !isInside(change.name) || isGitsOwn(change.name):
			a.leaveUncommitted(change.name, commit, "it stays in the sandbox")
		case a.marked[change.name]:
			a.leaveUncommitted(change.name, commit, "it has conflicts")
		case !isBlob(change.before) || !isBlob(change.after):
			a.leaveUncommitted(change.name, commit, "it is a submodule")
		case filtered[target.pathOf(change.name)]:
			a.leaveUncommitted(change.name, commit, "git stores it through a filter, so commit it yourself")
		case change.after.mode == "":
			deletions = append(deletions, change)
		default:
			others = append(others, change)
		}
	}
	return append(deletions, others...), nil
}

func (a *applier) leaveUncommitted(name string, commit sandboxCommit, reason string) {
	a.leaveOut(name, fmt.Sprintf("it is not in the commit %.80q, since %s", commit.subject(), reason))
}

// isBlob reports whether an entry is a file, a link or none.
func isBlob(e treeEntry) bool {
	return e.mode == "" || e.mode == modeFile || e.mode == modeProgram || e.mode == modeLink
}

// blobIDs returns the ids of all the versions in some changes, each once.
func blobIDs(changes []committedChange) []string {
	ids := make(map[string]bool)
	for _, change := range changes {
		ids[change.before.id], ids[change.after.id] = true, true
	}
	delete(ids, "")
	return slices.Sorted(maps.Keys(ids))
}
