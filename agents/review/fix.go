package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/syntax"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/testsrc"
	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// maxPatch bounds the files that a fix changes, together.
	maxPatch = 16 << 20

	fixer = "You mend a code change. " + setting +
		" Edit the files so that the faults that you are given go away, with the " +
		"smallest patch that keeps what the change is for. Do not undo the change, and do not delete, skip or weaken " +
		"tests. Remove any scratch files. " +
		"When you are done, say so in a sentence: your edits are then checked in a clean sandbox."
)

// litter is what tools leave behind, in repositories that do not ignore it.
var litter = []string{
	".git", "node_modules", "__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".coverage",
}

// fix has the model edit the head until its patch passes or the budget ends.
func (r *reviewer) fix(ctx context.Context) error {
	fix := &Fix{Remaining: blockers(r.report)}
	r.report.Fix = fix
	return inFork(ctx, r.head, func(sb *core.Sandbox) error {
		talk, err := r.converse(ctx, sb, fixer)
		if err != nil {
			return err
		}
		spent, err := talk.begin(ctx, "\n\nThe faults:\n"+listed(fix.Remaining))
		for err == nil {
			var prompt string
			prompt, err = r.attempt(ctx, sb, fix)
			if err != nil {
				return err
			}
			if fix.Verified {
				return nil
			}
			if spent != "" {
				r.report.note("the model's fixing stopped at its budget of %s", spent)
				return nil
			}
			spent, err = talk.ask(ctx, prompt)
		}
		return err
	})
}

// attempt takes the edits in sb as the fix, checks it, and returns what to tell the model.
func (r *reviewer) attempt(ctx context.Context, sb *core.Sandbox, fix *Fix) (string, error) {
	patch, err := r.patchOf(ctx, sb)
	switch {
	case errors.Is(err, core.ErrLimit):
		return fmt.Sprintf("Your edits make no patch: %v. Remove what does not belong in the repository.", err), nil
	case err != nil:
		return "", err
	case patch == fix.Patch:
		return "You have changed no file since the last check. Edit the files to mend the faults.", nil
	case patch == "":
		*fix = Fix{Attempts: fix.Attempts, Remaining: blockers(r.report)}
		return "The files are as they were at the start. Edit them to mend the faults.", nil
	}
	// What is checked is what `git apply` makes of the patch, not the model's sandbox.
	tree, err := r.head.tree.Apply(ctx, []byte(patch))
	if err != nil {
		return "", fmt.Errorf("apply the fix: %w", err)
	}
	deltas, err := r.head.tree.Deltas(ctx, tree)
	if err != nil {
		return "", err
	}
	edits := testEdits(r.head.tree, tree, deltas)
	undoing, err := r.undoing(ctx, tree, edits)
	if err != nil {
		return "", err
	}
	if undoing != "" {
		*fix = Fix{Attempts: fix.Attempts + 1, Refused: undoing, Remaining: blockers(r.report)}
		return "That is no fix: " + undoing + ". Keep what the change is for, and mend only the faults.", nil
	}
	*fix = Fix{Patch: patch, Attempts: fix.Attempts + 1, TestEdits: edits}
	if err := r.checkFix(ctx, tree, fix); err != nil {
		return "", err
	}
	fix.Verified = len(fix.Remaining) == 0
	return "In a clean sandbox, these remain with your edits:\n" + listed(fix.Remaining), nil
}

// undoing says how a patched head takes back the change, or returns "". It does if it alters a
// test that the change wrote, which says what that is for, or if it leaves none of the change's code.
func (r *reviewer) undoing(ctx context.Context, patched *source.Tree, edits []TestEdit) (string, error) {
	// Seen from the head, the tests that the change wrote are those that the base lacks or has otherwise.
	backwards, err := r.head.tree.Deltas(ctx, r.base.tree)
	if err != nil {
		return "", err
	}
	for _, written := range testEdits(r.head.tree, r.base.tree, backwards) {
		isSame := func(e TestEdit) bool { return e.File == written.File && e.Name == written.Name }
		if slices.ContainsFunc(edits, isSame) {
			return "the patch alters " + cmp.Or(written.Name, written.File) + ", a test that the change wrote", nil
		}
	}

	left, err := r.base.tree.Hunks(ctx, patched)
	if err != nil || len(r.hunks) == 0 {
		return "", err
	}
	for _, h := range left {
		code := func(lines []string) []string {
			return strings.Fields(syntax.Uncommented(h.File, strings.Join(lines, "")))
		}
		if !testsrc.IsTestFile(h.File) && !prose.MatchString(h.File) && !slices.Equal(code(h.Added), code(h.Removed)) {
			return "", nil
		}
	}
	return "the patch undoes the change", nil
}

