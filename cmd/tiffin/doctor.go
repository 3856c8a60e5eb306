package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var (
		image       string
		fix, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "doctor [flags]",
		Short: "Try each backend, and print the fix for what fails",
		Long: `Try each backend, or the one named: open it, create a sandbox, run a command and
ask for each limit. The exit code is 1 if none of them can run a command.

Ubuntu 24.04 lets only listed programs use user namespaces. "sudo tiffin doctor
--fix" installs Tiffin's guest program with an AppArmor profile that lists it.`,
		Args: operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if fix {
				return a.fix(ctx, asJSON)
			}
			return a.examine(ctx, image, asJSON)
		}),
	}
	cmd.Flags().StringVar(&image, "image", "", "try `IMAGE`, which needs a shell (default: each backend's)")
	cmd.Flags().BoolVar(&fix, "fix", false, "install the guest and its AppArmor profile (needs root)")
	jsonFlag(cmd, &asJSON)
	cmd.MarkFlagsMutuallyExclusive("fix", "image")
	return cmd
}

func (a *app) examine(ctx context.Context, image string, asJSON bool) error {
	names := driver.Names()
	if named := cmp.Or(a.backend, os.Getenv("TIFFIN_BACKEND")); named != "" {
		names = []string{named}
	}
	var reports []doctor.Report
	for _, name := range names {
		report := doctor.Examine(ctx, core.Options{Backend: name, Logger: a.logger}, image)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for i, check := range report.Checks {
			report.Checks[i].Error = inFlagTerms(check.Error)
		}
		reports = append(reports, report)
		if !asJSON { // now, since the next backend may be slow
			if err := a.printLines(reportLines(report)...); err != nil {
				return err
			}
		}
	}
	if asJSON {
		if err := a.printJSON(reports); err != nil {
			return err
		}
	}
	switch {
	case slices.ContainsFunc(reports, func(r doctor.Report) bool { return r.Works }):
		return nil
	case len(names) == 1:
		return fmt.Errorf("backend %s does not work on this machine", names[0])
	}
	return errors.New("no backend works on this machine")
}

func reportLines(r doctor.Report) []string {
	lines := []string{r.Backend + ": does not work"}
	if r.Works {
		lines[0] = fmt.Sprintf("%s: works (isolation %s, image %s)", r.Backend, r.Isolation, r.Image)
	}
	const indent = "        "
	for _, check := range r.Checks {
		if check.OK {
			lines = append(lines, "  ok    "+check.Name)
			continue
		}
		lines = append(lines, "  FAIL  "+check.Name)
		lines = append(lines, strings.Split(indent+indented(check.Error, indent), "\n")...)
	}
	return lines
}

func (a *app) fix(ctx context.Context, asJSON bool) error {
	installed, err := doctor.Fix(ctx, a.logger)
	if err != nil {
		return err
	}
	// The restriction does not apply to root, so a check now would show nothing.
	a.notice("installed; now run `tiffin doctor` without sudo")
	if asJSON {
		return a.printJSON(installed)
	}
	return a.printLines(installed...)
}
