package review

import (
	"context"
	"errors"
	"fmt"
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
	// answer is the model's last reply, if it finished.
	answer string
	left   Budget
}

// converse prepares a model to work in sb, with the standard tools and more.
func (r *reviewer) converse(
	ctx context.Context, sb *core.Sandbox, system string, more ...tools.Tool,
) (*conversation, error) {
	set, err := tools.For(ctx, sb, tools.Options{MaxTimeout: r.CommandTimeout})
	if r.report.Usage == nil {
		r.report.Usage = &Usage{}
	}
	agent := langchain.Agent{
		Model: r.Model, Sandbox: sb, Tools: append(set, more...), System: system,
		OnEvent: func(e langchain.Event) {
			step := r.report.Usage.Steps + e.Step
			switch e.Kind {
			case langchain.ToolCalled:
				r.progress("model, step %d: %.40s %.100s", step, e.Tool, e.Arguments)
			case langchain.Retrying, langchain.Shortened:
				r.progress("model, step %d: %s", step, e.Text)
			}
		},
	}
	return &conversation{reviewer: r, agent: agent, left: r.Budget}, err
}

// begin is ask for the first prompt, which describes the change and ends with more.
// If that leaves the model's context no room, it starts again with less of the diff.
func (c *conversation) begin(ctx context.Context, more string) (spent string, err error) {
	for limit := maxDiff; ; limit /= 4 {
		prompt, err := c.brief(ctx, c.agent.Sandbox, limit)
		if err != nil {
			return "", err
		}
		c.messages = nil
		spent, err := c.ask(ctx, prompt+more)
		if limit <= minDiff || !errors.Is(err, langchain.ErrContextFull) {
			return spent, err
		}
	}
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

	c.messages, c.answer = res.Messages, res.Answer
	c.left.Steps -= res.Steps
	c.left.Tokens -= res.InputTokens + res.OutputTokens
	c.left.Time -= time.Since(start)
	usage := c.report.Usage
	usage.Steps += res.Steps
	usage.InputTokens += res.InputTokens
	usage.CachedTokens += res.CachedTokens
	usage.OutputTokens += res.OutputTokens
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
