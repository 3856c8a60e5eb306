package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"
)

const (
	githubToken = "the-token"
	headCommit  = "1111111111111111111111111111111111111111"
)

// A fakeGitHub stands in for the pull request 7 of team/app. Its routes, fields, statuses and paging
// follow GitHub's OpenAPI description. What that leaves unsaid, such as the refusal of a line outside
// the diff, follows errors that GitHub's users have published.
type fakeGitHub struct {
	mu sync.Mutex
	// login is the token's user, or empty for a workflow's token.
	login            string
	isFork, readOnly bool
	// twin, if not zero, is another pull request of the same commit.
	twin int
	// patches are the hunk headers of each file, in order. shown says which lines those allow.
	patches [][2]string
	shown   map[string][][2]int
	// limits holds, by the start of a route, the kind of rate limit that its next call meets.
	limits       map[string]string
	blockedUntil time.Time

	issueComments, reviewComments []*ghComment
	reviews, lastID               int
}

type ghUser struct {
	Login string `json:"login"`
	Type  string `json:"type"`
}

type ghComment struct {
	ID        int    `json:"id"`
	URL       string `json:"html_url"`
	User      ghUser `json:"user"`
	Body      string `json:"body"`
	Path      string `json:"path,omitempty"`
	Line      int    `json:"line,omitempty"`
	Side      string `json:"side,omitempty"`
	StartLine int    `json:"start_line,omitempty"`
	StartSide string `json:"start_side,omitempty"`
	InReplyTo int    `json:"in_reply_to_id,omitempty"`
}

type ghObject = map[string]any

// start serves the API, and points the command at it.
func (g *fakeGitHub) start(t *testing.T) {
	mux := http.NewServeMux()
	for route, handle := range map[string]func(http.ResponseWriter, *http.Request) (int, any){
		"GET /user":                                  g.getUser,
		"GET /repos/team/app/pulls":                  g.listPulls,
		"GET /repos/team/app/pulls/7":                func(http.ResponseWriter, *http.Request) (int, any) { return 200, g.pull(7) },
		"GET /repos/team/app/pulls/7/files":          g.listFiles,
		"GET /repos/team/app/pulls/7/comments":       func(w http.ResponseWriter, r *http.Request) (int, any) { return page(w, r, g.reviewComments) },
		"POST /repos/team/app/pulls/7/reviews":       g.createReview,
		"DELETE /repos/team/app/pulls/comments/{id}": g.deleteReviewComment,
		"GET /repos/team/app/issues/7/comments":      func(w http.ResponseWriter, r *http.Request) (int, any) { return page(w, r, g.issueComments) },
		"POST /repos/team/app/issues/7/comments":     g.writeIssueComment,
		"PATCH /repos/team/app/issues/comments/{id}": g.writeIssueComment,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			g.mu.Lock()
			defer g.mu.Unlock()
			if time.Now().Before(g.blockedUntil) {
				t.Errorf("%s came before the rate limit had passed", route)
			}
			status, body := g.refusal(w, r, route)
			if status == 0 {
				status, body = handle(w, r)
			}
			w.Header().Set("Content-Type", "application/json; charset=utf-8")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	t.Setenv("GITHUB_API_URL", server.URL)
	t.Setenv("GITHUB_REPOSITORY", "team/app")
	t.Setenv("GITHUB_TOKEN", githubToken)
}

func (g *fakeGitHub) refusal(w http.ResponseWriter, r *http.Request, route string) (int, any) {
	const docs = "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api"
	limit := g.limits[route]
	delete(g.limits, route)
	switch {
	case r.Header.Get("Authorization") != "Bearer "+githubToken:
		return 401, ghObject{"message": "Bad credentials"}
	case limit == "secondary":
		g.blockedUntil = time.Now().Add(time.Second)
		w.Header().Set("Retry-After", "1")
		return 403, ghObject{"message": "You have exceeded a secondary rate limit.", "documentation_url": docs + "#about-secondary-rate-limits"}
	case limit != "":
		wait, _ := time.ParseDuration(limit)
		g.blockedUntil = time.Now().Add(wait).Truncate(time.Second)
		w.Header().Set("X-RateLimit-Limit", "1000")
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset", fmt.Sprint(g.blockedUntil.Unix()))
		return 403, ghObject{"message": "API rate limit exceeded", "documentation_url": docs}
	case g.readOnly && r.Method != http.MethodGet:
		return 403, ghObject{"message": "Resource not accessible by integration"}
	}
	return 0, nil
}

func page[T any](w http.ResponseWriter, r *http.Request, all []T) (int, any) {
	query := r.URL.Query()
	size, number := 30, 1
	if n, err := strconv.Atoi(query.Get("per_page")); err == nil {
		size = min(n, 100)
	}
	if n, err := strconv.Atoi(query.Get("page")); err == nil {
		number = n
	}
	if number*size < len(all) {
		query.Set("page", fmt.Sprint(number+1))
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.Path, query.Encode()))
	}
	return 200, append([]T{}, all[min((number-1)*size, len(all)):min(number*size, len(all))]...)
}

