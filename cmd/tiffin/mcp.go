package main

import (
	"context"
	"errors"
	"io"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools"
	"github.com/tiffin-sandbox/tiffin/tools/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	var (
		sandbox    sandboxFlags
		limits     tools.Options
		clientName string
		given      flagLog
	)
	cmd := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Give an MCP client sandboxes, over standard input and output",
		Long: `Serve the Model Context Protocol over standard input and output. The flags
describe each sandbox. They end when the client leaves, but one whose copy of --repo
has changed only stops. So does the one with --name, which the next client returns to.`,
		Example: `  tiffin mcp --mount ./input:/input --mount ./output:/output:rw --print-config claude-desktop`,
		Args: func(cmd *cobra.Command, args []string) error {
			return errors.Join(operands()(cmd, args), sandbox.validate(), checkMCPClient(clientName))
		},
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if clientName != "" {
				return a.printMCPConfig(clientName, given, sandbox.spec())
			}
			return a.serveMCP(ctx, &sandbox, limits)
		}),
	}
	sandbox.register(cmd.Flags())
	cmd.Flags().Func("timeout", "kill a command after `DURATION`, unless the model asks for up to 1h (default 1h)",
		into(&limits.Timeout, parseDuration))
	cmd.Flags().Func("max-wait", "after `DURATION`, a call returns a process id and runs on (default 45s)",
		into(&limits.MaxWait, parseDuration))
	given.watch(cmd.Flags())
	cmd.Flags().StringVar(&clientName, "print-config", "",
		"print the settings for `CLIENT`: claude-desktop, claude-code or cursor")
	return cmd
}

func (a *app) serveMCP(ctx context.Context, flags *sandboxFlags, limits tools.Options) error {
	// The backend opens on first use too, so that its failure reaches the model. A client
	// may stay connected for days, so its handles keep no idle sandbox running.
	var mu sync.Mutex
	var client *core.Client
	open := func(ctx context.Context) (_ *core.Client, err error) {
		mu.Lock()
		defer mu.Unlock()
		if client == nil {
			client, err = core.Open(ctx, core.Options{Backend: a.backend, Logger: a.logger, ManualKeepAlive: true})
		}
		return client, err
	}
	server, err := mcp.NewServer(mcp.Options{
		Spec: a.specWithCopies(flags), Tools: limits, Version: version(),
		Create: func(ctx context.Context, spec core.Spec) (*core.Sandbox, error) {
			client, err := open(ctx)
			if err != nil {
				return nil, err
			}
			return createOrReturn(ctx, client, owned(spec), flags.describesMoreThanName())
		},
		Release: a.putAway,
	})
	if err != nil {
		return err
	}
	// The SDK waits for the calls in flight, which end with their sandboxes.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err = server.Run(ctx, &sdk.StdioTransport{})
	if errors.Is(err, io.EOF) || ctx.Err() != nil {
		err = nil
	}
	err = errors.Join(err, server.Close())
	if client != nil {
		err = errors.Join(err, client.Close())
	}
	return err
}
