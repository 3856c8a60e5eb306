package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/coverage"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/syntax"
	"github.com/tiffin-sandbox/tiffin/core"
)

// admit turns a claim into a finding that is yet to be verified. Its error is for the model.
func (r *reviewer) admit(c claim) (Finding, error) {
	f := Finding{
		Title: strings.TrimSpace(c.Title), Explanation: strings.TrimSpace(c.Explanation),
		Location:   Location{r.head.resolve(".", c.File), c.Line},
		Reproducer: Reproducer{Command: strings.TrimSpace(c.Command)},
	}
	if c.TestFile != "" {
		f.Reproducer.File, f.Reproducer.Content = strings.TrimPrefix(path.Clean(c.TestFile), workdir+"/"), c.TestContent
	}
	lines, test := strings.Count(r.head.tree.Read(f.File), "\n")+1, f.Reproducer.File
	switch {
	case f.Title == "":
		return f, errors.New("the title is empty")
	case f.File == "":
		return f, fmt.Errorf("there is no file %q: for one that is deleted, name a file that needs it", c.File)
	case f.Line < 1 || f.Line > lines:
		return f, fmt.Errorf("%s has no line %d", f.File, f.Line)
	case test == "" && c.TestContent != "":
		return f, errors.New("test_content needs a test_file")
	case test != "" && !fs.ValidPath(test):
		return f, errors.New("test_file must be in the repository")
	case r.head.tree.Has(test) || r.base.tree.Has(test):
		return f, errors.New("test_file would replace a file of the repository: choose a new name")
	}
	return f, nil
}

// reproducer returns the step of a finding's reproducer, and its variables on a side: those of
// the project that holds the fault.
func (s *side) reproducer(f *Finding) (plan.Step, map[string]string) {
	var project plan.Project
	for p := range s.env {
		isNearer := len(p.Dir) > len(project.Dir) || p.Dir == project.Dir && p.Language == "python"
		if plan.Within(p.Dir, f.File) && isNearer {
			project = p
		}
	}
	return plan.Step{Dir: ".", Script: f.Reproducer.Command, Title: "the reproducer"}, s.env[project]
}

// reproduceIn runs a reproducer in a fork of a side. It measures it if profile is not nil.
func (r *reviewer) reproduceIn(
	ctx context.Context, fork *core.Sandbox, s *side, f *Finding, profile *coverage.Profile,
) (*run, error) {
	r.progress("%s: reproducing %.80s", s.name, f.Title)
	if file := f.Reproducer.File; file != "" {
		if err := fork.Files.Write(ctx, file, []byte(f.Reproducer.Content)); err != nil {
			return nil, err
		}
	}
	step, env := s.reproducer(f)
	if profile != nil {
		return r.runMeasured(ctx, fork, step, env, profile)
	}
	return r.run(ctx, fork, step, core.Command{Env: env})
}

// reproduce is reproduceIn for a fresh fork.
func (r *reviewer) reproduce(
	ctx context.Context, s *side, f *Finding, profile *coverage.Profile,
) (run *run, err error) {
	err = inFork(ctx, s, func(fork *core.Sandbox) error {
		run, err = r.reproduceIn(ctx, fork, s, f, profile)
		return err
	})
	return run, err
}

// passesOn reports whether a reproducer passes on a variant of the head.
func (r *reviewer) passesOn(ctx context.Context, v variant, f *Finding) (passes bool, err error) {
	_, err = r.inVariant(ctx, v, func(fork *core.Sandbox) error {
		run, err := r.reproduceIn(ctx, fork, r.head, f, nil)
		passes = err == nil && !run.failed()
		return err
	})
	return passes, err
}

// classify runs a finding's reproducer, and returns what kind of finding that shows it to be, and why.
func (r *reviewer) classify(ctx context.Context, f *Finding) (kind FindingKind, reason string, err error) {
	if reason := r.config.Dismisses(f.File, f.Title); reason != "" {
		return Dismissed, reason, nil
	}
	if f.Reproducer.Command == "" {
		return Advice, "it has no reproducer", nil
	}
	head, err := r.reproduce(ctx, r.head, f, nil)
	if err != nil {
		return Advice, "", err
	}
	f.Head = &head.Outcome
	if !head.failed() {
		return Advice, "the reproducer passes on the head", nil
	}
	profile := r.meter.newProfile()
	again, err := r.reproduce(ctx, r.head, f, profile)
	if err != nil || !again.failed() {
		return Advice, "the reproducer fails on the head only sometimes", err
	}
	suspects := r.hunksRun(profile)
	if len(suspects) == 0 {
		return Advice, "the reproducer runs no changed code", nil
	}

	base, err := r.reproduce(ctx, r.base, f, nil)
	if err != nil {
		return Advice, "", err
	}
	f.Base = &base.Outcome
	if base.failed() {
		return Concern, "the reproducer fails on the head, and on the base too", nil
	}
	return r.classifyRegression(ctx, f, suspects)
}

