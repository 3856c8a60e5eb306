// Package batch runs many tasks, each in a fresh sandbox, and keeps what a task did
// apart from what happened to its sandbox. docs/batch.md has the formats.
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
	// Jobs is how many tasks run at once.
	Jobs int
	// Retries is how often a task is run again after its sandbox failed.
	Retries int
	// Backoff is the first wait before another try. It doubles, up to 16 times itself.
	Backoff time.Duration
	// QuotaWait is how long tasks wait for a full quota while none of them runs.
	QuotaWait time.Duration
	// MaxOutput bounds each stream of a task, and MaxCollect all its files, in bytes.
	MaxOutput, MaxCollect int64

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

	refused sync.Map // from a machine to the error with which it cannot be created
	noticed sync.Map // the set of the formats of noticeOnce
}

// Run runs tasks, and writes a line to w as each ends. It stops early only if ctx
// ends or w fails. Then the unfinished tasks get no line, and their sandboxes are
// gone when it returns.
func Run(ctx context.Context, client *core.Client, tasks []*Task, w io.Writer, opts Options) error {
	r := &runner{Options: opts, client: client, quota: quota{idleSince: time.Now()}}
	var (
		mu       sync.Mutex // guards w and writeErr
		writeErr error      // after which a line could join a torn one
	)
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(opts.Jobs)
	for _, task := range tasks {
		if running.Err() != nil {
			break
		}
		group.Go(func() error {
			result, err := r.settle(running, task)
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

// settle tries a task until it has a result. Its error is only that of ctx.
func (r *runner) settle(ctx context.Context, task *Task) (*Result, error) {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		result := &Result{
			Version: version, ID: task.id, Metadata: task.metadata, Attempts: attempt, Digest: task.digest,
		}
		err := r.attempt(ctx, task, result)
		switch {
		case err == nil:
			return result, nil
		case ctx.Err() != nil:
		case attempt > r.Retries || !mayPass(err):
			result.Status, result.Outcome, result.Error = Unscored, nil, inTaskTerms(err)
			return result, nil
		default:
			r.Notice("task %q will be run again: %s", task.id, inTaskTerms(err))
			r.pause(ctx, attempt)
		}
	}
	return nil, ctx.Err()
}

// mayPass reports whether another try could go better.
func mayPass(err error) bool {
	return isAny(err, core.ErrLost, core.ErrStopped) || !isAny(err, core.ErrInvalid, core.ErrUnsupported,
		core.ErrNotFound, core.ErrPermission, core.ErrLimit, core.ErrIsDir, core.ErrNotDir)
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
