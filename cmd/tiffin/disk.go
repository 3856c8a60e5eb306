package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/core"
)

// usageImage is the kind of a stored image, which core does not know of.
const usageImage core.UsageKind = "image"

// usageKinds are in the order of df's summary.
var usageKinds = []core.UsageKind{
	core.UsageSandbox, core.UsageSnapshot, core.UsageSetup, core.UsageVolume, core.UsageTrail, usageImage,
	core.UsageCache,
}

func (a *app) dfCommand() *cobra.Command {
	var verbose, asJSON bool
	cmd := &cobra.Command{
		Use:   "df [flags]",
		Short: "Show what takes the disk",
		Long: `Show what sandboxes, snapshots, set-up results, volumes, audit trails, images and
the backend's caches take, and how much of that prune would free. A size that ends
in "+" leaves out what the backend cannot measure. No sandbox is woken.`,
		Args: operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				usage, err := diskUsage(ctx, client)
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(usage)
				case verbose:
					return a.printTable(usageRows(usage))
				}
				return a.printTable(usageSummary(usage))
			})
		}),
	}
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "list each thing, largest first")
	jsonFlag(cmd, &asJSON)
	return cmd
}

// diskUsage returns what each stored thing takes, largest first.
func diskUsage(ctx context.Context, client *core.Client) ([]core.Usage, error) {
	usage, err := client.DiskUsage(ctx)
	if err != nil {
		return nil, err
	}
	var stored []*images.Image
	if !client.Capabilities().Remote {
		stored, err = images.Store{Home: client.Home()}.List()
	}
	counted := make(map[string]bool) // Images share layers.
	for _, img := range stored {
		item := core.Usage{Kind: usageImage, Name: img.Name}
		for _, layer := range img.Layers {
			if !counted[layer.Path] {
				item.Bytes += layer.Size
			}
			counted[layer.Path] = true
		}
		usage = append(usage, item)
	}
	slices.SortStableFunc(usage, func(a, b core.Usage) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return usage, err
}

func usageRows(usage []core.Usage) [][]string {
	rows := [][]string{{"KIND", "ID", "NAME", "SIZE", "UNUSED"}}
	for _, item := range usage {
		unused := ""
		if item.Unused {
			unused = "yes"
		}
		rows = append(rows, []string{
			string(item.Kind), cmp.Or(item.ID, "-"), cmp.Or(item.Name, "-"), formatUsage(item), unused,
		})
	}
	return rows
}

func usageSummary(usage []core.Usage) [][]string {
	rows := [][]string{{"KIND", "COUNT", "SIZE", "UNUSED"}}
	for _, kind := range usageKinds {
		var count int
		var total core.Usage
		var unused int64
		for _, item := range usage {
			if item.Kind != kind {
				continue
			}
			count++
			total.Bytes += item.Bytes
			total.Incomplete = total.Incomplete || item.Incomplete
			if item.Unused {
				unused += item.Bytes
			}
		}
		rows = append(rows, []string{string(kind), strconv.Itoa(count), formatUsage(total), formatSize(unused)})
	}
	return rows
}

func formatUsage(item core.Usage) string {
	if item.Incomplete {
		return formatSize(item.Bytes) + "+"
	}
	return formatSize(item.Bytes)
}

func (a *app) pruneCommand() *cobra.Command {
	var keepLogs, dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:   "prune [flags]",
		Short: "Remove what is left of ended sandboxes, and unused set-up results",
		Long: `Remove what is left of sandboxes that have ended, and print their ids. Also delete
their audit trails, the results of --setup that no sandbox uses, interrupted pulls
and the layers of no image. Running, paused and stopped sandboxes are not touched.`,
		Example: `  tiffin prune --dry-run`,
		Args:    operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				if dryRun {
					return a.printUnused(ctx, client, keepLogs, asJSON)
				}
				removed, err := prune(ctx, client, keepLogs) // Some may be removed despite an error.
				if asJSON {
					return errors.Join(err, a.printJSON(removed))
				}
				return errors.Join(err, a.printLines(removed...))
			})
		}),
	}
	cmd.Flags().BoolVar(&keepLogs, "keep-logs", false, "keep recent audit trails")
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "list what would be deleted, and delete nothing")
	jsonFlag(cmd, &asJSON)
	return cmd
}

// findUnused returns what prune would delete.
func findUnused(ctx context.Context, client *core.Client, keepLogs bool) ([]core.Usage, error) {
	usage, err := client.DiskUsage(ctx)
	return slices.DeleteFunc(usage, func(item core.Usage) bool {
		return !item.Unused || keepLogs && item.Kind == core.UsageTrail
	}), err
}

func (a *app) printUnused(ctx context.Context, client *core.Client, keepLogs, asJSON bool) error {
	unused, err := findUnused(ctx, client, keepLogs)
	switch {
	case err != nil:
		return err
	case asJSON:
		return a.printJSON(unused)
	case len(unused) == 0:
		return nil
	}
	return a.printTable(usageRows(unused))
}

// prune deletes what is unused, and returns the ids of the sandboxes that it has removed.
func prune(ctx context.Context, client *core.Client, keepLogs bool) ([]string, error) {
	switch isRemote := client.Capabilities().Remote; {
	case isRemote && keepLogs:
		return nil, errors.New("a server prunes a key's trails along with the rest: leave out --keep-logs")
	case isRemote:
		return client.Prune(ctx)
	}
	store := images.Store{Home: client.Home()}
	if !keepLogs {
		removed, err := client.Prune(ctx)
		return removed, errors.Join(err, store.Prune())
	}
	removed, sweepErr := client.Sweep(ctx)
	unused, err := findUnused(ctx, client, keepLogs)
	for _, item := range unused {
		if item.Kind == core.UsageSetup {
			err = errors.Join(err, client.RemoveSnapshot(ctx, item.Name))
		}
	}
	return removed, errors.Join(sweepErr, err, store.Prune())
}
