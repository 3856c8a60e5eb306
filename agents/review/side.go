package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
	"github.com/tiffin-sandbox/tiffin/core"
)

// Places in a sandbox.
const (
	workdir    = "/workspace"
	cacheDir   = plan.Scratch + "/cache"
	reportsDir = plan.Scratch + "/reports"
	envFile    = plan.Scratch + "/environ"
	diffFile   = plan.Scratch + "/change.diff"
)

// A side is one version of the repository, and what is known of it.
type side struct {
	name string
	tree *source.Tree
	plan plan.Plan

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

func (r *reviewer) newSide(name string, tree *source.Tree) *side {
	return &side{name: name, tree: tree, plan: plan.Detect(tree, r.change.Dir, r.config)}
}

func (s *side) close(ctx context.Context) {
	if s.sb != nil {
		_ = s.sb.Kill(ctx) // it is ephemeral, and goes with the client at the latest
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

// check runs all of a side's plan. It starts with the caches of another, if not nil.
func (r *reviewer) check(ctx context.Context, s, warm *side) error {
	if err := r.prepare(ctx, s, warm); err != nil || s.sb == nil {
		return err
	}
	for _, build := range s.runs {
		if before := r.base.find(build.step); build.failed() && (before == nil || !before.failed()) {
			return nil // all else would fail for the same reason
		}
	}
	for _, step := range slices.Concat(s.plan.Of(plan.Lint), s.plan.Of(plan.Test)) {
		run, err := r.runInFork(ctx, s, step, "")
		if err != nil {
			return err
		}
		s.runs = append(s.runs, run)
	}
	return nil
}

// prepare sets up and builds a side in a new sandbox, and makes s.sb of the result.
func (r *reviewer) prepare(ctx context.Context, s, warm *side) error {
	spec := r.Sandbox
	if !r.NoRegistries {
		spec.Network.Allow = append([]string{"@registries"}, spec.Network.Allow...)
	}
	r.progress("%s: copying the files", s.name)
	sb, err := r.client.Create(ctx, spec)
	if err != nil {
		return err
	}
	defer sb.Kill(ctx)
	if err := errors.Join(sb.Files.Mkdir(ctx, cacheDir), unpack(ctx, sb, workdir, s.tree.WriteTar)); err != nil {
		return fmt.Errorf("copy the %s: %w", s.name, err)
	}
	if warm != nil {
		if err := unpack(ctx, sb, cacheDir, func(w io.Writer) error { return warm.sb.Files.ReadArchive(ctx, cacheDir, w) }); err != nil {
			return fmt.Errorf("copy the %s's caches: %w", warm.name, err)
		}
	}

	exported, ok, err := r.setUp(ctx, s, sb)
	if err != nil || !ok {
		return err
	}
	if spec.Network.IsOpen() || len(spec.Secrets) > 0 {
		if err := sb.SetNetwork(ctx, core.Network{}); err != nil {
			return err
		}
	}
	for _, step := range slices.Concat(s.plan.Of(plan.Build), s.plan.Of(plan.Warm)) {
		r.progress("%s: %s", s.name, step)
		run, err := r.run(ctx, sb, step, merged(exported, s.env[step.Project]))
		if err != nil {
			return err
		}
		if step.Kind == plan.Build {
			s.runs = append(s.runs, run)
		}
	}

	// Unlike a fork, a sandbox made from a snapshot has no changes yet. So its own
	// forks are quick to make, and their diffs hold only what was done in them.
	r.progress("%s: saving the sandbox", s.name)
	snapshot, err := sb.Snapshot(ctx, core.SnapshotOptions{})
	if err != nil {
		return err
	}
	spec.Image, spec.Env = snapshot.ID, merged(spec.Env, exported)
	spec.Setup, spec.Entrypoint, spec.Network, spec.Secrets = "", nil, core.Network{}, nil
	s.sb, err = r.client.Create(ctx, spec)
	return errors.Join(err, r.client.RemoveSnapshot(context.WithoutCancel(ctx), snapshot.ID))
}

// unpack puts the tar archive that write writes into a folder of sb.
func unpack(ctx context.Context, sb *core.Sandbox, dir string, write func(io.Writer) error) error {
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(write(w))
	}()
	err := sb.Files.WriteArchive(ctx, dir, r)
	_ = r.Close()
	<-written
	return err
}

// setUp runs the steps that have a network, each with the variables that those
// before it exported, and returns all of these. It reports whether they succeeded.
func (r *reviewer) setUp(ctx context.Context, s *side, sb *core.Sandbox) (exported map[string]string, ok bool, err error) {
	// The first step only shows the variables that there are to begin with.
	steps := plan.Plan{{Kind: plan.Prepare, Dir: ".", Script: "true", Title: "start a shell"}}
	for _, step := range s.plan {
		if step.Kind == plan.Prepare || step.Kind == plan.Setup {
			steps = append(steps, step)
		}
	}
	var initial map[string]string
	exported, s.env = make(map[string]string), make(map[plan.Project]map[string]string)
	for _, step := range steps {
		script := step
		script.Script = "trap 'cat /proc/self/environ >" + envFile + "' EXIT\n" + step.Script
		r.progress("%s: %s", s.name, step)
		run, err := r.run(ctx, sb, script, exported)
		if err != nil {
			return nil, false, err
		}
		if run.step = step; step.Kind == plan.Setup {
			s.runs = append(s.runs, run)
		}
		if run.failed() {
			s.setupFailure = setupFailure(s, sb, run)
			return nil, false, nil
		}

		env, err := readEnv(ctx, sb)
		if err != nil {
			return nil, false, err
		}
		if initial == nil {
			initial = env
		}
		for name, value := range env {
			if _, known := exported[name]; known || value != initial[name] {
				exported[name] = value
			}
		}
		if s.env[step.Project] = maps.Clone(exported); step.Kind == plan.Setup && step.Project == (plan.Project{}) {
			clear(s.env) // the user's set-up is for every project
		}
	}
	delete(s.env, plan.Project{})
	for _, env := range s.env {
		for name := range exported {
			if _, known := env[name]; !known { // a later project's
				env[name] = initial[name]
			}
		}
	}
	return exported, true, nil
}

func readEnv(ctx context.Context, sb *core.Sandbox) (map[string]string, error) {
	data, err := readUpTo(ctx, sb, envFile, 1<<20)
	env := make(map[string]string)
	for entry := range strings.SplitSeq(string(data), "\x00") {
		if name, value, ok := strings.Cut(entry, "="); ok && !slices.Contains([]string{"", "_", "PWD", "OLDPWD", "SHLVL"}, name) {
			env[name] = value
		}
	}
	return env, err
}

func setupFailure(s *side, sb *core.Sandbox, run *run) Note {
	note := Note{fmt.Sprintf("set-up failed on the %s: %s: %s%s", s.name, run.step, run.Outcome, run.advice()), run.Output}
	refusals, _ := sb.Refusals() // they only explain
	for _, refusal := range refusals {
		note.Output += "\n" + refusal.String()
	}
	return note
}
