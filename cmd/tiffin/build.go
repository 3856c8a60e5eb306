package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/builder"
	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) buildCommand() *cobra.Command {
	var (
		opts          builder.Options
		quiet, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "build DIR [--tag NAME] [flags]",
		Short: "Build a Dockerfile with no daemon, and print the id of the snapshot",
		Long: `Build a Dockerfile with no daemon, and print the id of the snapshot. Each step runs
in a sandbox that may reach the package registries, and is cached.`,
		Example: `  tiffin build . --tag app
  tiffin run --image app -- make test`,
		Args: operands("DIR"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			if !quiet {
				opts.Log = func(line string) { fmt.Fprintln(a.Stderr, line) }
			}
			return a.withClient(ctx, func(client *core.Client) error {
				built, err := builder.Build(ctx, client, args[0], opts)
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(built)
				}
				return a.printLines(built.ID)
			})
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&opts.Tag, "tag", "t", "", "call the result `NAME`, which is then an --image")
	flags.StringVarP(&opts.File, "file", "f", "", "read the Dockerfile at `PATH` (default DIR/Dockerfile)")
	flags.StringVar(&opts.Target, "target", "", "build the `STAGE` (default: the last)")
	flags.Func("build-arg", "give an ARG a value, as `NAME=VALUE` (repeatable)", putIn(&opts.Args, parseLabel))
	flags.BoolVar(&opts.NoCache, "no-cache", false, "run every step again")
	flags.BoolVarP(&quiet, "quiet", "q", false, "show no progress")
	flags.Func("memory", "limit each step's memory to `SIZE` (default 2G)", into(&opts.Limits.Memory, parseSize))
	flags.Func("disk", "limit what each step writes to `SIZE` (default 10G)", into(&opts.Limits.Disk, parseSize))
	registerNetwork(flags, &opts.Network)
	jsonFlag(cmd, &asJSON)
	return cmd
}
