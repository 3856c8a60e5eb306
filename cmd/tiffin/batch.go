package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/batch"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/terminal"
	"github.com/tiffin-sandbox/tiffin/core"
)

// lifetimeFlags make no sense for a sandbox that ends with its task.
var lifetimeFlags = []string{"ttl", "on-expiry", "idle-timeout", "keep", "name"}

// batchFlags are the settings of tiffin batch.
type batchFlags struct {
	batch.Options
	sandbox sandboxFlags
	timeout time.Duration
	output  string
}

func (a *app) batchCommand() *cobra.Command {
	f := batchFlags{timeout: 10 * time.Minute, Options: batch.Options{
		Jobs: runtime.GOMAXPROCS(0), Backoff: 500 * time.Millisecond, QuotaWait: time.Hour,
		MaxOutput: 1 << 20, MaxCollect: 16 << 20,
	}}
	cmd := &cobra.Command{
		Use:   "batch TASKS.jsonl [flags]",
		Short: "Run many tasks, each in a new sandbox",
		Long: `Run each line of TASKS.jsonl, or of standard input for "-", in a new sandbox, and
print a line of JSON as each ends. With --output, a second run resumes the first.

  {"id": "sum", "files": {"t.py": "assert 1+1 == 2"}, "command": "python3 t.py", "timeout": "30s"}

A task may also have image, resources, env, collect and metadata. The exit code is
0 if every task was scored, whether or not it passed.`,
		Example: `  tiffin batch tasks.jsonl --jobs 8 --output results.jsonl`,
		Args: func(cmd *cobra.Command, args []string) error {
			return cmp.Or(operands("TASKS.jsonl")(cmd, args), f.validate())
		},
		RunE: a.action(func(ctx context.Context, args []string) error { return a.runBatch(ctx, args[0], &f) }),
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "add the results to `FILE`, and skip the tasks that it has finished")
	flags.FuncP("jobs", "j", "run `N` tasks at a time (default: one for each CPU)", into(&f.Jobs, parseCount))
	flags.Func("timeout", "give a task with no timeout of its own `DURATION` (default 10m)",
		into(&f.timeout, parseDuration))
	flags.IntVar(&f.Retries, "retries", 2, "run a task up to `N` more times if its sandbox fails")
	flags.Func("quota-wait", "give up on a full quota once no task has run for `DURATION` (default 1h)",
		into(&f.QuotaWait, parseDuration))
	flags.Func("max-output", "keep the last `SIZE` of each of a task's streams (default 1M)",
		into(&f.MaxOutput, parseSize))
	flags.Func("max-collect", "collect up to `SIZE` of files from a task (default 16M)", into(&f.MaxCollect, parseSize))
	f.sandbox.register(flags)
	for _, name := range lifetimeFlags {
		flags.Lookup(name).Hidden = true
	}
	return cmd
}

func (f *batchFlags) validate() error {
	if f.Retries < 0 {
		return errors.New("--retries: give zero or more")
	}
	for _, name := range f.sandbox.given() {
		if slices.Contains(lifetimeFlags, name) {
			return fmt.Errorf("a task's sandbox ends with the task: use --timeout, not --%s", name)
		}
	}
	return f.sandbox.validate()
}

func (a *app) runBatch(ctx context.Context, path string, f *batchFlags) (err error) {
	tasks, badLines, err := a.readTasks(path, f)
	if err != nil {
		return err
	}
	pending, tally, results := tasks, make(batch.Tally), io.Writer(jsonWriter{a.Stdout})
	if f.output != "" && f.output != "-" {
		journal, openErr := batch.OpenJournal(f.output, tasks)
		if openErr != nil {
			return fmt.Errorf("--output: %w", openErr)
		}
		defer func() { err = errors.Join(err, journal.Close()) }()
		pending, tally, results = journal.Pending, journal.Finished, journal
		if journal.Outdated > 0 {
			a.notice("%s moved to %s: a task or a flag has changed", count(journal.Outdated, "result"), journal.OldPath)
		}
		if len(pending) < len(tasks) {
			a.notice("resuming, with %d of %s finished", tally.Total(), count(len(tasks), "task"))
		}
	}

	if len(pending) > 0 {
		err = a.runTasks(ctx, pending, results, tally, f.Options)
	}
	if tally.Total() > 0 {
		summary := fmt.Sprintf("%d of %s: %s", tally.Total(), count(len(tasks), "task"), tally)
		if badLines > 0 {
			summary += "; " + count(badLines, "bad line")
		}
		if !errors.Is(err, terminal.ErrBrokenPipe) {
			a.notice("%s", summary)
		}
	}
	if err == nil && badLines+tally[batch.Unscored] > 0 {
		return exitCode(exitFailure)
	}
	return err
}

// readTasks reports the bad lines of a file, and returns its tasks.
func (a *app) readTasks(path string, f *batchFlags) (tasks []*batch.Task, badLines int, err error) {
	file := os.Stdin
	if path == "-" {
		path = "standard input"
	} else if file, err = os.Open(path); err != nil {
		return nil, 0, err
	}
	defer file.Close()

	defaults := batch.Defaults{Spec: f.sandbox.spec(), Timeout: f.timeout}
	for _, pair := range f.sandbox.copies {
		defaults.Copies = append(defaults.Copies, batch.Copy{Host: pair.host, Guest: pair.guest})
	}
	tasks, bad, err := batch.ReadTasks(file, defaults)
	for _, line := range bad {
		a.notice("%s, line %d: %v", path, line.Line, line.Err)
	}
	if err == nil && len(tasks) == 0 {
		err = fmt.Errorf("%s has no task to run", path)
	}
	return tasks, len(bad), err
}

// runTasks runs tasks under a progress bar, and adds their results to tally.
func (a *app) runTasks(
	ctx context.Context, tasks []*batch.Task, results io.Writer, tally batch.Tally, opts batch.Options,
) error {
	bar := newStatusLine(a.Stderr)
	defer bar.show("")
	if _, toStdout := results.(jsonWriter); toStdout {
		results = bar.above(results)
	}
	stderr, logger := a.Stderr, a.logger
	defer func() { a.Stderr, a.logger = stderr, logger }()
	a.Stderr = bar.above(stderr)
	a.logger = slog.New(noticeHandler{w: a.Stderr})

	total := tally.Total() + len(tasks)
	opts.Notice = a.notice
	opts.OnResult = func(result *batch.Result) {
		if result.Status == batch.Unscored {
			a.notice("task %q was not scored: %s", result.ID, result.Error)
		}
		tally[result.Status]++
		bar.show(batchProgress(tally, total))
	}
	return a.withClient(ctx, func(client *core.Client) error {
		bar.show(batchProgress(tally, total))
		return batch.Run(ctx, client, tasks, results, opts)
	})
}
