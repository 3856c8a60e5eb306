package core

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/core/internal/repo"
)

// ApplyOptions adjust [Sandbox.Apply].
type ApplyOptions struct {
	// Dir is the folder to apply to. The default is the one that Spec.Repo named.
	Dir string
	// Paths, if there are any, are the only files and folders to apply. Each begins at Dir.
	// A commit that also changes others waits for a later Apply.
	Paths []string
	// Markers writes git's conflict markers where both sides have changed the same lines.
	// Without it, such a file is left as it is.
	Markers bool
	// DryRun changes nothing, and reports what would be applied.
	DryRun bool
}

// Applied is what [Sandbox.Apply] did. Its paths and subjects come from the sandbox.
type Applied struct {
	// Dir is the folder, at which each path begins.
	Dir string `json:"dir"`
	// Files are those that changed there, whether or not a commit has them.
	Files []AppliedFile `json:"files"`
	// Commits are oldest first.
	Commits []AppliedCommit `json:"commits"`
	LeftOut []Omission      `json:"left_out"`
	// Ignored counts the new files that git ignores, or that are in a virtual environment.
	Ignored int `json:"ignored"`
}

// An AppliedFile is a file that an Apply changed.
type AppliedFile struct {
	Path string     `json:"path"`
	Kind ChangeKind `json:"kind"`
	// Merged says that the user had changed it too, and HasMarkers that it now has conflicts.
	Merged     bool `json:"merged,omitempty"`
	HasMarkers bool `json:"has_markers,omitempty"`
}

// An AppliedCommit is a commit that an Apply made. In a dry run it has no ID.
type AppliedCommit struct {
	ID      string `json:"id,omitempty"`
	Subject string `json:"subject"`
}

// An Omission is work that an Apply did not bring home, or not as a commit.
type Omission struct {
	// Path is empty for whole commits.
	Path   string `json:"path,omitempty"`
	Reason string `json:"reason"`
}

// Apply brings the work in the copy of Spec.Repo home to the checkout: edits as edits, and
// the commits that lead to the copy's HEAD as commits on the checkout's branch. It merges
// them with whatever has changed there, and replaces no change of the user's. What it has
// applied becomes the baseline, so the next Apply or Patch has only the later work.
//
// What it cannot apply stays in the sandbox, and is listed in LeftOut. That is no error.
// After an error, the result still says what was changed. The work is the workload's: read
// it before you run it.
func (s *Sandbox) Apply(ctx context.Context, opts ApplyOptions) (Applied, error) {
	done, err := repo.Apply(ctx, s.handle, repo.ApplyOptions(opts))
	applied := Applied{
		Dir: done.Dir,
		Files: convertAll(done.Files, func(f repo.AppliedFile) AppliedFile {
			return AppliedFile{Path: f.Path, Kind: ChangeKind(f.Kind), Merged: f.Merged, HasMarkers: f.HasMarkers}
		}),
		Commits: convertAll(done.Commits, func(c repo.AppliedCommit) AppliedCommit { return AppliedCommit(c) }),
		LeftOut: convertAll(done.LeftOut, func(o repo.Omission) Omission { return Omission(o) }),
		Ignored: done.Ignored,
	}
	return applied, s.failed("apply the work of", err)
}