// checkFix reviews the patched head afresh, and sets what remains wrong with it.
func (r *reviewer) checkFix(ctx context.Context, tree *source.Tree, fix *Fix) error {
	fixed, report := r.newSide("fix", tree, r.head.commit), &Report{}
	defer fixed.close(ctx)
	if err := r.prepare(ctx, fixed, r.head); err != nil {
		return err
	}
	if r.isRunnable(fixed) {
		if len(r.base.runsOf(plan.Test)) == 0 { // The head did not build, so there was nothing to compare.
			if err := r.runAll(ctx, r.base, plan.Test); err != nil {
				return err
			}
		}
		if err := r.runAll(ctx, fixed, plan.Lint, plan.Test); err != nil {
			return err
		}
	}
	if err := r.compare(ctx, fixed, report); err != nil {
		return err
	}
	if fix.Remaining = append(blockers(report), report.Doubts...); fixed.sb == nil {
		return nil
	}

	// A test that is merely out of the way is not mended.
	passes := make(map[string]bool)
	for _, run := range fixed.runs {
		for _, t := range run.tests {
			passes[t.String()] = passes[t.String()] || t.Status == results.Passed
		}
	}
	for _, f := range report.failures(BlameOld) { // of which only a subtest was new
		passes[f.Name] = true
	}
	for _, run := range r.head.runs {
		for _, t := range run.failing() {
			isNew := func(f Failure) bool { return f.Blame == BlameNew && f.Name == t.String() }
			blocked, still := slices.ContainsFunc(r.report.Failures, isNew), slices.ContainsFunc(report.Failures, isNew)
			if blocked && !still && !passes[t.String()] && r.head.definition(run.step.Dir, t).Line > 0 {
				fix.Remaining = append(fix.Remaining, Note{Text: t.String() + " must run and pass, and does not"})
			}
		}
	}
	for _, f := range r.report.findings(Fault) {
		run, err := r.reproduce(ctx, fixed, &f, nil)
		if err != nil {
			return err
		}
		if f.Head = &run.Outcome; run.failed() {
			fix.Remaining = append(fix.Remaining, Note{fmt.Sprintf("%s %s", f.Location, f.Title), f.evidence()})
		}
	}
	return nil
}

// patchOf returns the edits in a fork of the head, but for what git would ignore.
func (r *reviewer) patchOf(ctx context.Context, sb *core.Sandbox) (string, error) {
	changes, err := sb.Diff(ctx)
	if err != nil {
		return "", err
	}
	var edits []source.Edit
	var added []string
	for _, c := range changes {
		name, inside := strings.CutPrefix(c.Path, workdir+"/")
		isLitter := slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
			return slices.Contains(litter, part)
		})
		switch {
		case !inside:
		case c.Kind == core.Deleted:
			edits = append(edits, source.Edit{Name: name, Deleted: true})
		case !c.Mode.IsRegular() && c.Mode.Type() != fs.ModeSymlink:
		case r.head.tree.Has(name):
			edits = append(edits, source.Edit{Name: name, Mode: c.Mode})
		case c.Kind == core.Added && !isLitter: // any other is the work of set-up or the build
			edits, added = append(edits, source.Edit{Name: name, Mode: c.Mode}), append(added, name)
		}
	}
	ignored, err := r.head.tree.Ignored(ctx, added)
	if err != nil {
		return "", err
	}
	edits = slices.DeleteFunc(edits, func(e source.Edit) bool { return ignored[e.Name] })

	left := maxPatch
	for i, edit := range edits {
		var info core.FileInfo
		switch {
		case edit.Deleted:
		case edit.Mode.IsRegular():
			edits[i].Data, err = readUpTo(ctx, sb, edit.Name, left)
		default:
			info, err = sb.Files.Lstat(ctx, edit.Name)
			edits[i].Data = []byte(info.Link)
		}
		if left -= len(edits[i].Data); err != nil {
			return "", err
		}
	}
	tree, err := r.head.tree.With(ctx, edits)
	if err != nil {
		return "", err
	}
	return r.head.tree.Patch(ctx, tree)
}
