package review

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/tmc/langchaingo/llms"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools"
	"github.com/tiffin-sandbox/tiffin/tools/langchain"
)

// A conversation is one phase of a model's work, within one [Budget].
type conversation struct {
	*reviewer
	agent    langchain.Agent
	messages []llms.MessageContent
	left     Budget
}

// converse prepares a model to work in sb, with the standard tools and more.
func (r *reviewer) converse(ctx context.Context, sb *core.Sandbox, system string, more ...tools.Tool) (*conversation, error) {
	set, err := tools.For(ctx, sb, tools.Options{MaxTimeout: r.CommandTimeout})
	if r.report.Usage == nil {
		r.report.Usage = &Usage{}
	}
	agent := langchain.Agent{
		Model: patient{r.Model, r.progress}, Sandbox: sb, Tools: append(set, more...), System: system,
		OnEvent: func(e langchain.Event) {
			if e.Kind == langchain.ToolCalled {
				r.progress("model, step %d: %.40s %.100s", r.report.Usage.Steps+e.Step, e.Tool, e.Arguments)
			}
		},
	}
	return &conversation{reviewer: r, agent: agent, left: r.Budget}, err
}

// ask has the model work on a prompt until it answers. If the budget ends first, it
// says which part did.
func (c *conversation) ask(ctx context.Context, prompt string) (spent string, err error) {
	if spent := c.spent(); spent != "" {
		return spent, nil
	}
	c.progress("asking the model")
	start := time.Now()
	limited, cancel := context.WithTimeout(ctx, c.left.Time)
	defer cancel()
	c.agent.MaxSteps, c.agent.MaxTokens = c.left.Steps, c.left.Tokens
	res, err := c.agent.Continue(limited, c.messages, prompt)

	c.messages = res.Messages
	c.left = Budget{c.left.Steps - res.Steps, c.left.Tokens - res.InputTokens - res.OutputTokens, c.left.Time - time.Since(start)}
	usage := c.report.Usage
	*usage = Usage{usage.Steps + res.Steps, usage.InputTokens + res.InputTokens, usage.OutputTokens + res.OutputTokens}
	switch {
	case err == nil, ctx.Err() != nil:
	case limited.Err() != nil && c.left.Steps == c.Budget.Steps:
		return "", fmt.Errorf("the model did not reply in %s: see --max-time", c.Budget.Time)
	case limited.Err() != nil, errors.Is(err, langchain.ErrBudget):
		return c.spent(), nil
	}
	return "", err
}

func (c *conversation) spent() string {
	switch {
	case c.left.Steps <= 0:
		return count(c.Budget.Steps, "step")
	case c.left.Tokens <= 0:
		return count(c.Budget.Tokens, "token")
	case c.left.Time <= 0:
		return c.Budget.Time.String()
	}
	return ""
}

// patient is a model that repeats a request which may yet succeed.
type patient struct {
	llms.Model
	progress func(format string, args ...any)
}

func (p patient) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	for attempt := 0; ; attempt++ {
		response, err := p.Model.GenerateContent(ctx, messages, options...)
		if err == nil || ctx.Err() != nil || attempt >= retries(err) {
			return response, err
		}
		wait := min(time.Second<<attempt, time.Minute)
		wait -= rand.N(wait / 4) // so that many reviews do not come back at once
		p.progress("waiting %s for the model: %v", wait.Round(time.Second), err)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Most of langchaingo's clients give the cause of an error only as text.
var (
	httpStatus  = regexp.MustCompile(`(?:status code:?|googleapi: Error|StatusCode:) (\d{3})`)
	overloaded  = regexp.MustCompile(`(?i)rate.?limit|too many requests|overloaded|ResourceExhausted|throttl`)
	interrupted = regexp.MustCompile(`(?i)network error|connection reset|timeout|\bEOF\b|unavailable|empty response`)
)

// retries returns how often it is worth repeating a request that failed with err.
func retries(err error) int {
	status := 0
	if m := httpStatus.FindStringSubmatch(err.Error()); m != nil {
		status, _ = strconv.Atoi(m[1])
	}
	switch {
	case status == http.StatusTooManyRequests, llms.IsRateLimitError(err), overloaded.MatchString(err.Error()):
		return 8 // about three minutes
	case status >= 500, status == http.StatusRequestTimeout:
		return 4
	case status == 0 && interrupted.MatchString(err.Error()):
		return 2
	}
	return 0
}
