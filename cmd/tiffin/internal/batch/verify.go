package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// maxRewardSize is the most that a file with one number can take.
const maxRewardSize = 100

// fork replaces the attempt's sandbox with one that has its files and none of its processes.
func (a *attempt) fork(ctx context.Context) error {
	fork, err := a.sb.Fork(ctx, core.ForkOptions{Ephemeral: !a.KeepFailed, StopOnClose: a.KeepFailed})
	if errors.Is(err, core.ErrLimit) {
		return a.forkBySnapshot(ctx)
	}
	if err != nil {
		return err
	}
	source := a.sb
	a.sb = fork
	return source.Kill(ctx) // If the command's processes may live on, the tests must not arrive.
}

// forkBySnapshot is fork for a quota with no room for both sandboxes. If trials waited for
// that room, each could hold what the others wait for.
func (a *attempt) forkBySnapshot(ctx context.Context) error {
	saved, err := a.sb.Snapshot(ctx, core.SnapshotOptions{Name: newCacheName()})
	if err != nil {
		return err
	}
	defer a.removeSnapshot(ctx, saved.ID)
	if err := a.sb.Kill(ctx); err != nil {
		return err
	}
	a.killSandbox(ctx)
	spec := a.specFrom(saved.ID)
	spec.Entrypoint = nil
	return a.create(ctx, spec)
}

// verify brings the verifier into the fork, runs it, and gives the result its score.
func (a *attempt) verify(ctx context.Context) error {
	v := a.task.verifier
	a.result.VerifierSandbox = a.sb.ID()
	if v.network != nil {
		if err := a.sb.SetNetwork(ctx, *v.network); err != nil {
			return err
		}
	}
	if err := a.placeVerifier(ctx); err != nil {
		return a.judgeObstacle(ctx, err)
	}
	outcome, err := a.execute(ctx, v.command)
	a.result.Verifier = outcome
	if err != nil {
		return err
	}
	a.result.score(outcome.status())
	var rewardErr error
	if v.reward != "" && !outcome.TimedOut && !outcome.OutOfMemory {
		rewardErr = a.scoreByFile(ctx)
	}
	if a.result.Status != Passed || rewardErr != nil {
		if err := errors.Join(a.disk.probe(ctx, a.sb), rewardErr); err != nil {
			return err
		}
	}
	return a.collectInto(ctx, outcome, v.collect)
}

// placeVerifier puts the verifier's files, and an empty file for its reward, in place of
// whatever is at their paths. So nothing that the command has planted there survives.
func (a *attempt) placeVerifier(ctx context.Context) error {
	v := a.task.verifier
	files := v.files
	if v.reward != "" {
		files = append(slices.Clone(files), core.File{Path: v.reward})
	}
	var copies []Copy
	var targets []string
	for _, c := range v.frozenCopies {
		if info, err := os.Stat(c.Host); err == nil && !info.IsDir() && strings.HasSuffix(c.Guest, "/") {
			c.Guest = path.Join(c.Guest, filepath.Base(c.Host))
		}
		copies, targets = append(copies, c), append(targets, c.Guest)
	}
	for _, file := range files {
		targets = append(targets, file.Path)
	}
	for _, target := range targets {
		if err := a.clear(ctx, a.absolute(target)); err != nil {
			return err
		}
	}

	asVerifier := a.sb.Files
	if v.command.User != "" {
		asVerifier = asVerifier.As(v.command.User)
	}
	if err := placeCopies(ctx, asVerifier, copies); err != nil || len(files) == 0 {
		return err
	}
	return asVerifier.WriteAll(ctx, files...)
}

// clear removes what is at an absolute path, unless that is the work itself or the host's.
func (a *attempt) clear(ctx context.Context, target string) error {
	if isWithin(a.sb.Workdir(), target) {
		return fault.Invalid.Errorf("%s would replace the working directory: name the files or folders in it", target)
	}
	for _, mount := range a.task.spec.Mounts {
		if isWithin(mount.Target, target) || isWithin(target, mount.Target) {
			return fault.Invalid.Errorf("%s meets the mount %s, which trials share: use another path",
				target, mount.Target)
		}
	}
	return a.sb.Files.As(superuser).RemoveAll(ctx, target)
}

// isWithin reports whether an absolute path in a sandbox is dir or beneath it.
func isWithin(name, dir string) bool {
	return strings.HasPrefix(path.Clean(name)+"/", strings.TrimSuffix(path.Clean(dir), "/")+"/")
}

// judgeObstacle finds out whose fault it is that the verifier's files could not be placed, by
// trying where the command has not run. A command that is in their way has failed: it must
// not get out of its score.
func (a *attempt) judgeObstacle(ctx context.Context, obstacle error) error {
	if hasSandboxFailed(obstacle) || ctx.Err() != nil {
		return obstacle
	}
	if err := a.disk.probe(ctx, a.sb); err != nil {
		return err
	}
	a.killSandbox(ctx)
	defer a.killSandbox(ctx)
	if err := a.start(ctx); err != nil {
		return err
	}
	if err := a.placeVerifier(ctx); err != nil {
		return fmt.Errorf("verifier: %w", err)
	}
	a.result.score(Failed)
	a.result.VerifierError = "the command left no way to place its files: " + obstacle.Error()
	return nil
}

// scoreByFile takes the reward that the verifier has written. With none, the verifier is broken.
func (a *attempt) scoreByFile(ctx context.Context) error {
	name, outcome := a.task.verifier.reward, a.result.Verifier
	data, err := a.readUpTo(ctx, name, maxRewardSize+1)
	if hasSandboxFailed(err) {
		return err
	}
	reward, parseErr := strconv.ParseFloat(strings.TrimSpace(string(data)), 64)
	if err != nil || parseErr != nil || len(data) > maxRewardSize || math.IsNaN(reward) || math.IsInf(reward, 0) {
		const quoted = 500
		output := outcome.Stdout + outcome.Stderr
		return fault.Invalid.Errorf("the verifier wrote no number in %s, but %q; it exited with %d, after %q",
			name, data, outcome.ExitCode, output[max(len(output)-quoted, 0):])
	}
	a.result.Status, a.result.Reward = Failed, &reward
	if reward >= 1 {
		a.result.Status = Passed
	}
	return nil
}

// readUpTo returns the start of a regular file, whoever owns it.
func (a *attempt) readUpTo(ctx context.Context, name string, limit int64) ([]byte, error) {
	file, err := a.sb.Files.As(superuser).OpenRange(ctx, name, 0, limit)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
