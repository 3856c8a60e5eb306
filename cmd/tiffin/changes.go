package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) diffCommand() *cobra.Command {
	var patch, asJSON bool
	cmd := &cobra.Command{
		Use:   "diff ID [--patch]",
		Short: "List what has changed in a sandbox's files",
		Long: `List the paths that were added (A), modified (M) or deleted (D) since the sandbox
was created. Mounts are left out.`,
		Example: `  id=$(tiffin create --repo .)
  tiffin exec "$id" -- make fmt
  tiffin diff "$id" --patch | git apply`,
		Args: operands("ID"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.useSandbox(ctx, args[0], func(sb *core.Sandbox) error {
				if err := a.noteMounts(ctx, sb, "not compared"); err != nil {
					return err
				}
				if patch {
					return a.printPatch(ctx, sb)
				}
				changes, err := sb.Diff(ctx)
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(changes)
				}
				lines := make([]string, len(changes))
				for i, c := range changes {
					lines[i] = letterOf(c.Kind) + " " + c.Path
					if c.Mode.IsDir() {
						lines[i] += "/"
					}
				}
				return a.printLines(lines...)
			})
		}),
	}
	cmd.Flags().BoolVar(&patch, "patch", false, "print the changes to the copy of --repo, as a patch for git apply")
	jsonFlag(cmd, &asJSON)
	cmd.MarkFlagsMutuallyExclusive("patch", "json")
	return cmd
}

// letterOf returns the letter by which git shows a kind of change.
func letterOf(kind core.ChangeKind) string { return strings.ToUpper(string(kind[:1])) }

// noteMounts names on standard error a sandbox's writable mounts, which a diff or a
// rollback does not cover.
func (a *app) noteMounts(ctx context.Context, sb *core.Sandbox, omission string) error {
	info, err := sb.Info(ctx)
	if err != nil {
		return err
	}
	for _, mount := range info.Mounts {
		if mount.Writable {
			writeNotice(a.Stderr, mount.Target+" is mounted, so it is "+omission)
		}
	}
	return nil
}

// printPatch writes the patch byte for byte, except to a terminal, which the
// sandbox's files must not steer.
func (a *app) printPatch(ctx context.Context, sb *core.Sandbox) error {
	ignored := 0
	defer func() { a.noteIgnored(ignored) }()
	opts := core.PatchOptions{OnIgnored: func(string) { ignored++ }}
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		return sb.Patch(ctx, a.Stdout, opts)
	}
	var patch strings.Builder
	opts.NoBinary = true
	if err := sb.Patch(ctx, &patch, opts); err != nil {
		return err
	}
	var lines []string
	for line := range strings.Lines(patch.String()) {
		lines = append(lines, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
	return a.printLines(lines...)
}

func (a *app) forkCommand() *cobra.Command {
	var (
		opts   core.ForkOptions
		count  int
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:     "fork ID [flags]",
		Short:   "Copy a sandbox's files and settings to a new one, and print its id",
		Example: `  try=$(tiffin fork "$id" --label attempt=2)`,
		Args:    operands("ID"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.useSandbox(ctx, args[0], func(sb *core.Sandbox) error {
				forks, err := sb.ForkMany(ctx, count, opts)
				for _, fork := range forks {
					if err == nil {
						err = a.handOver(ctx, fork, asJSON)
					}
					if err != nil { // Nobody has its id.
						err = errors.Join(err, fork.Kill(ctx))
					}
				}
				return err
			})
		}),
	}
	cmd.Flags().IntVar(&count, "count", 1, "make `N` copies of the same moment, and print an id a line")
	cmd.Flags().StringVar(&opts.Name, "name", "", "call the copy `NAME`")
	cmd.Flags().Func("ttl", "end the copy after `DURATION`, or none (default: the source's last TTL)",
		into(&opts.TTL, parseTTL))
	cmd.Flags().Func("label", "also label the copy with `KEY=VALUE` (repeatable)", putIn(&opts.Labels, parseLabel))
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (a *app) rollbackCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rollback ID SNAPSHOT",
		Short: "End a sandbox's processes and put its files back as they are in a snapshot",
		Args:  operands("ID", "SNAPSHOT"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.useSandbox(ctx, args[0], func(sb *core.Sandbox) error {
				if err := sb.Rollback(ctx, args[1]); err != nil {
					return err
				}
				return a.noteMounts(ctx, sb, "not restored")
			})
		}),
	}
}
