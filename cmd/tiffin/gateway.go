package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// gatewayReady is what `tiffin gateway` prints once the sandbox has a network.
	gatewayReady = "ready"
	// restartInterval is the least time between two starts of a sandbox's gateway.
	restartInterval = time.Second
)

func (a *app) gatewayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "gateway ID",
		Short: "Carry a sandbox's network traffic until it stops",
		Long: `Carry a sandbox's network traffic until it stops or ends. The commands that create
or wake a sandbox start this in the background, and it starts again if it is
killed. It needs the variables that the sandbox's secrets come from.`,
		Args: operands("ID"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withClient(ctx, func(client *core.Client) error {
				err := client.ServeNetwork(ctx, args[0], func() { _ = a.printLines(gatewayReady) })
				if errors.Is(err, core.ErrExists) {
					a.notice("%v", err)
					return a.printLines(gatewayReady)
				}
				return err
			})
		}),
	}
}

// superviseCommand is what runs in the background. Its name has no "gateway" in it, so
// that what kills gateways by name does not kill it too.
func (a *app) superviseCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "supervise ID",
		Short:  "Run a sandbox's gateway, and again whenever it is killed or crashes",
		Hidden: true,
		Args:   operands("ID"),
		RunE:   a.action(func(ctx context.Context, args []string) error { return a.supervise(ctx, args[0]) }),
	}
}

func (a *app) supervise(ctx context.Context, id string) error {
	const killedBySignal, panicked = -1, 2
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// Whoever started this process reads only what the first gateway prints.
	var output io.Writer = os.Stdout
	for {
		cmd := exec.CommandContext(ctx, self, "gateway", "--backend", a.backend, id)
		cmd.Stdout, cmd.Stderr = output, output
		earliestRestart := time.After(restartInterval)
		err := cmd.Run()
		exit, exited := errors.AsType[*exec.ExitError](err)
		if !exited {
			return err
		}
		if code := exit.ExitCode(); code != killedBySignal && code != panicked {
			return exitCode(code)
		}
		output = nil
		select {
		case <-earliestRestart:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// keepingGateway calls fn, which may wake the sandbox, and then sees to it that the
// sandbox's network outlasts this process.
func (a *app) keepingGateway(ctx context.Context, sb *core.Sandbox, fn func() error) error {
	before, err := sb.Info(ctx)
	if err != nil {
		return err
	}
	outcome := fn()
	if before.Network.IsOpen() {
		err := a.passGatewayOn(context.WithoutCancel(ctx), sb, before.State == core.Stopped)
		if err != nil && !errors.Is(err, core.ErrLost) {
			a.notice("%v", err) // Only a notice: it must not hide the outcome of the work.
		}
	}
	return outcome
}

// passGatewayOn leaves a gateway behind if this process holds the only one. Just after a
// wake, the others may be commands that are about to exit as well.
func (a *app) passGatewayOn(ctx context.Context, sb *core.Sandbox, hasWoken bool) error {
	info, err := sb.Info(ctx)
	if err != nil {
		return err
	}
	if info.Gateway == core.GatewayHere || info.Gateway == core.GatewayElsewhere && hasWoken {
		return a.leaveGateway(ctx, sb)
	}
	return nil
}

// leaveGateway starts a process that holds the sandbox's gateway once this one has
// gone, if it needs one.
func (a *app) leaveGateway(ctx context.Context, sb *core.Sandbox) error {
	info, err := sb.Info(ctx)
	if err != nil || !info.Network.IsOpen() || info.State == core.Stopped || info.Gateway == core.GatewayServer {
		return err
	}
	if err := startGateway(ctx, info); err != nil {
		return fmt.Errorf("start the sandbox's gateway: %w", err)
	}
	return nil
}

func startGateway(ctx context.Context, info core.Info) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "supervise", "--backend", info.Backend, info.ID) //nolint:noctx // It outlives this one.
	cmd.SysProcAttr = detachment()
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()

	var said string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if lines.Text() == gatewayReady {
			return output.Close()
		}
		said = strings.TrimPrefix(lines.Text(), "tiffin: ")
	}
	return errors.New(cmp.Or(said, fmt.Sprint(cmd.Wait())))
}
