package review

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
	"github.com/tiffin-sandbox/tiffin/core"
)

// Places in a sandbox.
const (
	workdir     = "/workspace"
	cacheDir    = plan.Scratch + "/cache"
	reportsDir  = plan.Scratch + "/reports"
	coverageDir = plan.Scratch + "/coverage"
	envFile     = plan.Scratch + "/environ"
	diffFile    = plan.Scratch + "/change.diff"
)

// A side is one version of the repository, and what is known of it.
type side struct {
	name string
	tree *source.Tree
	// commit is the last of its history.
	commit string
	plan   plan.Plan

	// sb holds it set up and built, with no network. Nothing runs there, only in its
	// forks. It is nil if set-up failed.
	sb           *core.Sandbox
	setupFailure Note
	// env holds the variables in which a project differs from sb.
	env  map[plan.Project]map[string]string
	runs []*run
	// index is made by the first search for a test.
	index map[string][]Location
}

func (r *reviewer) newSide(name string, tree *source.Tree, commit string) *side {
	steps := plan.Detect(tree, r.change.Dir, r.config.Commands).WithoutExtras(r.report.Files)
	return &side{name: name, tree: tree, commit: commit, plan: steps}
}

func (s *side) close(ctx context.Context) {
	if s.sb != nil {
		_ = s.sb.Kill(context.WithoutCancel(ctx)) // It is ephemeral, and goes with the client at the latest.
	}
}

// find returns the side's run of a step or of its counterpart, or nil.
func (s *side) find(step plan.Step) *run {
	for _, run := range s.runs {
		if run.step.Key() == step.Key() && (step.Kind != plan.Setup || run.step.Title == step.Title) {
			return run
		}
	}
	return nil
}

// runsOf returns the side's runs of one kind.
func (s *side) runsOf(kind plan.Kind) []*run {
	return slices.DeleteFunc(slices.Clone(s.runs), func(run *run) bool { return run.step.Kind != kind })
}

// isRunnable reports whether a side is set up, and builds as well as the base does.
func (r *reviewer) isRunnable(s *side) bool {
	return s.sb != nil && !slices.ContainsFunc(s.runsOf(plan.Build), func(build *run) bool {
		before := r.base.find(build.step)
		return build.failed() && (before == nil || !before.failed())
	})
}

// checkBoth tests the base, and lints and tests the head. The base is linted later, and only
// where the head has complaints.
func (r *reviewer) checkBoth(ctx context.Context) error {
	if !r.isRunnable(r.head) {
		return nil // All else would fail for the same reason.
	}
	group, groupCtx := errgroup.WithContext(ctx)
	if r.hasWritableMount() { // The two sides' tests could meet there.
		group.SetLimit(1)
	}
	group.Go(func() error { return r.runAll(groupCtx, r.base, plan.Test) })
	group.Go(func() error {
		if err := r.runAll(groupCtx, r.head, plan.Lint); err != nil {
			return err
		}
		return r.testWithCoverage(groupCtx)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return r.ruleOutCoverage(ctx)
}

// runAll runs a side's steps of some kinds, each in a fork.
func (r *reviewer) runAll(ctx context.Context, s *side, kinds ...plan.Kind) error {
	for _, kind := range kinds {
		for _, step := range s.plan.Of(kind) {
			run, err := r.runInFork(ctx, s, step, "")
			if err != nil {
				return err
			}
			s.runs = append(s.runs, run)
		}
	}
	return nil
}

func (r *reviewer) hasWritableMount() bool {
	return slices.ContainsFunc(r.Sandbox.Mounts, func(m core.Mount) bool { return m.Writable })
}
