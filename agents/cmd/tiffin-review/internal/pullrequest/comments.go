package pullrequest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-github/v84/github"

	"github.com/tiffin-sandbox/tiffin/agents/review"
)

const (
	commentMark = "<!-- tiffin-review "
	// maxComments bounds the comments on lines, suggestions aside. The summary has the rest.
	maxComments = 30
)

// postComments makes the pull request's comments on lines those of a report. It keeps those
// that still hold, and those that someone has answered.
func (p *poster) postComments(ctx context.Context, report *review.Report) error {
	files, err := collect(ctx, func() iter.Seq2[*github.CommitFile, error] {
		options := &github.ListOptions{PerPage: pageSize}
		return p.Client.PullRequests.ListFilesIter(ctx, p.Owner, p.Repo, p.Number, options)
	})
	if err != nil {
		return err
	}
	existing, err := collect(ctx, func() iter.Seq2[*github.PullRequestComment, error] {
		options := &github.PullRequestListCommentsOptions{ListOptions: github.ListOptions{PerPage: pageSize}}
		return p.Client.PullRequests.ListCommentsIter(ctx, p.Owner, p.Repo, p.Number, options)
	})
	if err != nil {
		return err
	}
	answered := make(map[int64]bool)
	for _, comment := range existing {
		answered[comment.GetInReplyTo()] = true
	}

	wanted := drafts(report.Annotations(), parseDiff(files))
	for _, old := range existing {
		if !p.isOwn(old.GetUser()) || !strings.HasPrefix(old.GetBody(), commentMark) {
			continue
		}
		// GitHub moves a comment's line along with later commits.
		i := slices.IndexFunc(wanted, func(draft *github.DraftReviewComment) bool {
			hasSameLines := draft.GetStartLine() == old.GetStartLine() && draft.GetLine() == old.GetLine()
			return hasSameLines && markOf(draft.GetBody()) == markOf(old.GetBody())
		})
		if i >= 0 {
			wanted = slices.Delete(wanted, i, i+1)
		} else if !answered[old.GetID()] {
			if err := p.deleteComment(ctx, old.GetID()); err != nil {
				return err
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	// All go in one review, which sends one notification. It neither approves nor rejects: the job's check does.
	request := &github.PullRequestReviewRequest{
		CommitID: &report.Head.Commit,
		Event:    new("COMMENT"),
		Body:     new("The summary of this review is in its own comment."),
		Comments: wanted,
	}
	return retry(ctx, func() error {
		_, _, err := p.Client.PullRequests.CreateReview(ctx, p.Owner, p.Repo, p.Number, request)
		return err
	})
}

func (p *poster) deleteComment(ctx context.Context, id int64) error {
	err := retry(ctx, func() error {
		_, err := p.Client.PullRequests.DeleteComment(ctx, p.Owner, p.Repo, id)
		return err
	})
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

func markOf(body string) string {
	mark, _, _ := strings.Cut(body, "\n")
	return mark
}

// A lineRange is the lines of the head that one hunk of a pull request's diff shows.
type lineRange struct{ first, last int }

var hunkHeader = regexp.MustCompile(`(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@`)

// parseDiff returns the lines on which GitHub takes comments, by file.
func parseDiff(files []*github.CommitFile) map[string][]lineRange {
	diff := make(map[string][]lineRange)
	for _, file := range files {
		for _, header := range hunkHeader.FindAllStringSubmatch(file.GetPatch(), -1) {
			first, _ := strconv.Atoi(header[1])
			count, _ := strconv.Atoi(cmp.Or(header[2], "1"))
			diff[file.GetFilename()] = append(diff[file.GetFilename()], lineRange{first, first + count - 1})
		}
	}
	return diff
}

// drafts returns the comments for those annotations that are worth one, and that lie in the diff:
// a single comment outside it would make GitHub refuse them all.
func drafts(annotations []review.Annotation, diff map[string][]lineRange) []*github.DraftReviewComment {
	fits := func(a review.Annotation) bool {
		isShown := slices.ContainsFunc(diff[a.File], func(r lineRange) bool {
			return r.first <= a.Line && a.Line <= a.EndLine && a.EndLine <= r.last
		})
		return isShown && len(a.Markdown()) <= maxBody
	}
	var blocking, others, suggestions []review.Annotation
	isWholeFix := true
	for _, a := range annotations {
		switch {
		case a.Replacement != nil:
			suggestions, isWholeFix = append(suggestions, a), isWholeFix && fits(a)
		case !fits(a):
		case a.Level == review.LevelError:
			blocking = append(blocking, a)
		case a.Level == review.LevelWarning && a.Rule != "test-edit", a.Rule == "unconfirmed-finding":
			others = append(others, a)
		}
	}
	chosen := slices.Concat(blocking, others)
	chosen = chosen[:min(len(chosen), maxComments)]
	if isWholeFix { // Only the whole patch was checked.
		chosen = append(chosen, suggestions...)
	}

	var comments []*github.DraftReviewComment
	for _, a := range chosen {
		comments = append(comments, draft(a))
	}
	return comments
}

func draft(a review.Annotation) *github.DraftReviewComment {
	// The mark leaves out a test's output, which varies from run to run.
	identity := a
	identity.Detail = ""
	sum := sha256.Sum256([]byte(a.File + "\x00" + identity.Markdown()))
	comment := &github.DraftReviewComment{
		Path: &a.File,
		Line: &a.EndLine,
		Side: new("RIGHT"),
		Body: new(fmt.Sprintf("%s%x -->\n%s", commentMark, sum[:8], a.Markdown())),
	}
	if a.Line < a.EndLine {
		comment.StartLine, comment.StartSide = &a.Line, comment.Side
	}
	return comment
}
