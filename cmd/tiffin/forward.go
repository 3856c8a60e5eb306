package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
)

// A portPair is an address on the host and the sandbox's port that it leads to.
type portPair struct {
	address string
	port    int
}

func (a *app) forwardCommand() *cobra.Command {
	var (
		pairs []portPair
		wait  time.Duration
	)
	cmd := &cobra.Command{
		Use:   "forward ID [[ADDRESS:]LOCAL:]PORT... [flags]",
		Short: "Reach a sandbox's ports from this machine",
		Long: `Listen on this machine, print each address, and join connections to PORT in the
sandbox, until interrupted. LOCAL is the same as PORT by default, and 0 is any
free port. ADDRESS is 127.0.0.1 by default.`,
		Example: `  tiffin forward "$id" 3000
  tiffin forward "$id" 8080:80 --wait 30s`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return operands("ID", "PORT")(cmd, args)
			}
			for _, arg := range args[1:] {
				if err := appendTo(&pairs, parsePortPair)(arg); err != nil {
					return err
				}
			}
			return nil
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.useSandbox(ctx, args[0], func(sb *core.Sandbox) error { return a.forward(ctx, sb, pairs, wait) })
		}),
	}
	cmd.Flags().Func("wait", "first wait up to `DURATION` for each port to listen", into(&wait, parseDuration))
	return cmd
}

func (a *app) forward(ctx context.Context, sb *core.Sandbox, pairs []portPair, wait time.Duration) error {
	var addresses []string
	for _, pair := range pairs {
		if err := awaitPort(ctx, sb, pair.port, wait); err != nil {
			return err
		}
		f, err := sb.Forward(ctx, pair.port, pair.address)
		if errors.As(err, new(*net.OpError)) {
			return fmt.Errorf("%w (0:%d takes any free port)", err, pair.port)
		}
		if err != nil {
			return err
		}
		defer f.Close()
		addresses = append(addresses, f.Addr().String())
	}
	if err := a.printLines(addresses...); err != nil {
		return err
	}
	// A sandbox that another process is rolling back seems lost for a moment.
	for misses := 0; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Second):
		}
		_, err := sb.Info(ctx)
		if !errors.Is(err, core.ErrLost) {
			misses = 0
		} else {
			misses++
		}
		if misses == 3 {
			return err
		}
	}
}

func awaitPort(ctx context.Context, sb *core.Sandbox, port int, wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, wait, fmt.Errorf("nothing listened within %s (--wait)", wait))
	defer cancel()
	return sb.WaitForPort(ctx, port)
}

// parsePortPair reads [[ADDRESS:]LOCAL:]PORT.
func parsePortPair(s string) (portPair, error) {
	address, inner := s, s
	if i := strings.LastIndex(s, ":"); i >= 0 {
		address, inner = s[:i], s[i+1:]
	}
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	_, local, splitErr := net.SplitHostPort(address)
	_, localErr := strconv.ParseUint(local, 10, 16)
	port, err := strconv.ParseUint(inner, 10, 16)
	if errors.Join(splitErr, localErr, err) != nil || port == 0 {
		return portPair{}, fmt.Errorf("%q is not PORT, LOCAL:PORT or ADDRESS:LOCAL:PORT, with ports up to 65535", s)
	}
	return portPair{address, int(port)}, nil
}
