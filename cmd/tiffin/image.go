package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) imageCommand() *cobra.Command {
	return family("image", "Pull, load, list and remove the images that Tiffin stores",
		a.imagePullCommand(), a.imageLoadCommand(), a.imageListCommand(), a.imageRemoveCommand())
}

// withImages calls fn with a client and the images in its state folder.
func (a *app) withImages(ctx context.Context, fn func(*core.Client, images.Store) error) error {
	return a.withClient(ctx, func(client *core.Client) error {
		if client.Capabilities().Remote {
			return errors.New("TIFFIN_URL selects a server, which pulls its own images: " +
				"add --backend " + core.ThisMachine + " for those of this machine")
		}
		return fn(client, images.Store{Home: client.Home(), Progress: a.progress()})
	})
}

func (a *app) imagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pull IMAGE...",
		Short:   "Fetch the current version of images, and print their names",
		Example: "  tiffin image pull python:3.13-slim",
		Args:    oneOrMore("IMAGE"),
		RunE: a.action(func(ctx context.Context, refs []string) error {
			return a.withImages(ctx, func(_ *core.Client, store images.Store) error {
				return a.forEach(ctx, refs, func(ref string) error {
					img, err := store.Pull(ctx, ref)
					if err != nil {
						return err
					}
					return a.printLines(img.Name)
				})
			})
		}),
	}
}

func (a *app) imageLoadCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:     "load FILE [--name NAME]",
		Short:   "Store the images in an archive (- is standard input), and print their names",
		Example: "  docker save app:1 | tiffin image load -",
		Args:    operands("FILE"),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			file := os.Stdin
			if args[0] != "-" {
				if file, err = os.Open(args[0]); err != nil {
					return err
				}
				defer file.Close()
			}
			return a.withImages(ctx, func(_ *core.Client, store images.Store) error {
				loaded, err := store.Load(ctx, file, name) // Some may be loaded despite an error.
				for _, img := range loaded {
					err = errors.Join(err, a.printLines(img.Name))
				}
				return err
			})
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "call the image `NAME` (default: its name in the archive)")
	return cmd
}

func (a *app) imageListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls [--json]",
		Short: "List the stored images",
		Args:  operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			return a.withImages(ctx, func(_ *core.Client, store images.Store) error {
				list, err := store.List()
				if err != nil {
					return err
				}
				if asJSON {
					return a.printJSON(list)
				}
				rows := [][]string{{"NAME", "ID", "ARCH", "SIZE", "AGE"}}
				for _, img := range list {
					id, age := fmt.Sprintf("%.19s", img.ID), formatSpan(time.Since(img.StoredAt))
					rows = append(rows, []string{img.Name, id, img.Arch, formatSize(img.Size()), age})
				}
				return a.printTable(rows)
			})
		}),
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (a *app) imageRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm IMAGE...",
		Short: "Remove images that no sandbox or snapshot uses",
		Args:  oneOrMore("IMAGE"),
		RunE: a.action(func(ctx context.Context, refs []string) error {
			return a.withImages(ctx, func(client *core.Client, store images.Store) error {
				outcome := a.forEach(ctx, refs, func(ref string) error {
					if img, err := store.Lookup(ref); err == nil {
						if err := checkUnused(ctx, client, img); err != nil {
							return err
						}
					}
					return store.Remove(ref)
				})
				// A sweep removes what the backend made of the images.
				if _, err := client.Sweep(ctx); err != nil {
					a.notice("%v (`tiffin prune` removes what is left)", err)
				}
				return outcome
			})
		}),
	}
}

func checkUnused(ctx context.Context, client *core.Client, img *images.Image) error {
	infos, listErr := client.ListAll(ctx, nil)
	if i := slices.IndexFunc(infos, func(info core.Info) bool { return info.Image == img.Name }); i >= 0 {
		return fmt.Errorf("sandbox %s runs on %s: kill it first", infos[i].ID, img.Name)
	}
	snapshots, err := client.Snapshots(ctx)
	if i := slices.IndexFunc(snapshots, func(s core.Snapshot) bool { return s.Image == img.Name }); i >= 0 {
		return fmt.Errorf("snapshot %s needs %s: remove it first with `tiffin snapshot rm`", snapshots[i].ID, img.Name)
	}
	return errors.Join(listErr, err)
}

// family returns a command that only holds others.
func family(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name + " COMMAND",
		Short: short,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("COMMAND is missing")
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		Run: func(*cobra.Command, []string) {}, // Cobra consults Args only if the command can run.
	}
	for _, member := range members {
		member.DisableFlagsInUseLine = true
	}
	cmd.AddCommand(members...)
	return cmd
}

// oneOrMore accepts any number of arguments but none.
func oneOrMore(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error { return operands(name)(cmd, args[:min(len(args), 1)]) }
}
