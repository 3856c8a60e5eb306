package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/batch"
)

// lifetimeFlags make no sense for a sandbox that ends with its task.
var lifetimeFlags = []string{"ttl", "on-expiry", "idle-timeout", "name"}

// maxRepeat keeps a slip of the hand from filling the memory with trials.
const maxRepeat = 100_000

// batchFlags are the settings of tiffin batch.
type batchFlags struct {
	batch.Options
	sandbox      sandboxFlags
	timeout      time.Duration
	output       string
	repeat       int
	allowedPaths []string
}

func (a *app) batchCommand() *cobra.Command {
	f := batchFlags{timeout: 10 * time.Minute, repeat: 1, Options: batch.Options{
		Jobs: runtime.GOMAXPROCS(0), Backoff: 500 * time.Millisecond, QuotaWait: time.Hour, PrepareTimeout: time.Hour,
		MaxOutput: 1 << 20, MaxCollect: 16 << 20,
	}}
	cmd := &cobra.Command{
		Use:   "batch TASKS.jsonl [flags]",
		Short: "Run many tasks, each in a new sandbox",
		Long: `Run each line of TASKS.jsonl, or of standard input for "-", in a new sandbox, and
print a line of JSON as each ends. With --output, a second run resumes the first.

  {"id": "sum", "files": {"t.py": "assert 1+1 == 2"}, "command": "python3 t.py", "timeout": "30s"}

A task may also have image or dockerfile, setup, repo, revision, copy, user, workdir,
network, resources, env, collect and metadata. With a verifier, its work is graded in
a fork that the command never sees:

  {"id": "fix", "repo": "shop", "revision": "v1.2", "setup": "pip install -e .", "command": "my-agent",
   "verifier": {"copy": {"tests": "hidden/tests"}, "command": "pytest"}}

The exit code is 0 if every task was scored, whether or not it passed.`,
		Example: `  tiffin batch tasks.jsonl --jobs 8 --output results.jsonl
  tiffin batch tasks.jsonl --allow-path . --repeat 10 --keep-failed`,
		Args: func(cmd *cobra.Command, args []string) error {
			return cmp.Or(operands("TASKS.jsonl")(cmd, args), f.validate())
		},
		RunE: a.action(func(ctx context.Context, args []string) error { return a.runBatch(ctx, args[0], &f) }),
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "add the results to `FILE`, and skip the tasks that it has finished")
	flags.FuncP("jobs", "j", "run `N` tasks at a time (default: one for each CPU)", into(&f.Jobs, parseCount))
	flags.Func("repeat", "run `N` trials of each task from one prepared state, and give pass@k (default 1)",
		into(&f.repeat, parseCount))
	flags.StringArrayVar(&f.allowedPaths, "allow-path", nil,
		"let tasks name the host's files in `DIR`, as repo, dockerfile or copy (repeatable)")
	flags.BoolVar(&f.KeepFailed, "keep-failed", false, "keep the sandbox of a trial that did not pass, stopped")
	flags.Func("timeout", "give a command or a verifier with no timeout of its own `DURATION` (default 10m)",
		into(&f.timeout, parseDuration))
	flags.Func("prepare-timeout", "give a task's build, set-up and copies `DURATION` in all (default 1h)",
		into(&f.PrepareTimeout, parseDuration))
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
	if f.repeat > maxRepeat {
		return fmt.Errorf("--repeat: give at most %d", maxRepeat)
	}
	for _, dir := range f.allowedPaths {
		if _, err := os.Stat(dir); err != nil {
			return fmt.Errorf("--allow-path: %w", err)
		}
	}
	for _, name := range f.sandbox.given() {
		if name == "keep" && !f.KeepFailed {
			return errors.New("a task's sandbox ends with the task: --keep is for those of --keep-failed")
		}
		if slices.Contains(lifetimeFlags, name) {
			return fmt.Errorf("a task's sandbox ends with the task: use --timeout, not --%s", name)
		}
	}
	if f.sandbox.base.Repo == "" && f.sandbox.base.History != 0 { // It is for the tasks' own repositories.
		withRepo := f.sandbox
		withRepo.base.Repo = "."
		return withRepo.validate()
	}
	return f.sandbox.validate()
}
