package review

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
	"github.com/tiffin-sandbox/tiffin/core"
)

// A variant is the head with other contents for some files. An empty file is deleted.
type variant map[string]string

// rewritten returns the head with the added lines of some hunks replaced.
func (r *reviewer) rewritten(hunks []hunk, replace func(source.Hunk) []string) variant {
	var raw []source.Hunk
	for _, h := range hunks {
		raw = append(raw, h.Hunk)
	}
	return r.head.tree.Rewrite(raw, replace)
}

// undone returns the head without some hunks.
func (r *reviewer) undone(hunks []hunk) variant {
	return r.rewritten(hunks, func(h source.Hunk) []string { return h.Removed })
}

// inVariant calls fn with a fork of the head that has been made a variant and built again.
// If the build fails, it returns that run instead.
func (r *reviewer) inVariant(
	ctx context.Context, v variant, fn func(*core.Sandbox) error,
) (failedBuild *run, err error) {
	err = inFork(ctx, r.head, func(fork *core.Sandbox) error {
		if err := v.writeTo(ctx, fork); err != nil {
			return err
		}
		for _, before := range r.head.runsOf(plan.Build) {
			if before.failed() {
				continue
			}
			build, err := r.run(ctx, fork, before.step, core.Command{Env: r.head.env[before.step.Project]})
			if err != nil {
				return err
			}
			if build.failed() {
				failedBuild = build
				return nil
			}
		}
		return fn(fork)
	})
	return failedBuild, err
}

func (v variant) writeTo(ctx context.Context, sb *core.Sandbox) error {
	for name, text := range v {
		var err error
		if text == "" {
			err = sb.Files.RemoveAll(ctx, name)
		} else {
			err = sb.Files.Write(ctx, name, []byte(text))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// slack is how much longer than thrice its first time a test command may take on a variant,
// which may loop for ever.
const slack = 20 * time.Second

// breaksTests runs the head's tests on a variant. It returns a test that passes on the head and
// fails there, or nil. built is false if the variant does not build.
func (r *reviewer) breaksTests(ctx context.Context, v variant) (broken *results.Test, built bool, err error) {
	failedBuild, err := r.inVariant(ctx, v, func(fork *core.Sandbox) error {
		for _, before := range r.head.runsOf(plan.Test) {
			command := core.Command{Env: r.head.env[before.step.Project], Timeout: 3*before.Duration + slack}
			after, err := r.run(ctx, fork, before.step, command)
			if errors.Is(err, core.ErrLimit) { // It printed without end.
				broken = &results.Test{Name: before.step.Title}
				return nil
			}
			if err != nil {
				return err
			}
			was, failing := before.statuses(), after.failing()
			i := slices.IndexFunc(failing, func(t results.Test) bool { return was[idOf(t)] != results.Failed })
			if i >= 0 {
				broken = &failing[i]
				return nil
			}
		}
		return nil
	})
	return broken, failedBuild == nil, err
}

// isolate returns a few of some hunks whose undoing makes a check pass, or nil if even the
// undoing of all does not. It halves them for as long as one half is enough.
func (r *reviewer) isolate(hunks []hunk, passes func(variant) (bool, error)) ([]hunk, error) {
	if len(hunks) == 0 {
		return nil, nil
	}
	if ok, err := passes(r.undone(hunks)); err != nil || !ok {
		return nil, err
	}
	for shrunk := true; shrunk && len(hunks) > 1; {
		shrunk = false
		for _, half := range [][]hunk{hunks[:len(hunks)/2], hunks[len(hunks)/2:]} {
			ok, err := passes(r.undone(half))
			if err != nil {
				return hunks, err
			}
			if ok {
				hunks, shrunk = half, true
				break
			}
		}
	}
	return hunks, nil
}

func spansOf(hunks []hunk) []Span {
	var spans []Span
	for _, h := range hunks {
		spans = append(spans, h.span())
	}
	return spans
}
