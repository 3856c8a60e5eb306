package langchain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tmc/langchaingo/callbacks"
	lctools "github.com/tmc/langchaingo/tools"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools"
)

// describeTimeout bounds the one question that Tools asks of the sandbox.
const describeTimeout = 30 * time.Second

// Tools returns the standard tools, with their default limits, working in sb.
// For other limits, further tools or callbacks, use [Adapt].
//
// A langchaingo agent stops at any error, so a call returns one only if its
// context has ended or the sandbox is gone. The model is told of the rest.
func Tools(sb *core.Sandbox) []lctools.Tool {
	ctx, cancel := context.WithTimeout(context.Background(), describeTimeout)
	defer cancel()
	info, err := sb.Info(ctx)
	if err != nil {
		info = core.Info{Workdir: sb.Workdir()} // the first call reports what is wrong
	}
	set, _ := tools.New(info, tools.Options{}) // the defaults are valid
	return Adapt(sb, set, nil)
}

// Adapt returns the tools of set, working in sb. If handler is not nil, it hears
// of the start and the end of each call, which langchaingo leaves to the tool.
func Adapt(sb *core.Sandbox, set []tools.Tool, handler callbacks.Handler) []lctools.Tool {
	if handler == nil {
		handler = callbacks.SimpleHandler{}
	}
	adapted := make([]lctools.Tool, len(set))
	for i, tool := range set {
		adapted[i] = stringTool{tool, sb, handler}
	}
	return adapted
}

// A stringTool is a tool for a model that sees no schema.
type stringTool struct {
	tool    tools.Tool
	sb      *core.Sandbox
	handler callbacks.Handler
}

func (t stringTool) Name() string { return t.tool.Name }

func (t stringTool) Description() string { return t.tool.Description + " " + usage(t.tool) }

func (t stringTool) Call(ctx context.Context, input string) (string, error) {
	t.handler.HandleToolStart(ctx, input)
	var res tools.Result
	if args, ok := parseInput(input, t.tool.Shorthand); !ok {
		res.Text = "Error: the input is not a JSON object. " + usage(t.tool)
	} else {
		var err error
		if res, err = t.tool.Call(ctx, t.sb, args); err != nil {
			t.handler.HandleToolError(ctx, err)
			return "", err
		}
	}
	t.handler.HandleToolEnd(ctx, res.Text)
	return res.Text, nil
}

// usage puts a tool's schema into words.
func usage(tool tools.Tool) string {
	properties := propertiesOf(tool)
	if len(properties) == 0 {
		return "Input: {}"
	}
	required, _ := tool.Schema["required"].([]any)
	var needed, optional []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property, _ := properties[name].(map[string]any)
		kind, _ := property["type"].(string)
		about, _ := property["description"].(string)
		if slices.Contains(required, any(name)) {
			needed = append(needed, strings.TrimSpace(fmt.Sprintf("%q (%s) %s", name, kind, about)))
		} else {
			optional = append(optional, strings.TrimSpace(fmt.Sprintf("%q (optional %s) %s", name, kind, about)))
		}
	}
	text := "Input: a JSON object. " + strings.Join(append(needed, optional...), " ")
	if tool.Example != "" {
		text += " Example: " + tool.Example
	}
	return text
}

func propertiesOf(tool tools.Tool) map[string]any {
	properties, _ := tool.Schema["properties"].(map[string]any)
	return properties
}
