package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/flagnames"
	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) createCommand() *cobra.Command {
	var (
		sandbox sandboxFlags
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "create [flags]",
		Short: "Create a sandbox that outlives this command, and print its id",
		Example: `  tiffin create --name api --repo .
  id=$(tiffin create --ttl 1h --label job=42)`,
		Args: func(cmd *cobra.Command, args []string) error {
			return cmp.Or(operands()(cmd, args), sandbox.validate())
		},
		RunE: a.action(func(ctx context.Context, _ []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				sb, err := client.Create(ctx, a.specWithCopies(&sandbox))
				if err != nil {
					return err
				}
				if err := a.handOver(ctx, sb, asJSON); err != nil {
					return errors.Join(err, sb.Kill(ctx)) // nobody has its id
				}
				return nil
			})
		}),
	}
	sandbox.register(cmd.Flags())
	jsonFlag(cmd, &asJSON)
	return cmd
}

// handOver leaves a new sandbox to the user.
func (a *app) handOver(ctx context.Context, sb *core.Sandbox, asJSON bool) error {
	if err := a.leaveGateway(ctx, sb); err != nil {
		return err
	}
	return a.printSandbox(ctx, sb, asJSON)
}

// printSandbox prints a new sandbox's id, or with asJSON its record.
func (a *app) printSandbox(ctx context.Context, sb *core.Sandbox, asJSON bool) error {
	if !asJSON {
		return a.printLines(sb.ID())
	}
	info, err := sb.Info(ctx)
	if err != nil {
		return err
	}
	return a.printJSON(info)
}

func (a *app) renewCommand() *cobra.Command {
	var (
		ttl    time.Duration
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:     "renew ID [--ttl DURATION]",
		Short:   "Restart a sandbox's time to live, and print when it expires",
		Example: `  tiffin renew "$id" --ttl 2h`,
		Args:    operands("ID"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withSandbox(ctx, args[0], func(sb *core.Sandbox) error {
				deadline, err := sb.Renew(ctx, ttl)
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printSandbox(ctx, sb, true)
				}
				return a.printLines(formatDeadline(deadline))
			})
		}),
	}
	cmd.Flags().Func("ttl", "expire `DURATION` from now, or none (default: the sandbox's last TTL)",
		into(&ttl, parseTTL))
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop ID...",
		Short: "End the processes of sandboxes, and keep their files",
		Long: `End the processes of sandboxes, and write their files to the disk. A stopped
sandbox takes no memory, and wakes when a command needs it.`,
		Args: oneOrMore("ID"),
		RunE: a.action(func(ctx context.Context, ids []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				return a.forEach(ctx, ids, func(id string) error { return client.Stop(ctx, id, "") })
			})
		}),
	}
}

func (a *app) startCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "start ID...",
		Short: "Wake stopped sandboxes, and run their entrypoints again",
		Args:  oneOrMore("ID"),
		RunE: a.action(func(ctx context.Context, ids []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				return a.forEach(ctx, ids, func(id string) error {
					sb, err := client.Start(ctx, id)
					if err != nil {
						return err
					}
					defer sb.Close()
					return a.passGatewayOn(ctx, sb, true)
				})
			})
		}),
	}
}

func (a *app) pauseCommand() *cobra.Command {
	return a.stateCommand("pause", "Freeze the processes of sandboxes", (*core.Sandbox).Pause)
}

func (a *app) resumeCommand() *cobra.Command {
	return a.stateCommand("resume", "Thaw paused sandboxes, or wake stopped ones", (*core.Sandbox).Resume)
}

func (a *app) stateCommand(name, short string, change func(*core.Sandbox, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use:   name + " ID...",
		Short: short,
		Args:  oneOrMore("ID"),
		RunE: a.action(func(ctx context.Context, ids []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				return a.forEach(ctx, ids, func(id string) error {
					sb, err := client.Connect(ctx, id)
					if err != nil {
						return err
					}
					return a.keepingGateway(ctx, sb, func() error { return change(sb, ctx) })
				})
			})
		}),
	}
}

func (a *app) killCommand() *cobra.Command {
	var (
		all    bool
		labels map[string]string
	)
	cmd := &cobra.Command{
		Use:   "kill {ID... | --label KEY=VALUE | --all}",
		Short: "End sandboxes and remove their files",
		Args: func(_ *cobra.Command, ids []string) error {
			switch selected := all || labels != nil; {
			case len(ids) == 0 && !selected:
				return errors.New("ID is missing")
			case len(ids) > 0 && selected, all && labels != nil:
				return errors.New("give only one of ids, --label and --all")
			}
			return nil
		},
		RunE: a.action(func(ctx context.Context, ids []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				if len(ids) > 0 {
					return a.forEach(ctx, ids, func(id string) error { return client.Kill(ctx, id) })
				}
				infos, err := client.ListAll(ctx, labels)
				if err != nil {
					return err
				}
				return a.forEach(ctx, idsOf(infos), func(id string) error {
					if err := client.Kill(ctx, id); !errors.Is(err, core.ErrNotFound) {
						return err
					}
					return nil // The sandbox ended after it was listed.
				})
			})
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "kill every sandbox, the stopped ones too")
	cmd.Flags().Func("label", "kill the sandboxes labelled `KEY=VALUE` (repeatable: all must match)",
		putIn(&labels, parseLabel))
	return cmd
}

// forEach calls fn with each id. A failure is reported, and stops no other.
func (a *app) forEach(ctx context.Context, ids []string, fn func(id string) error) (outcome error) {
	for _, id := range ids {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := fn(id); err != nil {
			a.notice("%s", flagnames.Message(err))
			outcome = exitCode(exitFailure)
		}
	}
	return outcome
}
