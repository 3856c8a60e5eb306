package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) lsCommand() *cobra.Command {
	var (
		labels                    map[string]string
		all, ended, quiet, asJSON bool
	)
	cmd := &cobra.Command{
		Use:     "ls [flags]",
		Aliases: []string{"list"},
		Short:   "List the running and paused sandboxes, oldest first",
		Args:    operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				if ended {
					return a.listEnded(ctx, client, labels, quiet, asJSON)
				}
				list := client.List
				if all {
					list = client.ListAll
				}
				infos, err := list(ctx, labels)
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(infos)
				case quiet:
					return a.printLines(idsOf(infos)...)
				}
				return a.printTable(listRows(infos, time.Now()))
			})
		}),
	}
	cmd.Flags().Func("label", "list only those labelled `KEY=VALUE` (repeatable: all must match)",
		putIn(&labels, parseLabel))
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list the stopped ones too")
	cmd.Flags().BoolVar(&ended, "ended", false, "list those that have ended instead, whose trails are still kept")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only ids")
	jsonFlag(cmd, &asJSON)
	cmd.MarkFlagsMutuallyExclusive("all", "ended")
	cmd.MarkFlagsMutuallyExclusive("quiet", "json")
	return cmd
}

func idsOf(infos []core.Info) []string {
	ids := make([]string, len(infos))
	for i, info := range infos {
		ids[i] = info.ID
	}
	return ids
}

func listRows(infos []core.Info, now time.Time) [][]string {
	rows := [][]string{{"ID", "NAME", "STATE", "BACKEND", "IMAGE", "AGE", "EXPIRES", "LABELS"}}
	for _, info := range infos {
		expires := "never"
		if end := endOf(info); !end.IsZero() {
			expires = formatSpan(end.Sub(now))
		}
		rows = append(rows, []string{
			info.ID, cmp.Or(info.Name, "-"), string(info.State), info.Backend, word(info.Image),
			formatSpan(now.Sub(info.CreatedAt)), expires, formatLabels(info.Labels),
		})
	}
	return rows
}

// endOf returns when a sandbox ends if it is left as it is, or zero for never.
func endOf(info core.Info) time.Time {
	end := info.KeepUntil
	expiryEnds := info.OnExpiry == "" && !info.ExpiresAt.IsZero()
	if expiryEnds && (end.IsZero() || info.ExpiresAt.Before(end)) {
		return info.ExpiresAt
	}
	return end
}

func (a *app) infoCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "info ID [flags]",
		Short: "Describe a sandbox: its isolation, limits and use of them",
		Args:  operands("ID"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withSandbox(ctx, args[0], func(sb *core.Sandbox) error {
				info, err := sb.Info(ctx)
				if err != nil {
					return err
				}
				if info.Gateway == core.GatewayHere { // That is this process, which is about to exit.
					info.Gateway = core.GatewayNone
				}
				metrics, err := sb.Metrics(ctx)
				if err != nil {
					return err
				}
				if asJSON {
					return a.printJSON(struct {
						core.Info
						Metrics core.Metrics `json:"metrics"`
					}{info, metrics})
				}
				return a.printTable(infoRows(info, metrics))
			})
		}),
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func infoRows(info core.Info, metrics core.Metrics) [][]string {
	var idle, kept string
	if info.IdleTimeout > 0 {
		idle = info.IdleTimeout.String()
	}
	if info.State == core.Stopped {
		kept = describeRetention(info)
	}
	crash := "the files are lost: only a stop keeps them"
	if info.SurvivesCrash {
		crash = "the files are kept"
	}
	rows := [][]string{
		{"ID", info.ID},
		{"Name", info.Name},
		{"State", string(info.State)},
		{"Last stop", describeStop(info.LastStop)},
		{"Backend", info.Backend},
		{"Isolation", string(info.Isolation)},
		{"Image", info.Image},
		{"Workdir", info.Workdir},
		{"User", info.User},
		{"Labels", formatLabels(info.Labels)},
	}
	for _, m := range info.Mounts {
		mode := "read-only"
		if m.Writable {
			mode = "writable"
		}
		source := word(m.Source)
		if m.Volume != "" {
			source = "volume " + m.Volume
		}
		rows = append(rows, []string{"Mount", fmt.Sprintf("%s at %s, %s", source, word(m.Target), mode)})
	}
	rows = append(rows, networkRows(info)...)
	rows = append(rows, []string{"Gateway", describeGateway(info)})
	rows = append(rows, [][]string{
		{"Created", formatTime(info.CreatedAt)},
		{"Expires", formatDeadline(info.ExpiresAt)},
		{"On expiry", string(info.OnExpiry)},
		{"Idle timeout", idle},
		{"Kept", kept},
		{"After a crash", crash},
		{"Memory limit", formatLimit(info.Limits.Memory, info.Enforced.Memory, formatSize)},
		{"CPU limit", formatLimit(info.Limits.CPUs, info.Enforced.CPUs, formatCPUs)},
		{"Process limit", formatLimit(info.Limits.PIDs, info.Enforced.PIDs, strconv.Itoa)},
		{"Disk limit", formatLimit(info.Limits.Disk, info.Enforced.Disk, formatSize)},
		{"Memory used", formatSize(metrics.Memory)},
		{"CPU time", metrics.CPUTime.Round(time.Millisecond).String()},
		{"Processes", strconv.Itoa(metrics.Processes)},
	}...)
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

func describeStop(stop core.Stop) string {
	if stop.At.IsZero() {
		return ""
	}
	return formatTime(stop.At) + ": " + stop.Reason
}

func describeGateway(info core.Info) string {
	switch info.Gateway {
	case "":
		return ""
	case core.GatewayServer:
		return "on the server"
	case core.GatewayNone:
		return "down, so there is no network (`tiffin start " + refOf(info) + "` starts it)"
	}
	return "up"
}

func formatSize(bytes int64) string { return units.BytesSize(float64(bytes)) }

func formatCPUs(cores float64) string { return fmt.Sprint(cores) }

// formatLimit gives the limit that holds, and never shows one that does not as if it did.
func formatLimit[T int | int64 | float64](wanted, enforced T, format func(T) string) string {
	switch {
	case enforced != 0:
		return format(enforced)
	case wanted != 0:
		return "none (" + format(wanted) + " by default, which is not enforced here)"
	}
	return "none"
}
