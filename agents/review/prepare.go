package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/core"
)

// ordinaryUser builds, lints and tests where the image would have root do it. Tests of
// permissions fail as root, and some programs refuse to run.
const (
	ordinaryUID  = "1000"
	ordinaryUser = ordinaryUID + ":" + ordinaryUID
)

// homeScript starts every set-up. It gives root and the ordinary user one home, so that the
// tests find what set-up put there.
const homeScript = `mkdir -p "$TIFFIN_SCRATCH/bin" "$TIFFIN_SCRATCH/home"
export PATH="$TIFFIN_SCRATCH/bin:$PATH"
if [ -z "${TIFFIN_KEEP_USER:-}" ] && [ "$(id -u)" = 0 ]; then
	export HOME="$TIFFIN_SCRATCH/home" PATH="$TIFFIN_SCRATCH/home/.local/bin:$PATH"
	printf '[safe]\n\tdirectory = *\n' >"$HOME/.gitconfig"
fi`

// handOverScript returns a script that gives the ordinary user the files that set-up made.
func (r *reviewer) handOverScript() string {
	script := "find " + workdir + " " + plan.Scratch
	for _, mount := range r.Sandbox.Mounts { // These are the host's.
		script += " -path " + plan.Quote(mount.Target) + " -prune -o"
	}
	return script + " ! -user " + ordinaryUID + " -exec chown -h " + ordinaryUser + " {} +"
}

// prepareBoth prepares the base and the head. Without the host's caches, the head waits for
// those that the base fills.
func (r *reviewer) prepareBoth(ctx context.Context) error {
	if r.usesHostCaches {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return r.prepare(ctx, r.base, nil) })
		group.Go(func() error { return r.prepare(ctx, r.head, nil) })
		return group.Wait()
	}
	if err := r.prepare(ctx, r.base, nil); err != nil || r.base.sb == nil {
		return err
	}
	return r.prepare(ctx, r.head, r.base)
}

// prepare sets up and builds a side in a new sandbox, and makes s.sb of the result. It starts
// with the caches of another side, if that is not nil.
func (r *reviewer) prepare(ctx context.Context, s, warm *side) error {
	sb, err := r.create(ctx, s)
	if err != nil {
		return err
	}
	defer sb.Kill(context.WithoutCancel(ctx))
	if err := errors.Join(sb.Files.Mkdir(ctx, cacheDir), unpack(ctx, sb, workdir, s.tree.WriteTar)); err != nil {
		return fmt.Errorf("copy the %s: %w", s.name, err)
	}
	if warm != nil {
		err := unpack(ctx, sb, cacheDir, func(w io.Writer) error { return warm.sb.Files.ReadArchive(ctx, cacheDir, w) })
		if err != nil {
			return fmt.Errorf("copy the %s's caches: %w", warm.name, err)
		}
	}

	exported, ok, err := r.setUp(ctx, s, sb)
	if err != nil || !ok {
		return err
	}
	if r.setupNetwork().IsOpen() || len(r.Sandbox.Secrets) > 0 {
		if err := sb.SetNetwork(ctx, core.Network{}); err != nil {
			return err
		}
	}
	user, err := r.handOver(ctx, s, sb)
	if err != nil {
		return err
	}
	for _, step := range slices.Concat(s.plan.Of(plan.Build), s.plan.Of(plan.Warm)) {
		r.progress("%s: %s", s.name, step)
		run, err := r.run(ctx, sb, step, core.Command{Env: merged(exported, s.env[step.Project]), User: user})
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
	spec := r.Sandbox
	spec.Image, spec.Env, spec.User = snapshot.ID, merged(spec.Env, exported), cmp.Or(user, spec.User)
	spec.Setup, spec.SetupFiles, spec.Entrypoint, spec.Prepare = "", nil, nil, nil
	spec.Network, spec.Secrets = core.Network{}, nil
	s.sb, err = r.client.Create(ctx, spec)
	return errors.Join(err, r.client.RemoveSnapshot(context.WithoutCancel(ctx), snapshot.ID))
}

// handOver gives the files to the ordinary user, and returns that user. It returns "" where
// the sandbox's own user is to stay: one that was asked for, that is not root, or that is the only one.
func (r *reviewer) handOver(ctx context.Context, s *side, sb *core.Sandbox) (string, error) {
	if r.Sandbox.User != "" {
		return "", nil
	}
	id, err := sb.Commands.Run(ctx, core.Shell("id -u"))
	if err != nil || strings.TrimSpace(id.Stdout) != "0" {
		return "", err
	}
	_, err = sb.Commands.Run(ctx, core.Command{Script: "true", User: ordinaryUser, Dir: "/"})
	if errors.Is(err, core.ErrUnsupported) || errors.Is(err, core.ErrPermission) {
		if s == r.base { // Once is enough.
			r.report.note("the tests ran as root, which may change what they show: %v", err)
		}
		return "", nil
	}
	if err != nil {
		return "", err
	}
	result, err := sb.Commands.Run(ctx, core.Command{Script: r.handOverScript(), CombineOutput: true})
	if err != nil {
		return "", err
	}
	if result.ExitCode != 0 {
		return "", fmt.Errorf("give the files to an ordinary user (see --user): %s", excerpt(result.Stdout))
	}
	return ordinaryUser, nil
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
func (r *reviewer) setUp(
	ctx context.Context, s *side, sb *core.Sandbox,
) (exported map[string]string, ok bool, err error) {
	steps := plan.Plan{
		// The first step only shows the variables that there are to begin with.
		{Kind: plan.Prepare, Dir: ".", Script: "true", Title: "start a shell"},
		{Kind: plan.Prepare, Dir: ".", Script: homeScript, Title: "make a home"},
	}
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
		run, err := r.run(ctx, sb, script, core.Command{Env: exported})
		if err != nil {
			return nil, false, err
		}
		run.step = step
		if step.Kind == plan.Setup {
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
		s.env[step.Project] = maps.Clone(exported)
		if step.Kind == plan.Setup && step.Project == (plan.Project{}) {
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
		name, value, ok := strings.Cut(entry, "=")
		if ok && !slices.Contains([]string{"", "_", "PWD", "OLDPWD", "SHLVL"}, name) {
			env[name] = value
		}
	}
	return env, err
}

func setupFailure(s *side, sb *core.Sandbox, run *run) Note {
	text := fmt.Sprintf("set-up failed on the %s: %s: %s%s", s.name, run.step, run.Outcome, run.advice())
	note := Note{text, run.Output}
	refusals, _ := sb.Refusals() // they only explain
	for _, refusal := range refusals {
		note.Output += "\n" + refusal.String()
	}
	return note
}
