package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/adapters/remote"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
)

// uploaderCommand is what the Python and TypeScript SDKs start when a call to a shared server
// names files of their own machine. They treat it as they do `serve --private`.
func (a *app) uploaderCommand() *cobra.Command {
	var caFile string
	var trustsSystem bool
	cmd := &cobra.Command{
		Use:   "uploader",
		Short: "Pass an SDK's calls that name this machine's files on to $TIFFIN_URL",
		Long: `Pass an SDK's calls that name this machine's files on to $TIFFIN_URL. It listens on a
free loopback port, for the key in $TIFFIN_UPLOADER_KEY, until standard input ends.`,
		Hidden: true,
		Args:   operands(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			var adapter remote.Adapter
			if caFile != "" {
				roots, err := loadRoots(caFile, trustsSystem)
				if err != nil {
					return err
				}
				adapter.TLS = &tls.Config{RootCAs: roots}
			}
			opts := core.Options{Adapter: adapter, Logger: a.logger}
			return a.serveParent(ctx, server.Uploader(os.Getenv("TIFFIN_UPLOADER_KEY"), opts))
		}),
	}
	cmd.Flags().StringVar(&caFile, "ca-file", "", "trust the certificates in `FILE`, in place of the system's")
	cmd.Flags().BoolVar(&trustsSystem, "system-ca", false, "with --ca-file, trust the system's certificates too")
	return cmd
}

// serveParent serves on a free loopback port, whose URL it prints, until standard input ends.
// It then cancels the calls in flight, and waits for them to clean up.
func (a *app) serveParent(ctx context.Context, handler http.Handler) error {
	const patience = 10 * time.Second
	ctx = untilInputEnds(ctx)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	web := &http.Server{
		Handler: handler, ReadHeaderTimeout: patience,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	fmt.Fprintf(a.Stdout, "export TIFFIN_URL=http://%s\n", listener.Addr())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return web.Shutdown(last)
}

// loadRoots returns the certificates in a PEM file, and the system's too if withSystem is set.
func loadRoots(file string, withSystem bool) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if withSystem {
		if roots, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", file)
	}
	return roots, nil
}
