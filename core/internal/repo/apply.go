package repo

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// ApplyOptions have a namesake in package core, which documents them. So do the types below.
type ApplyOptions struct {
	Dir     string
	Paths   []string
	Markers bool
	DryRun  bool
}

// Applied is what an Apply did.
type Applied struct {
	Dir     string
	Files   []AppliedFile
	Commits []AppliedCommit
	LeftOut []Omission
	Ignored int
}

// An AppliedFile is a file of the checkout that an Apply changed.
type AppliedFile struct {
	Path       string
	Kind       string
	Merged     bool
	HasMarkers bool
}

// An AppliedCommit is a commit that an Apply made.
type AppliedCommit struct {
	ID      string
	Subject string
}

// An Omission is work that an Apply did not bring home, or not as a commit.
type Omission struct {
	Path   string
	Reason string
}

// An applier brings a sandbox's work home. Each of its steps can be done again with no
// harm, so an Apply that is cut short is finished by the next.
type applier struct {
	ApplyOptions
	sandbox control.Sandbox
	info    control.Info
	// scratch is a temporary folder.
	scratch string
	result  Applied

	// ignored holds the new files that are left out for good, conflicted those that wait
	// for the user, and marked those that were given conflict markers.
	ignored, conflicted, marked map[string]bool
}

// Apply brings the changes to a sandbox's copy of a checkout home, and moves its baseline.
func Apply(ctx context.Context, sb control.Sandbox, opts ApplyOptions) (Applied, error) {
	a := &applier{
		ApplyOptions: opts, sandbox: sb,
		ignored: make(map[string]bool), conflicted: make(map[string]bool), marked: make(map[string]bool),
	}
	if err := a.locate(ctx); err != nil {
		return Applied{}, err
	}
	scratch, err := os.MkdirTemp("", "tiffin-apply-")
	if err != nil {
		return Applied{}, err
	}
	defer os.RemoveAll(scratch)
	a.scratch = scratch
	baseline, err := os.Create(filepath.Join(scratch, "applied"))
	if err != nil {
		return Applied{}, err
	}
	defer baseline.Close()

	applied := &appliedWriter{archive: tar.NewWriter(baseline)}
	if err := a.applyEdits(ctx, applied); err != nil {
		return a.result, err
	}
	commit, commitsErr := a.applyCommits(ctx)
	if a.DryRun || applied.count == 0 && commit == a.info.RepoCommit {
		return a.result, commitsErr
	}
	// The checkout has changed, so an interrupt must not keep the baseline from following.
	return a.result, errors.Join(commitsErr, sb.MarkApplied(context.WithoutCancel(ctx), baseline, commit))
}

// locate finds the checkout, and checks the paths in it.
func (a *applier) locate(ctx context.Context) (err error) {
	if a.info, err = a.sandbox.Info(ctx); err != nil {
		return err
	}
	if a.info.RepoDir == "" {
		return ErrNoCheckout
	}
	dir := cmp.Or(a.Dir, a.info.RepoSource)
	if dir == "" {
		unknown := errors.New("the sandbox does not say where on this machine its checkout is")
		return fault.InvalidField("ApplyOptions.Dir", fault.WithHint(unknown, "name that folder"))
	}
	if a.Dir, err = realPath(dir); err != nil {
		gone := fault.WithHint(fmt.Errorf("there is no checkout at %s", dir), "name the folder where it is now")
		return fault.InvalidField("ApplyOptions.Dir", gone)
	}
	a.result.Dir = a.Dir

	a.Paths = slices.Clone(a.Paths)
	for i, name := range a.Paths {
		a.Paths[i] = path.Clean(filepath.ToSlash(name))
		if !filepath.IsLocal(name) {
			return fault.InvalidField("ApplyOptions.Paths", fmt.Errorf("%q is not a path inside %s", name, a.Dir))
		}
	}
	return nil
}

// ErrNoCheckout is the error of a sandbox that has none.
var ErrNoCheckout = &fault.Error{
	Class:  fault.Unsupported,
	Field:  "Spec.Repo",
	Reason: "none was given, so there is no checkout to compare with",
}

func (a *applier) leaveOut(name, reason string) {
	a.result.LeftOut = append(a.result.LeftOut, Omission{Path: name, Reason: reason})
}

// applyEdits changes the checkout's files, and adds those that are now home to an archive.
func (a *applier) applyEdits(ctx context.Context, applied *appliedWriter) error {
	root, err := os.OpenRoot(a.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	tree := workTree{root: root, scratch: a.scratch, markers: a.Markers, dryRun: a.DryRun}

	changed := map[string]bool{}
	opts := control.EditOptions{Paths: a.Paths, DeletionsFirst: true, OnIgnored: func(name string) {
		a.ignored[name] = true
		a.result.Ignored++
	}}
	err = a.sandbox.Edits(ctx, opts, func(edit control.Edit) error {
		addWithFolders(changed, edit.Name)
		file, err := tree.apply(ctx, edit)
		if refused, ok := errors.AsType[refusal](err); ok {
			a.conflicted[edit.Name] = refused.isConflict
			a.ignored[edit.Name] = !refused.isConflict
			a.leaveOut(edit.Name, refused.reason)
			return nil
		}
		if err != nil {
			return fmt.Errorf("%.200q: %w", edit.Name, err)
		}
		if file.Kind != "" {
			a.marked[edit.Name] = file.HasMarkers
			a.result.Files = append(a.result.Files, file)
		}
		return applied.add(edit.Name, edit.After)
	})
	slices.SortFunc(a.result.Files, func(x, y AppliedFile) int { return strings.Compare(x.Path, y.Path) })
	if err != nil {
		return err
	}
	for _, name := range a.Paths {
		if name != "." && !changed[name] {
			a.leaveOut(name, "the sandbox has no edits there")
		}
	}
	return applied.archive.Close()
}
