package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) snapshotCommand() *cobra.Command {
	cmd := family("snapshot", "Save, list, remove and publish the file systems of sandboxes",
		a.snapshotCreateCommand(), a.snapshotListCommand(), a.snapshotRemoveCommand(),
		a.snapshotFilesCommand(), a.snapshotExportCommand(), a.snapshotPushCommand())
	cmd.Example = `  tiffin snapshot create "$id" --name ready
  tiffin run --image ready -- make test`
	return cmd
}

func (a *app) snapshotCreateCommand() *cobra.Command {
	var (
		opts   core.SnapshotOptions
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "create ID [--name NAME]",
		Short: "Save a sandbox's file system, and print the snapshot's id",
		Args:  operands("ID"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.useSandbox(ctx, args[0], func(sb *core.Sandbox) error {
				switch snapshot, err := sb.Snapshot(ctx, opts); {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(snapshot)
				default:
					return a.printLines(snapshot.ID)
				}
			})
		}),
	}
	cmd.Flags().StringVar(&opts.Name, "name", "", "call it `NAME`, which --image takes as well as the id")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (a *app) snapshotListCommand() *cobra.Command {
	var quiet, asJSON bool
	cmd := &cobra.Command{
		Use:   "ls [flags]",
		Short: "List snapshots, oldest first",
		Args:  operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				snapshots, err := client.Snapshots(ctx)
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(snapshots)
				}
				ids, rows := []string{}, [][]string{{"ID", "NAME", "IMAGE", "SIZE", "AGE"}}
				for _, s := range snapshots {
					ids = append(ids, s.ID)
					age := formatSpan(time.Since(s.CreatedAt))
					rows = append(rows, []string{s.ID, cmp.Or(s.Name, "-"), s.Image, formatSize(s.Size), age})
				}
				if quiet {
					return a.printLines(ids...)
				}
				return a.printTable(rows)
			})
		}),
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only ids")
	jsonFlag(cmd, &asJSON)
	cmd.MarkFlagsMutuallyExclusive("quiet", "json")
	return cmd
}

func (a *app) snapshotRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm SNAPSHOT...",
		Short: "Remove snapshots, by id or name",
		Args:  oneOrMore("SNAPSHOT"),
		RunE: a.action(func(ctx context.Context, refs []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				return a.forEach(ctx, refs, func(ref string) error { return client.RemoveSnapshot(ctx, ref) })
			})
		}),
	}
}
