// Tiffin-review reviews a change to a git repository in sandboxes, and reports only
// what it has reproduced.
//
//	tiffin-review [--base main] [--head HEAD] REPO
//	tiffin-review post --pr NUMBER REPORT
//
// It exits with 0 to merge, 1 to block, and 2 when it could not tell. Its manual
// is docs/review.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run is the whole command, and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) > 0 && args[0] == "post" {
		return runPost(ctx, args[1:], stdout, stderr)
	}
	var s settings
	flags := s.flags()
	err := flags.Parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Fprint(stdout, usage, flags.FlagUsages())
		return 0
	}
	if err == nil {
		err = s.finish(ctx, flags.Args(), stdin)
	}
	if err != nil {
		fmt.Fprintf(stderr, "tiffin-review: %v\nSee tiffin-review --help.\n", err)
		return review.Inconclusive.ExitCode()
	}

	report := s.review(ctx, stderr)
	if err := s.write(report, stdout, stderr); err != nil {
		fmt.Fprintf(stderr, "tiffin-review: %v\n", err)
		return review.Inconclusive.ExitCode()
	}
	return report.Verdict.ExitCode()
}

// review always returns a report, so that a CI job has one to show whatever went wrong.
func (s *settings) review(ctx context.Context, stderr io.Writer) *review.Report {
	status := startStatus(stderr, s.verbose)
	defer status.stop()
	s.OnProgress = status.set

	logger := slog.New(slog.NewTextHandler(status, &slog.HandlerOptions{Level: slog.LevelWarn}))
	client, err := core.Open(ctx, core.Options{Backend: s.backend, Logger: logger, Progress: status.transfer})
	if err != nil {
		return &review.Report{Version: review.ReportVersion, Verdict: review.Inconclusive, Doubts: []review.Note{
			{Text: "no sandbox can be made: `tiffin doctor` says what to do", Output: err.Error()},
		}}
	}
	defer client.Close()
	report, _ := review.Run(ctx, client, s.Options) // the error is among its doubts
	return report
}

func (s *settings) write(report *review.Report, stdout, stderr io.Writer) error {
	errs := []error{report.Write(stdout, s.format)}
	for _, out := range s.outputs {
		file, err := os.Create(out.file)
		if err == nil {
			err = errors.Join(report.Write(file, out.format), file.Close())
		}
		errs = append(errs, err)
	}
	if report.Fix != nil && report.Fix.Patch != "" {
		errs = append(errs, s.writePatch(report.Fix.Patch, stderr))
	}
	return errors.Join(errs...)
}

// writePatch saves the exact bytes, which the report shows escaped. By default they
// go to the temporary folder, since the current one is often the checkout.
func (s *settings) writePatch(patch string, stderr io.Writer) error {
	create := func() (*os.File, error) { return os.Create(s.fixOutput) }
	if s.fixOutput == "" {
		create = func() (*os.File, error) { return os.CreateTemp("", "tiffin-review-*.patch") }
	}
	file, err := create()
	if err != nil {
		return err
	}
	_, err = file.WriteString(patch)
	if err = errors.Join(err, file.Close()); err == nil {
		fmt.Fprintf(stderr, "tiffin-review: the patch is in %s: "+
			"read it, and then `git apply` it at the top of the checkout\n", file.Name())
	}
	return err
}
