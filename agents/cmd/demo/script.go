package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/tmc/langchaingo/llms"
)

type args = map[string]any

// replies make one claim that is true and one that is false, and then mend the change.
var replies = []*llms.ContentChoice{
	call("report_finding", args{
		"title": "A large coupon makes the total negative", "file": "shop.py", "line": 2,
		"explanation": "The change drops the floor at zero.",
		"command":     `python -c 'import shop; n = shop.discounted(5, 10); exit(n < 0 and f"total: {n}")'`,
	}),
	call("report_finding", args{
		"title": "An empty basket crashes", "file": "shop.py", "line": 5,
		"explanation": "shipping does not expect a total of zero.",
		"command":     `python -c 'import shop; shop.shipping(0)'`,
	}),
	{Content: "Done."},
	call("edit_file", args{"path": "shop.py", "old_text": "total - coupon", "new_text": "max(total - coupon, 0)"}),
	call("edit_file", args{"path": "shop.py", "old_text": "> 50", "new_text": ">= 50"}),
	{Content: "Both are mended."},
}

func call(tool string, arguments args) *llms.ContentChoice {
	data, _ := json.Marshal(arguments) // they are strings and numbers
	function := &llms.FunctionCall{Name: tool, Arguments: string(data)}
	return &llms.ContentChoice{ToolCalls: []llms.ToolCall{{FunctionCall: function}}}
}

// A script stands in for a model. It gives its replies in order, whatever it is asked.
type script struct{ replies []*llms.ContentChoice }

func (s *script) GenerateContent(
	context.Context, []llms.MessageContent, ...llms.CallOption,
) (*llms.ContentResponse, error) {
	if len(s.replies) == 0 {
		return nil, errors.New("the script has no more replies")
	}
	reply := s.replies[:1]
	s.replies = s.replies[1:]
	return &llms.ContentResponse{Choices: reply}, nil
}

func (s *script) Call(ctx context.Context, prompt string, options ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, s, prompt, options...)
}
