package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot COMMAND",
		Short: "Save, list, remove and publish the file systems of sandboxes",
		Example: `  tiffin snapshot create "$id" --name ready
  tiffin run --image ready -- make test`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("COMMAND is missing")
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		Run: func(*cobra.Command, []string) {}, // so that Args is consulted
	}
	for _, sub := range []*cobra.Command{
		a.snapshotCreateCommand(), a.snapshotListCommand(), a.snapshotRemoveCommand(), a.snapshotExportCommand(), a.snapshotPushCommand(),
	} {
		sub.DisableFlagsInUseLine = true
		cmd.AddCommand(sub)
	}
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
			return a.withSandbox(ctx, args[0], func(sb *core.Sandbox) error {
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
					rows = append(rows, []string{s.ID, cmp.Or(s.Name, "-"), s.Image, formatSize(s.Size), formatSpan(time.Since(s.CreatedAt))})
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
		Args: func(cmd *cobra.Command, args []string) error {
			return operands("SNAPSHOT")(cmd, args[:min(len(args), 1)])
		},
		RunE: a.action(func(ctx context.Context, refs []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				return a.forEach(ctx, refs, func(ref string) error { return client.RemoveSnapshot(ctx, ref) })
			})
		}),
	}
}
