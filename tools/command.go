package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// longestTimeout keeps any number of seconds from overflowing a Duration.
const longestTimeout = 100 * 365 * 24 * time.Hour

type runCommandArgs struct {
	Command        string  `json:"command" jsonschema_description:"The shell command or script."`
	Workdir        string  `json:"workdir,omitempty" jsonschema_description:"The folder to run in. The default is the working directory."`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema_description:"Kill the command after this many seconds."`
	Background     bool    `json:"background,omitempty" jsonschema_description:"Return a process id at once and leave the command running, with no default timeout."`
}

var startAdvice = advice{
	core.ErrNotFound: "If the folder is missing, make it first, with workdir set to /.",
	core.ErrNotDir:   "Give a folder as workdir, or leave it out.",
}

func (s *set) runCommandTool(network, layout string) Tool {
	t := Define("run_command", fmt.Sprintf(
		"Run a shell command in an isolated Linux sandbox, and get its output and exit code. %s "+
			"Each call has a fresh shell and no input: files last, but cd and variables do not. "+
			"The timeout is %g seconds by default and %g at most; use background for servers and longer jobs.%s",
		network, s.Timeout.Seconds(), s.MaxTimeout.Seconds(), layout), s.runCommand)
	t.Hints = Hints{Destructive: true}
	t.Example, t.Shorthand = `{"command": "ls -l"}`, "command"
	return t
}

func (s *set) runCommand(ctx context.Context, sb *core.Sandbox, args runCommandArgs) (Result, error) {
	switch {
	case strings.TrimSpace(args.Command) == "":
		return Result{}, errors.New("command is empty: give a shell command, such as ls")
	case args.TimeoutSeconds < 0:
		return Result{}, errors.New("timeout_seconds is negative: leave it out for the default")
	}
	cmd := core.Command{Script: args.Command, Dir: unescape(args.Workdir), CombineOutput: true}
	if args.TimeoutSeconds > 0 {
		seconds := min(args.TimeoutSeconds, longestTimeout.Seconds())
		cmd.Timeout = max(time.Duration(seconds*float64(time.Second)), time.Millisecond)
	}
	if args.Background {
		return startCommand(ctx, sb, cmd)
	}

	if cmd.Timeout == 0 {
		cmd.Timeout = s.Timeout
	}
	cmd.Timeout = min(cmd.Timeout, s.MaxTimeout)
	out := s.newCapture(ctx, sb)
	cmd.Stdout, cmd.Stderr = out, out
	res, err := sb.Commands.Run(ctx, cmd)
	if err != nil {
		return Result{}, startAdvice.on(err)
	}

	var r report
	out.finish(&r)
	switch {
	case res.TimedOut && cmd.Timeout < s.MaxTimeout:
		r.note("timed out after %gs and was killed. Raise timeout_seconds (at most %g), or set background to true.",
			cmd.Timeout.Seconds(), s.MaxTimeout.Seconds())
	case res.TimedOut:
		r.note("timed out after %gs, the longest allowed, and was killed. Set background to true.", cmd.Timeout.Seconds())
	case out.size == 0:
		r.note("no output; %s", explain(res.Exit))
	default:
		r.note("%s", explain(res.Exit))
	}
	return Result{Text: r.String(), Failed: res.ExitCode != 0}, nil
}

func startCommand(ctx context.Context, sb *core.Sandbox, cmd core.Command) (Result, error) {
	p, err := sb.Commands.Start(ctx, cmd)
	if err != nil {
		return Result{}, startAdvice.on(err)
	}
	return Result{Text: fmt.Sprintf(
		"Started in the background with process_id %s. Use process_output to see how it goes, and kill_process to end it.",
		p.ID())}, nil
}

// explain words an exit, with the next step where the output may not show it.
func explain(exit core.Exit) string {
	switch {
	case exit.OutOfMemory:
		return exit.String() + ". Work on less data at a time, or end other processes."
	case exit.ExitCode == 127:
		return exit.String() + ". A program was not found: check what is installed with `command -v NAME`."
	}
	return exit.String()
}
