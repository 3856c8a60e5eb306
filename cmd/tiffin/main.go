// Tiffin runs commands in isolated sandboxes.
//
//	tiffin run -- python3 -c 'print(6*7)'
//
// `tiffin help` lists the commands, and docs/cli.md is their manual.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/terminal"
	"github.com/tiffin-sandbox/tiffin/core"
)

func main() {
	ctx, term := terminal.Open(context.Background())
	a := &app{Terminal: term, logger: slog.New(noticeHandler{w: term.Stderr})}
	cmd, err := a.rootCommand().ExecuteContextC(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	os.Exit(a.report(cmd, err))
}

// app is what every command shares.
type app struct {
	*terminal.Terminal
	logger  *slog.Logger
	backend string // --backend
	// started says that the command line was accepted; see [app.action].
	started bool
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "tiffin",
		Short:         "Tiffin runs commands in isolated sandboxes",
		Example:       "  tiffin run -- python3 -c 'print(6*7)'",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.PersistentFlags().StringVar(&a.backend, "backend", "",
		"`NAME` of the backend (default $TIFFIN_BACKEND, then remote with $TIFFIN_URL, then the first that works)")

	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID, cmd.DisableFlagsInUseLine = title, true
		}
		root.AddCommand(commands...)
	}
	group("Work in a sandbox",
		a.runCommand(), a.execCommand(), a.shellCommand(), a.agentCommand(), a.psCommand(), a.attachCommand(),
		a.cpCommand(), a.batchCommand())
	group("Manage sandboxes", a.createCommand(), a.lsCommand(), a.infoCommand(), a.logsCommand(),
		a.stopCommand(), a.startCommand(), a.renewCommand(), a.pauseCommand(), a.resumeCommand(), a.killCommand())
	group("Network", a.netCommand(), a.forwardCommand(), a.gatewayCommand(), a.superviseCommand())
	group("Save and compare",
		a.diffCommand(), a.applyCommand(), a.snapshotCommand(), a.forkCommand(), a.rollbackCommand(), a.buildCommand())
	group("Manage storage", a.dfCommand(), a.pruneCommand(), a.imageCommand(), a.volumeCommand())
	group("Serve", a.consoleCommand(), a.mcpCommand(), a.serveCommand(), a.initConfigCommand(), a.uploaderCommand())
	group("Set up", a.doctorCommand(), a.guestCommand(), a.versionCommand())
	return root
}

// action makes a command's RunE. An error from before it is a usage error.
func (a *app) action(fn func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		return fn(cmd.Context(), args)
	}
}

// withClient calls fn with a client. Closing that ends fn's handles, and its
// ephemeral sandboxes.
func (a *app) withClient(ctx context.Context, fn func(*core.Client) error) error {
	return a.withOptions(ctx, core.Options{}, fn)
}

// withObserver is withClient for an fn that only looks, whose handles keep no sandbox running.
func (a *app) withObserver(ctx context.Context, fn func(*core.Client) error) error {
	return a.withOptions(ctx, core.Options{ManualKeepAlive: true}, fn)
}

func (a *app) withOptions(ctx context.Context, opts core.Options, fn func(*core.Client) error) error {
	opts.Backend, opts.Logger, opts.Progress = a.backend, a.logger, a.progress()
	client, err := core.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer func() {
		// Only a notice: it must not hide the outcome of the work.
		if err := client.Close(); err != nil {
			a.notice("%v (`tiffin prune` removes what is left)", err)
		}
	}()
	return fn(client)
}

// withSandbox calls fn with a handle on an existing sandbox.
func (a *app) withSandbox(ctx context.Context, id string, fn func(*core.Sandbox) error) error {
	return a.withClient(ctx, func(client *core.Client) error {
		sb, err := client.Connect(ctx, id)
		if err != nil {
			return err
		}
		return fn(sb)
	})
}

// useSandbox is withSandbox for an fn that may wake the sandbox. What fn leaves running
// there keeps its network after this process has gone.
func (a *app) useSandbox(ctx context.Context, id string, fn func(*core.Sandbox) error) error {
	return a.withSandbox(ctx, id, func(sb *core.Sandbox) error {
		return a.keepingGateway(ctx, sb, func() error { return fn(sb) })
	})
}

// notice writes a message of Tiffin's own to standard error.
func (a *app) notice(format string, args ...any) {
	writeNotice(a.Stderr, fmt.Sprintf(format, args...))
}

// operands accepts exactly one argument for each name.
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
