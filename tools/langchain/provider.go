package langchain

// This file holds what it takes to be correct for every provider. The clients
// share an interface, but differ in what they return and what they can send back.

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/anthropic"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools"
)

var (
	// toolName matches the names that all three APIs take.
	toolName = regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}$`)
	// lengthStops are the clients' words for a reply that hit its token limit.
	lengthStops = []string{"length", "max_tokens", "FinishReasonMaxTokens"}
)

// declare describes tools to a model.
func declare(set []tools.Tool) ([]llms.Tool, error) {
	declared := make([]llms.Tool, len(set))
	for i, tool := range set {
		if !toolName.MatchString(tool.Name) {
			return nil, fmt.Errorf("%w: the tool name %q is not up to 64 letters, digits, _ and -", core.ErrInvalid, tool.Name)
		}
		if slices.ContainsFunc(set[:i], func(t tools.Tool) bool { return t.Name == tool.Name }) {
			return nil, fmt.Errorf("%w: two tools are named %s", core.ErrInvalid, tool.Name)
		}
		schema := tool.Schema
		if len(propertiesOf(tool)) == 0 {
			// Google's client needs an object, and its API refuses an empty one.
			unused := map[string]any{"type": "string", "description": "Leave this out."}
			schema = map[string]any{"type": "object", "properties": map[string]any{"unused": unused}}
		}
		declared[i] = llms.Tool{
			Type:     "function",
			Function: &llms.FunctionDefinition{Name: tool.Name, Description: tool.Description, Parameters: schema},
		}
	}
	return declared, nil
}

// A reply is one turn of the model's.
type reply struct {
	text  string
	calls []llms.ToolCall // each has a FunctionCall
	// inBlocks says that the text and the calls came as separate choices, which is
	// Anthropic's way. Its client sends only the first part of a message, so they
	// must go back as separate messages, and Google's API would refuse just that.
	inBlocks  bool
	truncated bool

	inputTokens, outputTokens int
}

// ask gets the model's next reply, which may be empty.
func ask(ctx context.Context, model llms.Model, messages []llms.MessageContent, options []llms.CallOption) (reply, error) {
	response, err := model.GenerateContent(ctx, messages, options...)
	switch {
	case err != nil && ctx.Err() != nil:
		return reply{}, context.Cause(ctx) // some clients reword it
	case errors.Is(err, anthropic.ErrEmptyResponse), err == nil && response == nil:
		return reply{}, nil
	case err != nil:
		return reply{}, err
	}

	r := reply{inBlocks: len(response.Choices) > 1}
	var texts []string
	for _, choice := range response.Choices {
		if text := strings.TrimSpace(choice.Content); text != "" {
			texts = append(texts, text)
		}
		for _, call := range choice.ToolCalls {
			if call.FunctionCall != nil {
				r.calls = append(r.calls, call)
			}
		}
		r.truncated = r.truncated || slices.Contains(lengthStops, choice.StopReason)
		// Each block repeats the figures of the whole reply.
		r.inputTokens = max(r.inputTokens, tokens(choice, "PromptTokens", "InputTokens"))
		r.outputTokens = max(r.outputTokens, tokens(choice, "CompletionTokens", "OutputTokens"))
	}
	r.text = strings.Join(texts, "\n\n")
	return r, nil
}

func tokens(choice *llms.ContentChoice, keys ...string) int {
	for _, key := range keys {
		switch n := choice.GenerationInfo[key].(type) {
		case int:
			return n
		case int32:
			return int(n)
		}
	}
	return 0
}

// record appends call i and its result to a conversation. Each call gets a turn
// of its own: for several in one, OpenAI's client wants a message for each result,
// Google's API wants one for all, and Anthropic's client drops all but the first.
func (r reply) record(history []llms.MessageContent, i int, result string) []llms.MessageContent {
	var parts []llms.ContentPart
	switch {
	case i > 0 || r.text == "":
	case r.inBlocks:
		history = append(history, textMessage(llms.ChatMessageTypeAI, r.text))
	default:
		parts = textMessage(llms.ChatMessageTypeAI, r.text).Parts
	}
	call := replayable(r.calls[i], history)
	response := llms.ToolCallResponse{ToolCallID: call.ID, Name: call.FunctionCall.Name, Content: result}
	return append(history,
		llms.MessageContent{Role: llms.ChatMessageTypeAI, Parts: append(parts, call)},
		llms.MessageContent{Role: llms.ChatMessageTypeTool, Parts: []llms.ContentPart{response}},
	)
}

// replayable mends what would make an API refuse a call that its own model made,
// and with it every later request.
func replayable(call llms.ToolCall, history []llms.MessageContent) llms.ToolCall {
	function := *call.FunctionCall
	if !toolName.MatchString(function.Name) {
		function.Name = "invalid_name"
	}
	var object map[string]any
	if json.Unmarshal([]byte(function.Arguments), &object) != nil || object == nil {
		function.Arguments = "{}"
	}
	if call.ID == "" || hasCall(history, call.ID) {
		call.ID = "call_" + rand.Text()
	}
	return llms.ToolCall{ID: call.ID, Type: "function", FunctionCall: &function}
}

func hasCall(history []llms.MessageContent, id string) bool {
	for _, message := range history {
		for _, part := range message.Parts {
			if call, ok := part.(llms.ToolCall); ok && call.ID == id {
				return true
			}
		}
	}
	return false
}

// textMessage makes the text valid UTF-8, without which Google's client fails.
func textMessage(role llms.ChatMessageType, text string) llms.MessageContent {
	return llms.TextParts(role, strings.ToValidUTF8(text, "\uFFFD"))
}