// classifyRegression is classify for a reproducer that passes on the base and fails on the head,
// where it may run some hunks.
func (r *reviewer) classifyRegression(ctx context.Context, f *Finding, suspects []hunk) (FindingKind, string, error) {
	causes, err := r.isolate(suspects, func(v variant) (bool, error) { return r.passesOn(ctx, v, f) })
	if err == nil && causes == nil && len(suspects) < len(r.hunks) { // Those alone may not build.
		causes, err = r.isolate(r.hunks, func(v variant) (bool, error) { return r.passesOn(ctx, v, f) })
	}
	if err != nil || causes == nil {
		return Concern, "the reproducer still fails with the changed code undone", err
	}
	f.Causes = spansOf(causes)

	readsText, err := r.readsText(ctx, f, causes)
	if err != nil || readsText {
		return Advice, "the reproducer reads the changed code, and does not run it", err
	}
	r.progress("head: testing without %s", f.Causes[0])
	broken, built, err := r.breaksTests(ctx, r.undone(causes))
	switch {
	case err != nil:
		return Advice, "", err
	case !built:
		return BehaviorChange, "the head does not build without the lines that cause it", nil
	case broken != nil:
		return BehaviorChange, "the change's own tests ask for it: " + cmp.Or(broken.String(), "their command") +
			" fails without the lines that cause it", nil
	}
	return Fault, "the reproducer passes on the base and fails on the head, and no test asks for that", nil
}

// hunksRun returns the hunks that a command may have run, by its profile.
func (r *reviewer) hunksRun(profile *coverage.Profile) []hunk {
	return slices.DeleteFunc(slices.Clone(r.hunks), func(h hunk) bool {
		// What was removed, and lines that only declare something, leave no trace.
		isUnrun := len(h.code) > 0
		for _, line := range h.code {
			ran, known := profile.Line(line.File, line.Line)
			isUnrun = isUnrun && known && !ran
		}
		return isUnrun
	})
}

// readsText reports whether a reproducer tells the two sides by the text of some hunks. It
// gives each side the other's lines as comments, which changes the result of no code that runs.
func (r *reviewer) readsText(ctx context.Context, f *Finding, causes []hunk) (bool, error) {
	withComments := func(code, comments []string, file string) []string {
		lines := make([]string, 0, len(comments)+len(code))
		for _, line := range comments {
			lines = append(lines, syntax.Comment(file, strings.TrimRight(line, "\\\r\n"))+"\n")
		}
		return append(lines, code...)
	}
	asBase := r.rewritten(causes, func(h source.Hunk) []string { return withComments(h.Removed, h.Added, h.File) })
	passes, err := r.passesOn(ctx, asBase, f)
	if err != nil || !passes {
		return true, err
	}
	asHead := r.rewritten(causes, func(h source.Hunk) []string { return withComments(h.Added, h.Removed, h.File) })
	passes, err = r.passesOn(ctx, asHead, f)
	if err != nil || passes {
		return true, err
	}
	return r.needsNoValidCode(ctx, f, causes)
}

// needsNoValidCode reports whether a reproducer still tells the two sides of some hunks apart when
// their files end in a syntax error, as a search for a whole line does. One that runs them cannot.
func (r *reviewer) needsNoValidCode(ctx context.Context, f *Finding, causes []hunk) (bool, error) {
	if slices.ContainsFunc(causes, func(h hunk) bool { return !syntax.IsSource(h.File) }) {
		return false, nil
	}
	passesBroken := func(v variant) (passes bool, err error) {
		for name := range v {
			v[name] += "\n)(\n"
		}
		// Nothing is built again, since that would fail.
		err = inFork(ctx, r.head, func(fork *core.Sandbox) error {
			if err := v.writeTo(ctx, fork); err != nil {
				return err
			}
			run, err := r.reproduceIn(ctx, fork, r.head, f, nil)
			passes = err == nil && !run.failed()
			return err
		})
		return passes, err
	}
	passes, err := passesBroken(r.undone(causes))
	if err != nil || !passes {
		return false, err
	}
	passes, err = passesBroken(r.rewritten(causes, func(h source.Hunk) []string { return h.Added }))
	return !passes, err
}

// evidence returns the explanation, the reproducer and what that printed.
func (f Finding) evidence() string {
	parts := []string{f.Explanation}
	if f.Reproducer.File != "" {
		parts = append(parts, "$ cat "+f.Reproducer.File, strings.TrimRight(f.Reproducer.Content, "\n"))
	}
	if f.Reproducer.Command != "" {
		parts = append(parts, "$ "+f.Reproducer.Command)
	}
	if f.Head != nil {
		parts = append(parts, f.Head.Output)
	}
	return strings.TrimSpace(strings.Join(parts, "\n"))
}
