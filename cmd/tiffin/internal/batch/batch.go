// Package batch runs many tasks, each in a fresh sandbox, and keeps what a task did
// apart from what happened to its sandbox. docs/batch.md has the formats.
//
// [ReadTasks] parses the tasks, and [Freeze] fixes the host's files that they name. [Trials]
// lists their runs, of which a [Journal] leaves those that have no result yet. [Run] takes
// each through its stages, in as many attempts as it needs.
package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tiffin-sandbox/tiffin/core"
)

// Options adjust a run. None has a default.
type Options struct {
	// Jobs is how many trials run at once.
	Jobs int
	// Retries is how often a trial is run again after its sandbox failed.
	Retries int
	// Backoff is the first wait before another try. It doubles, up to 16 times itself.
	Backoff time.Duration
	// PrepareTimeout bounds the build, set-up and copies of one environment.
	PrepareTimeout time.Duration
	// QuotaWait is how long tasks wait for a full quota while none of them runs.
	QuotaWait time.Duration
	// MaxOutput bounds each stream of a command, and MaxCollect its files and its patch, in bytes.
	MaxOutput, MaxCollect int64
	// KeepFailed stops the last sandbox of a trial that did not pass, in place of killing it.
	KeepFailed bool

	// OnResult is told of each result once it is written, by one goroutine at a time.
	OnResult func(*Result)
	// Notice is told of waits and retries. It may be called concurrently.
	Notice func(format string, args ...any)
}

// A runner is the state of one run.
type runner struct {
	Options
	client *core.Client
	quota  quota
	disk   diskWatch

	// building has a lock for each Dockerfile, so that a second build finds the first one's steps.
	building sync.Map
	noticed  sync.Map // the set of the formats of noticeOnce
}

// Run runs the trials of tasks that [Freeze] has readied, and writes a line to w as each
// ends. It stops early only if ctx ends or w fails. Then the unfinished trials get no line,
// and their sandboxes are gone when it returns.
func Run(ctx context.Context, client *core.Client, trials []Trial, w io.Writer, opts Options) error {
	r := &runner{Options: opts, client: client, quota: quota{idleSince: time.Now()}}
	if !client.Capabilities().Remote {
		stopWatching := r.disk.watch(client.Home())
		defer stopWatching()
	}
	for _, trial := range trials {
		trial.task.env.users.Add(1)
	}
	defer func() { // Trials that never began have not let go of their environments.
		for _, trial := range trials {
			trial.task.env.discard(ctx, r)
		}
	}()

	var (
		mu       sync.Mutex // guards w and writeErr
		writeErr error      // after which a line could join a torn one
	)
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(opts.Jobs)
	for _, trial := range trials {
		if running.Err() != nil {
			break
		}
		group.Go(func() error {
			result, err := r.settle(running, trial)
			defer trial.task.env.release(ctx, r)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if writeErr == nil {
				writeErr = result.write(w)
			}
			if writeErr != nil {
				return fmt.Errorf("write a result: %w", writeErr)
			}
			opts.OnResult(result)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// settle attempts a trial until it has a result. Its error is only that of ctx.
func (r *runner) settle(ctx context.Context, trial Trial) (*Result, error) {
	task := trial.task
	for attempts := 1; ctx.Err() == nil; attempts++ {
		a := r.newAttempt(trial, attempts)
		err := a.run(ctx)
		isFinal := err == nil || ctx.Err() == nil && (attempts > r.Retries || !mayPass(err))
		if err != nil {
			a.result.void(task.explain(err))
		}
		if isFinal && r.KeepFailed && a.result.Status != Passed && ctx.Err() == nil {
			a.keepSandbox(ctx)
		}
		a.killSandbox(ctx)
		if isFinal {
			return a.result, nil
		}
		if ctx.Err() == nil {
			r.Notice("task %q will be run again: %s", task.id, a.result.Error)
			r.pause(ctx, attempts)
		}
	}
	return nil, ctx.Err()
}

// mayPass reports whether another try could go better.
func mayPass(err error) bool { return hasSandboxFailed(err) || !isRefusal(err) }

// hasSandboxFailed reports whether err is about a sandbox or its machine, and not about what
// was asked of it.
func hasSandboxFailed(err error) bool {
	return isAny(err, core.ErrLost, core.ErrStopped, core.ErrUnavailable, core.ErrProtocol)
}

// isRefusal reports whether err is the answer that the same request would get again.
func isRefusal(err error) bool {
	return isAny(err, core.ErrInvalid, core.ErrUnsupported, core.ErrNotFound, core.ErrPermission, core.ErrLimit,
		core.ErrIsDir, core.ErrNotDir)
}

func isAny(err error, classes ...error) bool {
	return slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) })
}

// pause waits after the nth failure, for a time that keeps tasks from moving in step.
func (r *runner) pause(ctx context.Context, n int) {
	longest := r.Backoff << min(n-1, 4)
	select {
	case <-time.After(longest - rand.N(longest/2+1)):
	case <-ctx.Done():
	}
}

// noticeOnce gives a notice that every task would otherwise repeat.
func (r *runner) noticeOnce(format string, args ...any) {
	if _, given := r.noticed.LoadOrStore(format, true); !given {
		r.Notice(format, args...)
	}
}
