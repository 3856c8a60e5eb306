package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
)

// gatewayReady is what `tiffin gateway` prints once the sandbox has a network.
const gatewayReady = "ready"

func (a *app) gatewayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "gateway ID",
		Short: "Carry a sandbox's network traffic until it ends",
		Long: `Carry a sandbox's network traffic until it ends. create, fork and net start this
in the background. Run it yourself if that process is gone, as after a restart of
this machine. It needs the variables that the sandbox's secrets come from.`,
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

// leaveGateway starts a process that holds the sandbox's gateway once this one has
// gone, if it needs one.
func (a *app) leaveGateway(ctx context.Context, sb *core.Sandbox) error {
	info, err := sb.Info(ctx)
	if err != nil || !info.Network.IsOpen() {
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
	cmd := exec.Command(self, "gateway", "--backend", info.Backend, info.ID) //nolint:noctx // it outlives this process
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
