// Package pullrequest posts a review's report on a GitHub pull request: one summary that later
// posts update, and comments on the lines of the diff.
package pullrequest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v84/github"

	"github.com/tiffin-sandbox/tiffin/agents/review"
)

// These say why nothing was posted, where nobody is at fault.
var (
	ErrOutdated = errors.New("the pull request's head is not the commit that was reviewed")
	ErrReadOnly = errors.New("the pull request is from a fork, and the token can only read")
)

const (
	summaryMark = "<!-- tiffin-review -->\n"
	// maxBody leaves room for a mark and a remark within GitHub's 65,536 characters.
	maxBody  = 60_000
	pageSize = 100
	// maxAttempts is how often a call is made that meets a rate limit.
	maxAttempts = 5
)

// A Target is a pull request.
type Target struct {
	Client      *github.Client
	Owner, Repo string
	// Number, if zero, is that of the open pull request whose head was reviewed.
	Number int
}

// A poster is the state of one post.
type poster struct {
	Target
	// login is the token's user. It is empty for the token of an app or a workflow, which has none.
	login string
}

// Post brings a pull request up to date with a report, and returns the address of the summary.
// It is safe to repeat. It waits out rate limits for as long as ctx lasts.
func Post(ctx context.Context, target Target, report *review.Report) (string, error) {
	p := &poster{Target: target}
	pull, err := p.find(ctx, report.Head.Commit)
	if err != nil {
		return "", err
	}
	p.Number = pull.GetNumber()
	// A review that failed at the start names no commit. Its summary must still replace an older pass.
	if commit := report.Head.Commit; commit != "" && commit != pull.GetHead().GetSHA() {
		return "", ErrOutdated
	}
	if err := p.identify(ctx); err != nil {
		return "", fmt.Errorf("find the token's user: %w", err)
	}

	address, err := p.postSummary(ctx, report)
	isFork := pull.GetHead().GetRepo().GetID() != pull.GetBase().GetRepo().GetID()
	switch {
	case hasStatus(err, http.StatusForbidden) && isFork:
		return "", ErrReadOnly
	case hasStatus(err, http.StatusForbidden):
		return "", fmt.Errorf("post the summary: %w: give the token the permission `pull-requests: write`", err)
	case err != nil:
		return "", fmt.Errorf("post the summary: %w", err)
	}
	if report.Head.Commit == "" {
		return address, nil
	}
	if err := p.postComments(ctx, report); err != nil {
		return address, fmt.Errorf("comment on the lines: %w", err)
	}
	return address, nil
}

// find returns the pull request.
func (p *poster) find(ctx context.Context, commit string) (pull *github.PullRequest, err error) {
	if p.Number != 0 {
		err = retry(ctx, func() (err error) {
			pull, _, err = p.Client.PullRequests.Get(ctx, p.Owner, p.Repo, p.Number)
			return err
		})
		return pull, err
	}
	open, err := collect(ctx, func() iter.Seq2[*github.PullRequest, error] {
		options := &github.PullRequestListOptions{State: "open", ListOptions: github.ListOptions{PerPage: pageSize}}
		return p.Client.PullRequests.ListIter(ctx, p.Owner, p.Repo, options)
	})
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(open, func(pull *github.PullRequest) bool { return pull.GetHead().GetSHA() != commit })
	switch len(found) {
	case 0:
		return nil, ErrOutdated
	case 1:
		return found[0], nil
	}
	// They may have different bases, and the report is of only one.
	return nil, fmt.Errorf("pull requests %d and %d both end at that commit: choose one with --pr",
		found[0].GetNumber(), found[1].GetNumber())
}

func (p *poster) identify(ctx context.Context) error {
	err := retry(ctx, func() error {
		user, _, err := p.Client.Users.Get(ctx, "")
		p.login = user.GetLogin()
		return err
	})
	if hasStatus(err, http.StatusForbidden) {
		return nil
	}
	return err
}

// isOwn reports whether a comment by a user may be an earlier post's. Anyone can type a mark.
func (p *poster) isOwn(user *github.User) bool {
	if p.login == "" {
		return user.GetType() == "Bot"
	}
	return user.GetLogin() == p.login
}

func (p *poster) postSummary(ctx context.Context, report *review.Report) (string, error) {
	var text strings.Builder
	if err := report.Write(&text, review.Markdown); err != nil {
		return "", err
	}
	summary := &github.IssueComment{Body: new(summaryMark + fit(text.String()))}
	comments, err := collect(ctx, func() iter.Seq2[*github.IssueComment, error] {
		options := &github.IssueListCommentsOptions{ListOptions: github.ListOptions{PerPage: pageSize}}
		return p.Client.Issues.ListCommentsIter(ctx, p.Owner, p.Repo, p.Number, options)
	})
	if err != nil {
		return "", err
	}
	var posted *github.IssueComment
	err = retry(ctx, func() (err error) {
		for _, old := range comments {
			if p.isOwn(old.GetUser()) && strings.HasPrefix(old.GetBody(), summaryMark) {
				posted, _, err = p.Client.Issues.EditComment(ctx, p.Owner, p.Repo, old.GetID(), summary)
				return err
			}
		}
		posted, _, err = p.Client.Issues.CreateComment(ctx, p.Owner, p.Repo, p.Number, summary)
		return err
	})
	return posted.GetHTMLURL(), err
}

// fit shortens Markdown that is too long for a comment. It cuts at the end of a line, so that
// nothing in a code span comes loose.
func fit(text string) string {
	if len(text) <= maxBody {
		return text
	}
	kept := text[:strings.LastIndex(text[:maxBody], "\n")+1]
	return "This is too long to show whole. The job's report has the rest.\n\n" + kept
}

// collect returns the items of all the pages of a list.
func collect[T any](ctx context.Context, list func() iter.Seq2[T, error]) (items []T, err error) {
	err = retry(ctx, func() error {
		items = nil
		for item, err := range list() {
			if err != nil {
				return err
			}
			items = append(items, item)
		}
		return nil
	})
	return items, err
}

// retry repeats a call that a rate limit refused, once that has passed.
func retry(ctx context.Context, call func() error) error {
	for attempt := 1; ; attempt++ {
		err := call()
		wait, isLimited := waitFor(err)
		if !isLimited || attempt == maxAttempts {
			return err
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
			return fmt.Errorf("%w: post again in %s", err, wait.Round(time.Second))
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// waitFor returns how long GitHub asks a client to wait after an error, if it is a rate limit's.
func waitFor(err error) (time.Duration, bool) {
	if primary, ok := errors.AsType[*github.RateLimitError](err); ok {
		return time.Until(primary.Rate.Reset.Time) + time.Second, true // The time is rounded down.
	}
	secondary, ok := errors.AsType[*github.AbuseRateLimitError](err)
	if ok && secondary.RetryAfter != nil {
		return *secondary.RetryAfter, true
	}
	return time.Minute, ok || hasStatus(err, http.StatusTooManyRequests)
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*github.ErrorResponse](err)
	return ok && refusal.Response.StatusCode == status
}
