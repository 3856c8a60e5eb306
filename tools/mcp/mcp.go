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
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
	"github.com/tiffin-sandbox/tiffin/tools"
)

const (
	idArgument          = "sandbox_id"
	defaultMaxSandboxes = 8
	// defaultMaxWait leaves a margin before the 60 seconds after which many clients give up.
	defaultMaxWait = 45 * time.Second
)

// Options are the operator's settings. No argument of a tool can widen them.
type Options struct {
	// Spec is what each sandbox is like. Descriptions tell the model of its working
	// directory, checkout, mounts and network. Only the shared sandbox gets its Name.
	Spec core.Spec
	// Create makes a sandbox from Spec, or returns the one that already has its Name.
	// Its context ends only with the Server.
	Create func(context.Context, core.Spec) (*core.Sandbox, error)
	// Use, if not nil, returns the handle for a call, in place of Create's.
	Use func(ctx context.Context, id string) (*core.Sandbox, error)
	// Kill, if not nil, takes the place of the handle's own.
	Kill func(ctx context.Context, id string) error
	// Release, if not nil, is what Close does with each sandbox, given the Spec that Create
	// got for it. By default one with a name stops, and any other is killed.
	Release func(context.Context, *core.Sandbox, core.Spec) error

	// Tools are the limits of the tools. Here the default of MaxWait is 45 seconds.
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
	opts      Options
	tools     []tools.Tool
	sandboxes *sandboxes
	close     func() error

	describeOnce sync.Once
}

// NewServer returns a server that has made no sandbox yet.
func NewServer(opts Options) (*Server, error) {
	if opts.Create == nil {
		return nil, &core.Error{Class: core.ErrInvalid, Field: "Options.Create", Reason: "it is nil"}
	}
	opts.MaxSandboxes = cmp.Or(opts.MaxSandboxes, defaultMaxSandboxes)
	opts.Tools.MaxWait = cmp.Or(opts.Tools.MaxWait, defaultMaxWait)
	set, err := tools.New(expectedInfo(opts.Spec), opts.Tools)
	if err != nil {
		return nil, err
	}
	identity := &sdk.Implementation{Name: "tiffin", Version: cmp.Or(opts.Version, "unknown")}
	s := &Server{Server: sdk.NewServer(identity, opts.Protocol), opts: opts, tools: set}
	s.sandboxes = newSandboxes(opts, s.correctDescriptions)
	s.close = sync.OnceValue(s.sandboxes.close)
	for _, tool := range s.tools {
		s.addSandboxTool(tool, expectedInfo(opts.Spec))
	}
	for _, tool := range s.sandboxes.tools() {
		call := func(ctx context.Context, args []byte, _ tools.CallOptions) (tools.Result, error) {
			return tool.Call(ctx, nil, args)
		}
		s.AddTool(describe(tool, false), s.handler(call))
	}
	return s, nil
}

// Close releases the server's sandboxes: see Options.Release. A second call waits for the first.
func (s *Server) Close() error { return s.close() }

// expectedInfo returns what a Spec tells of a sandbox that has not been made. The working
// directory stays empty if it is the image's to choose.
func expectedInfo(spec core.Spec) core.Info {
	info := core.Info{Workdir: spec.Workdir, Mounts: spec.Mounts, Network: spec.Network, Secrets: spec.Secrets}
	if spec.Image == "" {
		info.Workdir = cmp.Or(spec.Workdir, wire.DefaultWorkdir)
	}
	if spec.Repo != "" {
		info.RepoDir = cmp.Or(info.Workdir, ".")
	}
	for _, secret := range spec.Secrets {
		info.Network.Allow = slices.Concat(info.Network.Allow, secret.Hosts)
	}
	return info
}

// correctDescriptions describes the tools anew if the first sandbox is not what its Spec
// led one to expect. Its image may have a working directory of its own, and one with a
// name may have been made long ago. The SDK tells the client of the change.
func (s *Server) correctDescriptions(ctx context.Context, sb *core.Sandbox) {
	s.describeOnce.Do(func() {
		info := expectedInfo(s.opts.Spec)
		info.Workdir = sb.Workdir()
		if s.opts.Spec.Name != "" {
			if actual, err := sb.Info(ctx); err == nil { // If it fails, so does the model's call.
				info = actual
			}
		} else if sb.Workdir() == cmp.Or(s.opts.Spec.Workdir, wire.DefaultWorkdir) {
			return
		}
		described, _ := tools.New(info, s.opts.Tools) // NewServer has checked the options.
		for i, tool := range s.tools {
			if tool.Description != described[i].Description {
				tool.Description = described[i].Description
				s.addSandboxTool(tool, info)
			}
		}
	})
}

// addSandboxTool offers a tool that works in a sandbox, in place of any of that name.
func (s *Server) addSandboxTool(tool tools.Tool, info core.Info) {
	reachesOut := info.Network.IsOpen()
	call := func(ctx context.Context, args []byte, opts tools.CallOptions) (tools.Result, error) {
		return s.callInSandbox(ctx, tool, args, opts)
	}
	s.AddTool(describe(withID(tool), reachesOut), s.handler(call))
}

func (s *Server) callInSandbox(
	ctx context.Context, tool tools.Tool, args []byte, opts tools.CallOptions,
) (tools.Result, error) {
	id, args, err := takeID(args)
	if err != nil {
		return tools.Result{}, err
	}
	sl, err := s.sandboxes.get(ctx, id)
	if errors.Is(err, errNotReady) {
		return tools.Result{}, fmt.Errorf("%w, so nothing was done. Repeat this call to go on waiting", err)
	}
	if err != nil {
		return tools.Result{}, err
	}
	sb, err := s.sandboxes.use(ctx, sl)
	var result tools.Result
	if err == nil {
		result, err = tool.CallWith(ctx, sb, args, opts)
	}
	if errors.Is(err, core.ErrLost) {
		_ = s.sandboxes.kill(ctx, sl) // There is little left of it.
		err = fmt.Errorf("%w. A call with no %s gets a new, empty sandbox", err, idArgument)
	}
	return result, err
}

// takeID separates sandbox_id from a tool's own arguments.
func takeID(args []byte) (id string, rest []byte, err error) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(args, &fields) // The tool reports arguments that are not an object.
	if fields[idArgument] == nil {
		return "", args, nil
	}
	if err := json.Unmarshal(fields[idArgument], &id); err != nil {
		return "", nil, errors.New(idArgument + " must be a string from create_sandbox, or be left out")
	}
	delete(fields, idArgument)
	rest, err = json.Marshal(fields)
	return id, rest, err
}

// withID adds sandbox_id to a tool's schema.
func withID(tool tools.Tool) tools.Tool {
	properties := map[string]any{
		idArgument: map[string]any{
			"type": "string", "description": "A sandbox from create_sandbox. Leave it out for the shared one.",
		},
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
