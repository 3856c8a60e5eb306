package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

func (a *app) applyCommand() *cobra.Command {
	var (
		opts   core.ApplyOptions
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "apply ID [flags] [-- PATH...]",
		Short: "Bring the work in a sandbox's copy of --repo home to the checkout",
		Long: `Bring the work in a sandbox's copy of --repo home to the checkout: edits as edits,
and commits as commits on your branch. They are merged with your own changes, none
of which is replaced. Run it again for later work.

The exit code is 1 if anything was left out, or a file now has conflict markers.`,
		Example: `  id=$(tiffin create --repo .)
  tiffin exec "$id" -- make fmt
  tiffin apply "$id"`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.Flags().ArgsLenAtDash() == 0 {
				return errors.New("ID is missing")
			}
			return nil
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.useSandbox(ctx, args[0], func(sb *core.Sandbox) error {
				info, err := sb.Info(ctx)
				if err != nil {
					return err
				}
				opts.Paths = pathsInCheckout(cmp.Or(opts.Dir, info.RepoSource), args[1:])
				return a.apply(ctx, sb, opts, asJSON)
			})
		}),
	}
	cmd.Flags().StringVar(&opts.Dir, "to", "", "apply to the folder `DIR` (default: the one that --repo named)")
	cmd.Flags().BoolVar(&opts.Markers, "markers", false,
		"write conflict markers where you have changed the same lines (default: leave that file)")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "only list what would be applied")
	jsonFlag(cmd, &asJSON)
	return cmd
}

// pathsInCheckout turns the paths that a user typed into paths from the top of a checkout.
// Inside the checkout they begin at the current folder, as git's do.
func pathsInCheckout(checkout string, typed []string) []string {
	// A folder that cannot be found leaves the paths as they are.
	top, _ := filepath.Abs(checkout)
	top, _ = filepath.EvalSymlinks(top)
	here, _ := os.Getwd()
	here, _ = filepath.EvalSymlinks(here)
	paths := slices.Clone(typed)
	for i, name := range typed {
		if !filepath.IsAbs(name) {
			name = filepath.Join(here, name)
		}
		if inside, err := filepath.Rel(top, name); err == nil && filepath.IsLocal(inside) {
			paths[i] = inside
		}
	}
	return paths
}

// apply applies a sandbox's work, and prints what became of it.
func (a *app) apply(ctx context.Context, sb *core.Sandbox, opts core.ApplyOptions, asJSON bool) error {
	applied, err := sb.Apply(ctx, opts)
	switch {
	case !asJSON:
		err = errors.Join(err, a.printApplied(applied))
	case err == nil:
		err = a.printJSON(applied)
	}
	hasMarkers := slices.ContainsFunc(applied.Files, func(file core.AppliedFile) bool { return file.HasMarkers })
	switch {
	case err != nil:
		return err
	case len(applied.LeftOut) > 0 || hasMarkers:
		return exitCode(exitFailure)
	case isEmpty(applied):
		a.notice("%s has all the sandbox's work already", applied.Dir)
	}
	return nil
}

func isEmpty(applied core.Applied) bool {
	return len(applied.Files)+len(applied.Commits)+len(applied.LeftOut) == 0
}

// printApplied prints a line for each file and commit, and a notice for each omission.
func (a *app) printApplied(applied core.Applied) error {
	const maxOmissions = 50
	err := a.printLines(describeApplied(applied)...)
	for i, omission := range applied.LeftOut {
		if i == maxOmissions {
			a.notice("and %d more, which --json lists", len(applied.LeftOut)-i)
			break
		}
		a.notice("%s", describeOmission(omission))
	}
	a.noteIgnored(applied.Ignored)
	return err
}

func describeApplied(applied core.Applied) []string {
	var lines []string
	for _, file := range applied.Files {
		line := letterOf(file.Kind) + " " + safetext.Escape(file.Path)
		switch {
		case file.HasMarkers:
			line += " (with conflict markers)"
		case file.Merged:
			line += " (merged with your changes)"
		}
		lines = append(lines, line)
	}
	for _, commit := range applied.Commits {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("commit %.7s", commit.ID))+": "+commit.Subject)
	}
	return lines
}

func describeOmission(omission core.Omission) string {
	if omission.Path == "" {
		return omission.Reason
	}
	return "left out " + word(omission.Path) + ": " + omission.Reason
}

func (a *app) noteIgnored(count int) {
	if count > 0 {
		a.notice("new files left out, since git ignores them or they are in a virtual environment: %d", count)
	}
}
