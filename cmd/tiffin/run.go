package main

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tiffin-sandbox/tiffin/core"
)

const exitCodeHelp = `The exit code is the command's: 128+n if signal n ended it, 124 if it timed out,
126 if it cannot be run and 127 if it is not found. 125 is Tiffin's own failure.`

const keptHelp = `A sandbox that has a --name, or whose copy of --repo has changed, only stops.`

func (a *app) runCommand() *cobra.Command {
	var (
		sandbox sandboxFlags
		attach  attachFlags
	)
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run one command in a new sandbox",
		Long:  "Run one command in a new sandbox, which ends with it.\n" + keptHelp + "\n\n" + exitCodeHelp,
		Example: `  tiffin run -- python3 -c 'print(6*7)'
  tiffin run --copy .:/workspace --memory 512M --timeout 5m -- make test`,
		Annotations: map[string]string{passesExitCode: ""},
		Args: func(_ *cobra.Command, args []string) error {
			return cmp.Or(checkArgv(args), sandbox.validate())
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			debug.SetGCPercent(400) // the heap stays small, and its first collection would fall into the start
			return a.runInNew(ctx, &sandbox, core.Command{Args: args}, attach)
		}),
	}
	cmd.Flags().SetInterspersed(false) // flags after the command's name are its own
	sandbox.register(cmd.Flags())
	attach.register(cmd.Flags())
	return cmd
}

func (a *app) execCommand() *cobra.Command {
	var (
		process processFlags
		attach  attachFlags
		argv    []string
		detach  bool
	)
	cmd := &cobra.Command{
		Use:         "exec ID [flags] -- COMMAND [ARG...]",
		Short:       "Run a command in an existing sandbox",
		Long:        "Run a command in an existing sandbox.\n\n" + exitCodeHelp,
		Example:     `  tiffin exec "$id" --timeout 30s -- sh -c 'ls | wc -l'`,
		Annotations: map[string]string{passesExitCode: ""},
		Args: func(cmd *cobra.Command, args []string) error {
			flags := cmd.Flags()
			if len(args) == 0 || flags.ArgsLenAtDash() == 0 {
				return errors.New("ID is missing")
			}
			// Parsing stopped at the id. Take the flags between it and the command.
			if err := flags.Parse(args[1:]); err != nil {
				return err
			}
			if flags.Changed("help") {
				return pflag.ErrHelp
			}
			argv = flags.Args()
			return checkArgv(argv)
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			command := process.apply(core.Command{Args: argv})
			if detach {
				return a.startDetached(ctx, args[0], command, attach)
			}
			return a.runInExisting(ctx, args[0], command, attach)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "run it in the background, and print its id")
	process.register(cmd.Flags())
	attach.register(cmd.Flags())
	return cmd
}

func (a *app) shellCommand() *cobra.Command {
	var (
		sandbox sandboxFlags
		attach  attachFlags
	)
	cmd := &cobra.Command{
		Use:   "shell [ID] [flags]",
		Short: "Open an interactive shell in a sandbox",
		Long: `Open bash, or sh if the image has no bash. Without an id, the shell gets a new
sandbox, which ends with it. If standard input is not a terminal, the shell
reads its commands from there.
` + keptHelp,
		Annotations: map[string]string{passesExitCode: ""},
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return sandbox.validate()
			}
			return cmp.Or(operands("ID")(cmd, args), sandbox.refuse())
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			shell := core.Shell(`exec "${BASH:-sh}"`)
			attach.Input, attach.Terminal = true, a.Interactive()
			if len(args) == 0 {
				return a.runInNew(ctx, &sandbox, shell, attach)
			}
			return a.runInExisting(ctx, args[0], sandbox.apply(shell), attach)
		}),
	}
	sandbox.register(cmd.Flags())
	attach.registerTimeout(cmd.Flags())
	return cmd
}

func checkArgv(argv []string) error {
	if len(argv) == 0 || argv[0] == "" {
		return errors.New("COMMAND is missing")
	}
	return nil
}

func (a *app) runInNew(ctx context.Context, sandbox *sandboxFlags, cmd core.Command, flags attachFlags) error {
	return a.withClient(ctx, func(client *core.Client) error {
		spec := owned(a.specWithCopies(sandbox))
		sb, err := client.Create(ctx, spec)
		if err != nil {
			return err
		}
		outcome := a.attach(ctx, sb, cmd, flags)
		if err := a.putAway(ctx, sb, spec); err != nil {
			a.notice("%v", err) // Only a notice: it must not hide the outcome of the work.
		}
		return outcome
	})
}

func (a *app) runInExisting(ctx context.Context, id string, cmd core.Command, flags attachFlags) error {
	return a.useSandbox(ctx, id, func(sb *core.Sandbox) error { return a.attach(ctx, sb, cmd, flags) })
}

// attach runs cmd in the foreground, and explains an end that it did not choose.
func (a *app) attach(ctx context.Context, sb *core.Sandbox, cmd core.Command, flags attachFlags) error {
	cmd.Timeout = flags.timeout
	stopReporting := a.reportRefusals(sb, flags.Terminal)
	exit, err := a.Run(ctx, sb, cmd, flags.Options)
	stopReporting()
	switch {
	case errors.Is(err, core.ErrPaused):
		return errors.New("the sandbox is paused: run `tiffin resume " + sb.ID() + "`")
	case err != nil:
		return err
	case exit.TimedOut:
		a.notice("the command timed out after %s and was killed (--timeout)", cmd.Timeout)
	case exit.OutOfMemory:
		limit := ""
		if info, err := sb.Info(ctx); err == nil && info.Enforced.Memory > 0 {
			limit = " at the sandbox's limit of " + formatSize(info.Enforced.Memory)
		}
		a.notice("the command ran out of memory%s (--memory)", limit)
	}
	if exit.ExitCode != 0 {
		return exitCode(exit.ExitCode)
	}
	return nil
}
