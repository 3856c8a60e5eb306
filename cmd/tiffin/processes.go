package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/terminal"
	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) psCommand() *cobra.Command {
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "ps ID [flags]",
		Short: "List the commands that run in a sandbox, oldest first",
		Long:  "List the commands that run in a sandbox, oldest first. A stopped sandbox has none,\nand is not woken.",
		Args:  operands("ID"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withObserver(ctx, func(client *core.Client) error {
				sb, err := client.Connect(ctx, args[0])
				if err != nil {
					return err
				}
				processes, err := listProcesses(ctx, sb)
				if err != nil {
					return err
				}
				processes = slices.DeleteFunc(processes, func(p core.ProcessInfo) bool { return p.Exit != nil && !all })
				if asJSON {
					return a.printJSON(processes)
				}
				return a.printTable(processRows(processes))
			})
		}),
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list those that have ended lately too")
	jsonFlag(cmd, &asJSON)
	return cmd
}

// listProcesses lists a sandbox's commands without waking it.
func listProcesses(ctx context.Context, sb *core.Sandbox) ([]core.ProcessInfo, error) {
	info, err := sb.Info(ctx)
	if err != nil || info.State == core.Stopped {
		return []core.ProcessInfo{}, err
	}
	return sb.Commands.List(ctx)
}

func processRows(processes []core.ProcessInfo) [][]string {
	rows := [][]string{{"PROCESS", "PID", "STATE", "AGE", "COMMAND"}}
	for _, p := range processes {
		state, command := "running", words(p.Args)
		if p.Exit != nil {
			state = p.Exit.String()
		}
		if len(p.Args) == 0 {
			command = strconv.QuoteToGraphic(p.Script)
		}
		rows = append(rows, []string{
			p.ID, strconv.Itoa(p.PID), state, formatSpan(time.Since(p.StartedAt)), command,
		})
	}
	return rows
}

// startDetached starts a command in the background, and prints its id.
func (a *app) startDetached(ctx context.Context, id string, cmd core.Command, flags attachFlags) error {
	cmd.Timeout, cmd.OpenStdin = flags.timeout, flags.Input
	if flags.Terminal {
		cmd.Terminal = &core.TerminalSize{}
	}
	return a.useSandbox(ctx, id, func(sb *core.Sandbox) error {
		p, err := sb.Commands.Start(ctx, cmd)
		if err != nil {
			return err
		}
		if p.PID() != 0 {
			return a.printLines(p.ID())
		}
		// It never ran, and its output says why.
		return a.follow(ctx, p, terminal.Options{})
	})
}

func (a *app) attachCommand() *cobra.Command {
	var input bool
	cmd := &cobra.Command{
		Use:   "attach ID PROCESS [flags]",
		Short: "Follow the output of a command that runs in a sandbox",
		Long: `Print the last 2 MiB of a command's output, and follow it until it ends. The exit
code is then the command's. Ctrl-C leaves it running. With --interactive on a
command that has a terminal, that key goes to the command, and Ctrl-] leaves it.`,
		Example: `  process=$(tiffin exec "$id" -d -- make test)
  tiffin attach "$id" "$process"`,
		Annotations: map[string]string{passesExitCode: ""},
		Args:        operands("ID", "PROCESS"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withSandbox(ctx, args[0], func(sb *core.Sandbox) error {
				processes, err := listProcesses(ctx, sb)
				if err != nil {
					return err
				}
				i := slices.IndexFunc(processes, func(p core.ProcessInfo) bool { return p.ID == args[1] })
				if i < 0 {
					return fmt.Errorf("sandbox %s has no process %s: `tiffin ps %[1]s --all` lists them",
						sb.ID(), word(args[1]))
				}
				p, err := sb.Commands.Get(ctx, args[1])
				if err != nil {
					return err
				}
				isTerminal := input && processes[i].Terminal && a.Interactive()
				return a.follow(ctx, p, terminal.Options{Input: input, Terminal: isTerminal})
			})
		}),
	}
	cmd.Flags().BoolVarP(&input, "interactive", "i", false, "pass standard input on to a command of exec -di or -dt")
	return cmd
}

// follow attaches to a command, and passes its exit code on.
func (a *app) follow(ctx context.Context, p *core.Process, opts terminal.Options) error {
	exit, err := a.Attach(ctx, p, opts)
	switch {
	case errors.Is(err, terminal.ErrDetached):
		a.notice("process %s runs on", p.ID())
		return nil
	case err != nil:
		return err
	case exit.TimedOut || exit.OutOfMemory:
		a.notice("process %s: %s", p.ID(), exit)
	}
	if exit.ExitCode != 0 {
		return exitCode(exit.ExitCode)
	}
	return nil
}
