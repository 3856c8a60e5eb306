package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
)

func (a *app) consoleCommand() *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "console [--port PORT]",
		Short: "Serve a web page that shows the sandboxes, and print its address",
		Long: `Serve a web page that shows the sandboxes, on this machine's loopback, until a signal
ends it. The address that it prints holds a key, with which anyone can stop, fork
and kill them.`,
		Args: operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			return a.withObserver(ctx, func(client *core.Client) error { return a.serveConsole(ctx, client, port) })
		}),
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on `PORT` (default: a free one)")
	return cmd
}

func (a *app) serveConsole(ctx context.Context, client *core.Client, port uint16) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w: name a free one with --port", err)
	}
	defer listener.Close()
	key := rand.Text()
	if err := a.printLines(fmt.Sprintf("http://%s/#/login/%s", listener.Addr(), key)); err != nil {
		return err
	}
	web := &http.Server{Handler: server.Console(client, key, a.leaveGateway), ReadHeaderTimeout: 10 * time.Second}
	stopWatching := context.AfterFunc(ctx, func() { _ = web.Close() })
	defer stopWatching()
	if err := web.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
