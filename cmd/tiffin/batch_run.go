package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/batch"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/batch/frozen"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/terminal"
	"github.com/tiffin-sandbox/tiffin/core"
)

// A batchRun is one tiffin batch.
type batchRun struct {
	*app
	*batchFlags
	// path names the file of tasks, and is "-" for standard input.
	path     string
	defaults batch.Defaults
	bar      *statusLine

	tasks    []*batch.Task
	badLines int
	summary  batch.Summary
}

func (a *app) runBatch(ctx context.Context, path string, f *batchFlags) error {
	r := &batchRun{app: a, batchFlags: f, path: path, bar: newStatusLine(a.Stderr), defaults: batch.Defaults{
		Spec: f.sandbox.spec(), Timeout: f.timeout, Dir: filepath.Dir(path), AllowedPaths: f.allowedPaths,
	}}
	for _, pair := range f.sandbox.copies {
		r.defaults.Copies = append(r.defaults.Copies, batch.Copy{Host: pair.host, Guest: pair.guest})
	}
	if err := r.readTasks(); err != nil {
		return err
	}

	stderr, logger := a.Stderr, a.logger
	defer func() { a.Stderr, a.logger = stderr, logger }()
	a.Stderr = r.bar.above(stderr)
	a.logger = slog.New(noticeHandler{w: a.Stderr})
	err := a.withClient(ctx, func(client *core.Client) error { return r.freezeAndRun(ctx, client) })
	r.bar.show("")
	if !errors.Is(err, terminal.ErrBrokenPipe) {
		r.printSummary()
	}
	if err == nil && r.badLines+r.summary.Tally[batch.Unscored] > 0 {
		return exitCode(exitFailure)
	}
	return err
}

func (r *batchRun) readTasks() (err error) {
	file := os.Stdin
	if r.path != "-" {
		if file, err = os.Open(r.path); err != nil {
			return err
		}
		defer file.Close()
	}
	return r.takeTasks(batch.ReadTasks(file, r.defaults))
}

// takeTasks keeps the tasks that are left after a check of the lines, and reports the others.
func (r *batchRun) takeTasks(tasks []*batch.Task, bad []batch.LineError, err error) error {
	name := r.path
	if name == "-" {
		name = "standard input"
	}
	for _, line := range bad {
		r.notice("%s, line %d: %v", name, line.Line, line.Err)
	}
	r.tasks = tasks
	r.badLines += len(bad)
	if err == nil && len(tasks) == 0 {
		return fmt.Errorf("%s has no task to run", name)
	}
	return err
}

func (r *batchRun) freezeAndRun(ctx context.Context, client *core.Client) (err error) {
	store := frozen.NewStore(r.storeOptions(client))
	defer func() { err = errors.Join(err, store.Close()) }()
	if err := r.takeTasks(batch.Freeze(ctx, client, store, r.defaults, r.tasks)); err != nil {
		return err
	}
	trials := batch.Trials(r.tasks, r.repeat, r.Jobs)
	if !r.hasJournal() {
		return r.runTrials(ctx, client, trials, r.bar.above(jsonWriter{r.Stdout}))
	}

	journal, err := batch.OpenJournal(r.output, trials)
	if err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	defer func() { err = errors.Join(err, journal.Close()) }()
	r.summary = journal.Finished
	if journal.Outdated > 0 {
		r.notice("%s moved to %s: a task, a flag or a file that it names has changed",
			count(journal.Outdated, "result"), journal.OldPath)
	}
	if journal.Unchecked > 0 {
		r.notice("keeping %s of an earlier Tiffin, which did not note the files that tasks got: "+
			"if those have changed, choose another --output", count(journal.Unchecked, "result"))
	}
	if len(journal.Pending) < len(trials) {
		r.notice("resuming, with %s finished", r.howMany())
	}
	return r.runTrials(ctx, client, journal.Pending, journal)
}

func (r *batchRun) hasJournal() bool { return r.output != "" && r.output != "-" }

// storeOptions keeps the batch's own files out of its inputs, since they are often in a
// folder that tasks get. The results would make each run differ from the last, and so would
// a task that is added. A file of tasks that has verifiers is not for commands to read.
func (r *batchRun) storeOptions(client *core.Client) frozen.Options {
	opts := frozen.Options{
		Dir:       filepath.Join(client.Home(), "batch"),
		OnSpecial: func(path string) { r.notice("%q is left out: it is a socket, a pipe or a device", path) },
	}
	add := func(list *[]fs.FileInfo) func(fs.FileInfo, error) {
		return func(info fs.FileInfo, err error) {
			if err == nil && info.Mode().IsRegular() {
				*list = append(*list, info)
			}
		}
	}
	omit, addTasks := add(&opts.Omitted), add(&opts.Unhashed)
	omit(os.Stdout.Stat())
	omit(os.Stderr.Stat())
	if r.hasJournal() {
		for _, name := range batch.OwnFiles(r.output) {
			omit(os.Stat(name))
		}
	}
	if batch.HasVerifier(r.tasks) {
		addTasks = omit
	}
	if r.path == "-" {
		addTasks(os.Stdin.Stat())
	} else {
		addTasks(os.Stat(r.path))
	}
	return opts
}

// runTrials runs trials under a progress bar, and adds their results to the summary.
func (r *batchRun) runTrials(ctx context.Context, client *core.Client, trials []batch.Trial, results io.Writer) error {
	showProgress := func() { r.bar.show(batchProgress(r.summary.Tally, len(r.tasks)*r.repeat)) }
	opts := r.batchFlags.Options
	opts.Notice = r.notice
	opts.OnResult = func(result *batch.Result) {
		if result.Status == batch.Unscored {
			r.notice("task %q was not scored: %s", result.ID, result.Error)
		}
		r.summary.Add(result)
		showProgress()
	}
	showProgress()
	return batch.Run(ctx, client, trials, results, opts)
}

// howMany returns how much of the batch has a result, such as "3 of 8 tasks".
func (r *batchRun) howMany() string {
	noun := "task"
	if r.repeat > 1 {
		noun = "trial"
	}
	return fmt.Sprintf("%d of %s", r.summary.Tally.Total(), count(len(r.tasks)*r.repeat, noun))
}

func (r *batchRun) printSummary() {
	if r.summary.Tally.Total() == 0 {
		return
	}
	counts := fmt.Sprintf("%s: %s", r.howMany(), r.summary.Tally)
	if r.badLines > 0 {
		counts += "; " + count(r.badLines, "bad line")
	}
	r.notice("%s", counts)
	scores := r.summary.Scores(len(r.tasks)+r.badLines, r.repeat)
	if scores != "" && (r.repeat > 1 || batch.HasVerifier(r.tasks)) {
		r.notice("%s", scores)
	}
}
