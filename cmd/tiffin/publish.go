package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tiffin-sandbox/tiffin/adapters/snapshots"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/transfer"
	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) snapshotFilesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "files SNAPSHOT",
		Short: "List every file that export or push would add to a snapshot's image",
		Long: `List every file that export or push would add to a snapshot's image. Unlike diff,
this includes what --setup, --repo and earlier snapshots put there.`,
		Example: `  tiffin snapshot files ready | grep -E 'netrc|npmrc|\.env'`,
		Args:    operands("SNAPSHOT"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				paths, err := snapshots.Files(ctx, client, args[0])
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(paths)
				}
				return a.printLines(paths...)
			})
		}),
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (a *app) snapshotExportCommand() *cobra.Command {
	var tag string
	cmd := &cobra.Command{
		Use:   "export SNAPSHOT FILE [--tag NAME]",
		Short: "Write a snapshot and its image as an OCI archive, or with - to standard output",
		Example: `  tiffin snapshot export ready ready.tar
  tiffin snapshot export ready - --tag app:ready | docker load`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 && args[1] == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("standard output is a terminal: redirect it, or name a file")
			}
			return operands("SNAPSHOT", "FILE")(cmd, args)
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				if args[1] == "-" {
					return snapshots.Export(ctx, client, args[0], tag, a.Stdout)
				}
				return replaceFile(args[1], func(file *os.File) error {
					return snapshots.Export(ctx, client, args[0], tag, file)
				})
			})
		}),
	}
	cmd.Flags().StringVar(&tag, "tag", "", "call the image `NAME` (default tiffin-snapshot:SNAPSHOT)")
	return cmd
}

// replaceFile leaves what is at path as it is unless write succeeds.
func replaceFile(path string, write func(*os.File) error) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return errors.New(word(path) + " is a folder: name a file")
	}
	if err := transfer.CheckReplaceable(path); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".tiffin-*")
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func (a *app) snapshotPushCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "push SNAPSHOT IMAGE",
		Short:   "Send a snapshot to a registry as an image, and print its reference by digest",
		Example: `  tiffin snapshot push ready registry.example.com/team/app:ready`,
		Args:    operands("SNAPSHOT", "IMAGE"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				pushed, err := snapshots.Push(ctx, client, args[0], args[1])
				if err != nil {
					return err
				}
				return a.printLines(pushed)
			})
		}),
	}
}
