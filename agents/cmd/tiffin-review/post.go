package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/google/go-github/v84/github"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tiffin-sandbox/tiffin/agents/cmd/tiffin-review/internal/pullrequest"
	"github.com/tiffin-sandbox/tiffin/agents/review"
)

const postUsage = `Usage: tiffin-review post [flags] REPORT

Posts the JSON report in the file REPORT on a GitHub pull request, with the token in
$GITHUB_TOKEN. It runs none of the change's code. Exits with 0, or with 2 if it fails.

Flags:
`

// postTimeout bounds a post, with its waits for rate limits.
const postTimeout = 10 * time.Minute

// postSettings are what the command line of post says.
type postSettings struct {
	repository, apiURL, commit string
	number                     int
}

// runPost is the command post, and returns its exit code.
func runPost(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var s postSettings
	flags := pflag.NewFlagSet("post", pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	flags.SetOutput(io.Discard)
	flags.Func("pr", "post on the pull request `NUMBER`", positive(&s.number))
	flags.Func("commit", "refuse a report of any commit but `SHA`; with no --pr, post on its pull request",
		named(&s.commit))
	flags.Func("repository", "the repository's `OWNER/NAME` (default $GITHUB_REPOSITORY)", named(&s.repository))
	flags.Func("api-url", "the API's `URL` (default $GITHUB_API_URL, then GitHub's own)", named(&s.apiURL))

	err := flags.Parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Fprint(stdout, postUsage, flags.FlagUsages())
		return 0
	}
	var address string
	if err == nil {
		address, err = s.post(ctx, flags.Args())
	}
	switch {
	case errors.Is(err, pullrequest.ErrOutdated), errors.Is(err, pullrequest.ErrReadOnly):
		fmt.Fprintf(stderr, "tiffin-review post: nothing was posted: %v\n", err)
	case err != nil:
		fmt.Fprintf(stderr, "tiffin-review post: %v\n", err)
		return review.Inconclusive.ExitCode()
	default:
		fmt.Fprintln(stdout, address)
	}
	return 0
}

func (s postSettings) post(ctx context.Context, args []string) (string, error) {
	if len(args) != 1 {
		return "", errors.New("give one report, as saved by --output json=FILE")
	}
	target, err := s.target()
	if err != nil {
		return "", err
	}
	report, err := readReport(args[0])
	if err != nil {
		return "", err
	}
	// A fork's workflow could hand in a report that names the commit of someone else's pull request.
	if s.commit != "" {
		report.Head.Commit = cmp.Or(report.Head.Commit, s.commit)
		if report.Head.Commit != s.commit {
			return "", fmt.Errorf("the report is of %.40q, and not of %s", report.Head.Commit, s.commit)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	return pullrequest.Post(ctx, target, report)
}

func (s postSettings) target() (pullrequest.Target, error) {
	target := pullrequest.Target{Number: s.number}
	target.Owner, target.Repo, _ = strings.Cut(cmp.Or(s.repository, os.Getenv("GITHUB_REPOSITORY")), "/")
	token := strings.TrimSpace(os.Getenv("GITHUB_TOKEN"))
	address := cmp.Or(s.apiURL, os.Getenv("GITHUB_API_URL"), "https://api.github.com")
	base, err := url.Parse(strings.TrimSuffix(address, "/") + "/")
	switch {
	case target.Owner == "" || target.Repo == "":
		return target, errors.New("give the repository, as --repository OWNER/NAME")
	case s.number == 0 && s.commit == "":
		return target, errors.New("give the pull request, with --pr or --commit")
	case token == "":
		return target, errors.New("set $GITHUB_TOKEN to a token that can write to pull requests")
	case err != nil || base.Host == "":
		return target, fmt.Errorf("%q is no URL: give one such as https://github.example.com/api/v3", address)
	}
	target.Client = github.NewClient(nil).WithAuthToken(token)
	target.Client.BaseURL = base
	return target, nil
}

// maxReportSize bounds a report, which may come from a job that ran a stranger's code.
const maxReportSize = 64 << 20

func readReport(name string) (*review.Report, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxReportSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxReportSize {
		return nil, fmt.Errorf("%s is over 64 MiB, which is too large to post: read it where it was saved", name)
	}
	// This decoder replaces what it cannot read, and returns no error.
	data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	var report review.Report
	err = json.Unmarshal(data, &report)
	if report.Version > review.ReportVersion {
		return nil, fmt.Errorf("%s has version %d, which needs a later tiffin-review", name, report.Version)
	}
	if err != nil || report.Version == 0 || report.Verdict == "" {
		return nil, fmt.Errorf("%s is not a report: save one with --output json=FILE", name)
	}
	return &report, nil
}
