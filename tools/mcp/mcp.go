// Package mcp offers the tools of package tools over the Model Context Protocol.
//
// Each tool also takes a sandbox_id. Without one, calls share a sandbox that is
// made on first use, so nothing slow happens before the client's handshake ends.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools"
)

const (
	idArgument          = "sandbox_id"
	defaultMaxSandboxes = 8
)

// Options are the operator's settings. No argument of a tool can widen them.
type Options struct {
	// Spec is what each sandbox is like. Descriptions tell the model of its mounts
	// and its network.
	Spec core.Spec
	// Create makes a sandbox from Spec. Its context ends only with the Server.
	Create func(context.Context, core.Spec) (*core.Sandbox, error)
	// Use, if not nil, returns the handle for a call, in place of Create's.
	Use func(ctx context.Context, id string) (*core.Sandbox, error)
	// Kill, if not nil, takes the place of the handle's own.
	Kill func(ctx context.Context, id string) error

	Tools tools.Options
	// MaxSandboxes is how many may live at once. The default is 8.
	MaxSandboxes int
	// Version is what the server tells its clients.
	Version string
	// Protocol adjusts the SDK's server. It may be nil.
	Protocol *sdk.ServerOptions
}

// A Server is the SDK's, with the tools added. The caller must close it.
type Server struct {
	*sdk.Server
	boxes *boxes
	close func() error
}

// NewServer returns a server that has made no sandbox yet.
func NewServer(opts Options) (*Server, error) {
	if opts.Create == nil {
		return nil, fmt.Errorf("%w: Options.Create is nil", core.ErrInvalid)
	}
	spec := opts.Spec
	for _, secret := range spec.Secrets { // as Create will
		spec.Network.Allow = slices.Concat(spec.Network.Allow, secret.Hosts)
	}
	set, err := tools.New(core.Info{Workdir: spec.Workdir, Mounts: spec.Mounts, Network: spec.Network, Secrets: spec.Secrets}, opts.Tools)
	if err != nil {
		return nil, err
	}
	opts.MaxSandboxes = cmp.Or(opts.MaxSandboxes, defaultMaxSandboxes)
	s := &Server{
		Server: sdk.NewServer(&sdk.Implementation{Name: "tiffin", Version: cmp.Or(opts.Version, "unknown")}, opts.Protocol),
		boxes:  newBoxes(opts),
	}
	s.close = sync.OnceValue(s.boxes.close)
	reachesOut := spec.Network.IsOpen() || len(spec.Secrets) > 0
	for _, tool := range set {
		s.AddTool(describe(withID(tool), reachesOut), handler(func(ctx context.Context, args []byte) (tools.Result, error) {
			return s.callInSandbox(ctx, tool, args)
		}))
	}
	for _, tool := range s.boxes.tools() {
		s.AddTool(describe(tool, false), handler(func(ctx context.Context, args []byte) (tools.Result, error) {
			return tool.Call(ctx, nil, args)
		}))
	}
	return s, nil
}

// Close kills the server's sandboxes. A second call waits for the first.
func (s *Server) Close() error { return s.close() }

func (s *Server) callInSandbox(ctx context.Context, tool tools.Tool, args []byte) (tools.Result, error) {
	var id string
	var fields map[string]json.RawMessage
	if json.Unmarshal(args, &fields) == nil && fields[idArgument] != nil { // the tool reports any other fault
		if err := json.Unmarshal(fields[idArgument], &id); err != nil {
			return tools.Result{}, errors.New(idArgument + " must be a string from create_sandbox, or be left out")
		}
		delete(fields, idArgument)
		args, _ = json.Marshal(fields) // it was just parsed
	}
	b, err := s.boxes.get(ctx, id)
	if err != nil {
		return tools.Result{}, err
	}
	sb, err := s.boxes.use(ctx, b)
	var res tools.Result
	if err == nil {
		res, err = tool.Call(ctx, sb, args)
	}
	if errors.Is(err, core.ErrLost) {
		_ = s.boxes.kill(ctx, b) // there is little left of it
		err = fmt.Errorf("%w. A call with no %s gets a new, empty sandbox", err, idArgument)
	}
	return res, err
}

// handler shows the model every failure, since it may be able to work around it.
func handler(call func(context.Context, []byte) (tools.Result, error)) sdk.ToolHandler {
	return func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		args := []byte(req.Params.Arguments)
		if len(args) == 0 || string(args) == "null" {
			args = []byte("{}")
		}
		res, err := call(ctx, args)
		if err != nil {
			res = tools.Result{Text: "Error: " + err.Error(), Failed: true}
		}
		out := &sdk.CallToolResult{IsError: res.Failed, Content: []sdk.Content{&sdk.TextContent{Text: res.Text}}}
		for _, image := range res.Images {
			out.Content = append(out.Content, &sdk.ImageContent{MIMEType: image.MediaType, Data: image.Data})
		}
		return out, nil
	}
}

// withID adds sandbox_id to a tool's schema.
func withID(tool tools.Tool) tools.Tool {
	properties := map[string]any{
		idArgument: map[string]any{"type": "string", "description": "A sandbox from create_sandbox. Leave it out for the shared one."},
	}
	own, _ := tool.Schema["properties"].(map[string]any)
	maps.Copy(properties, own)
	tool.Schema = maps.Clone(tool.Schema)
	tool.Schema["properties"] = properties
	return tool
}

func describe(tool tools.Tool, reachesOut bool) *sdk.Tool {
	return &sdk.Tool{
		Name: tool.Name, Description: tool.Description, InputSchema: tool.Schema,
		Annotations: &sdk.ToolAnnotations{
			ReadOnlyHint: tool.Hints.ReadOnly, IdempotentHint: tool.Hints.Idempotent,
			DestructiveHint: new(tool.Hints.Destructive), OpenWorldHint: new(reachesOut && !tool.Hints.ReadOnly),
		},
	}
}
