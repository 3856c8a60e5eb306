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

	"github.com/tiffin-sandbox/tiffin/adapters/remote"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/doctor"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

func (a *app) doctorCommand() *cobra.Command {
	var (
		image             string
		fix, full, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "doctor [flags]",
		Short: "Try each backend, and print the fix for what fails",
		Long: `Try each backend, or the one named: open it, create a sandbox, run a command and
ask for each limit. The exit code is 1 if none of them can run a command.

With --full, try every feature on the one backend that Tiffin would use, and
print a report for a bug ticket. The exit code is 1 if any check fails.

Ubuntu 24.04 lets only listed programs use user namespaces. "sudo tiffin doctor
--fix" installs Tiffin's guest program with an AppArmor profile that lists it.`,
		Args: operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			switch {
			case fix:
				return a.fix(ctx, asJSON)
			case full:
				return a.examineFully(ctx, image, asJSON)
			}
			return a.examine(ctx, image, asJSON)
		}),
	}
	cmd.Flags().StringVar(&image, "image", "", "try `IMAGE`, which needs a shell (default: each backend's)")
	cmd.Flags().BoolVar(&fix, "fix", false, "install the guest and its AppArmor profile (needs root)")
	cmd.Flags().BoolVar(&full, "full", false, "try every feature of one backend, and describe this machine")
	jsonFlag(cmd, &asJSON)
	cmd.MarkFlagsMutuallyExclusive("fix", "image")
	cmd.MarkFlagsMutuallyExclusive("fix", "full")
	return cmd
}

func (a *app) examine(ctx context.Context, image string, asJSON bool) error {
	names := driver.Names()
	if named := cmp.Or(a.backend, os.Getenv("TIFFIN_BACKEND")); named != "" {
		names = []string{named}
	} else if os.Getenv("TIFFIN_URL") != "" {
		names = []string{remote.Adapter{}.Name()}
	}
	var reports []doctor.Report
	for _, name := range names {
		report := doctor.Examine(ctx, core.Options{Backend: name, Logger: a.logger}, image)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		reports = append(reports, report)
		if !asJSON { // Each report is printed at once, since the next backend may be slow.
			if err := a.printLines(reportLines(report, false)...); err != nil {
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

func (a *app) examineFully(ctx context.Context, image string, asJSON bool) error {
	a.notice("checking; this takes up to a minute, and longer if an image must be pulled")
	opts := core.Options{Backend: cmp.Or(a.backend, os.Getenv("TIFFIN_BACKEND")), Logger: a.logger}
	ticket := doctor.ExamineFully(ctx, opts, image)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var lines []string
	for _, fact := range ticket.Facts {
		lines = append(lines, fmt.Sprintf("%-15s %s", fact.Name, fact.Value))
	}
	var err error
	if asJSON {
		err = a.printJSON(ticket)
	} else {
		err = a.printLines(slices.Concat(lines, []string{""}, reportLines(ticket.Report, true))...)
	}
	if err == nil && !ticket.Passed() {
		err = errors.New("a check failed")
	}
	return err
}

func reportLines(r doctor.Report, withTimes bool) []string {
	lines := []string{cmp.Or(r.Backend, "the default backend") + ": does not work"}
	if r.Works {
		lines[0] = fmt.Sprintf("%s: works (isolation %s, image %s)", r.Backend, r.Isolation, r.Image)
	}
	const indent = "        "
	for _, check := range r.Checks {
		title := check.Name
		if withTimes {
			title = fmt.Sprintf("%-24s %6.2fs", title, check.Took.Seconds())
		}
		switch {
		case check.OK:
			lines = append(lines, "  ok    "+title)
			continue
		case check.Unsupported && r.Works:
			lines = append(lines, "  n/a   "+title)
		default:
			lines = append(lines, "  FAIL  "+title)
		}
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