func (g *fakeGitHub) user() ghUser {
	if g.login == "" {
		return ghUser{"github-actions[bot]", "Bot"}
	}
	return ghUser{g.login, "User"}
}

func (g *fakeGitHub) getUser(http.ResponseWriter, *http.Request) (int, any) {
	if g.login == "" {
		return 403, ghObject{"message": "Resource not accessible by integration"}
	}
	return 200, g.user()
}

func (g *fakeGitHub) pull(number int) ghObject {
	head := ghObject{"sha": fmt.Sprintf("%040d", number), "repo": ghObject{"id": 1}}
	if number == 7 || number == g.twin {
		head["sha"] = headCommit
	}
	if g.isFork {
		head["repo"] = ghObject{"id": 2}
	}
	return ghObject{"number": number, "head": head, "base": ghObject{"repo": ghObject{"id": 1}}}
}

func (g *fakeGitHub) listPulls(w http.ResponseWriter, r *http.Request) (int, any) {
	var pulls []ghObject
	for number := 150; number > 0; number-- {
		pulls = append(pulls, g.pull(number))
	}
	return page(w, r, pulls)
}

func (g *fakeGitHub) listFiles(w http.ResponseWriter, r *http.Request) (int, any) {
	var files []ghObject
	for _, file := range g.patches {
		files = append(files, ghObject{"filename": file[0], "patch": file[1]})
	}
	return page(w, r, files)
}

// add gives a comment its id.
func (g *fakeGitHub) add(to *[]*ghComment, c ghComment) *ghComment {
	g.lastID++
	c.ID, c.URL = g.lastID, fmt.Sprint("https://github.test/team/app/pull/7#", g.lastID)
	*to = append(*to, &c)
	return &c
}

func unprocessable(reason string) (int, any) {
	return 422, ghObject{"message": "Unprocessable Entity", "errors": []string{reason}}
}

func (g *fakeGitHub) writeIssueComment(_ http.ResponseWriter, r *http.Request) (int, any) {
	var request struct{ Body string }
	if json.NewDecoder(r.Body).Decode(&request) != nil || request.Body == "" || utf8.RuneCountInString(request.Body) > 65536 {
		return unprocessable("Body is missing or too long (maximum is 65536 characters)")
	}
	if r.Method == http.MethodPost {
		return 201, g.add(&g.issueComments, ghComment{User: g.user(), Body: request.Body})
	}
	for _, c := range g.issueComments {
		if fmt.Sprint(c.ID) == r.PathValue("id") {
			c.Body = request.Body
			return 200, c
		}
	}
	return 404, ghObject{"message": "Not Found"}
}

func (g *fakeGitHub) createReview(_ http.ResponseWriter, r *http.Request) (int, any) {
	var request struct {
		CommitID    string `json:"commit_id"`
		Body, Event string
		Comments    []ghComment
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if decoder.Decode(&request) != nil || request.CommitID != headCommit || request.Event != "COMMENT" || request.Body == "" {
		return unprocessable("Invalid request")
	}
	for _, c := range request.Comments {
		i := slices.IndexFunc(g.shown[c.Path], func(hunk [2]int) bool { return hunk[0] <= c.Line && c.Line <= hunk[1] })
		switch {
		case i < 0 || c.Side != "RIGHT" || strings.TrimSpace(c.Body) == "":
			return unprocessable("Pull request review thread line must be part of the diff")
		case c.StartLine >= c.Line:
			return unprocessable("Pull request review thread start line must precede the end line.")
		case c.StartLine != 0 && c.StartLine < g.shown[c.Path][i][0]:
			return unprocessable("Pull request review thread start line must be part of the same hunk as the line.")
		}
	}
	for _, c := range request.Comments {
		c.User = g.user()
		g.add(&g.reviewComments, c)
	}
	g.reviews++
	return 200, ghObject{"id": g.reviews, "state": "COMMENTED"}
}

func (g *fakeGitHub) deleteReviewComment(_ http.ResponseWriter, r *http.Request) (int, any) {
	i := slices.IndexFunc(g.reviewComments, func(c *ghComment) bool { return fmt.Sprint(c.ID) == r.PathValue("id") })
	if i < 0 {
		return 404, ghObject{"message": "Not Found"}
	}
	g.reviewComments = slices.Delete(g.reviewComments, i, i+1)
	return 204, nil
}
