// Browser runs a web page and headless Chromium in a sandbox with no network, and has
// Playwright drive them from this machine through a forwarded port. Run it in its folder.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"time"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/core"
)

// servers are the programs to start, by their port.
var servers = map[int]string{
	8000: "python3 -m http.server --bind 127.0.0.1 8000",
	// Chromium's own sandbox needs namespaces, which nothing in Tiffin's can make.
	9222: "chromium --headless --no-sandbox --disable-gpu --disable-background-networking " +
		"--disable-component-update --user-data-dir=/tmp/profile --remote-debugging-port=9222",
}

func main() {
	if err := run(context.Background(), core.Options{}, os.Stdout, "browser.png"); err != nil {
		log.Fatal(err)
	}
	fmt.Println("The screenshot is in browser.png.")
}

func run(ctx context.Context, opts core.Options, out io.Writer, screenshot string) error {
	client, err := core.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer client.Close()
	sb, err := client.Create(ctx, core.Spec{
		Setup:     "command -v chromium || { apt-get update && apt-get install -y --no-install-recommends chromium; }",
		Ephemeral: true,
	})
	if err != nil {
		return err
	}
	if _, err := sb.Files.CopyIn(ctx, "index.html", "index.html", core.CopyOptions{}); err != nil {
		return err
	}
	for port, script := range servers {
		if err := serve(ctx, sb, port, script); err != nil {
			return err
		}
	}

	debugging, err := sb.Forward(ctx, 9222, "") // any free port on this machine's loopback
	if err != nil {
		return err
	}
	defer debugging.Close()
	// The page's address is the browser's to look up, so localhost is the sandbox.
	playwright := exec.CommandContext(ctx, "node", "drive.js", "http://"+debugging.Addr().String(), "http://localhost:8000", screenshot)
	playwright.Stdout, playwright.Stderr = out, os.Stderr
	return playwright.Run()
}

// serve starts a script, and waits until it listens or ends.
func serve(ctx context.Context, sb *core.Sandbox, port int, script string) error {
	process, err := sb.Commands.Start(ctx, core.Shell(script))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	outcome := make(chan error, 2)
	go func() { outcome <- sb.WaitForPort(ctx, port) }()
	go func() {
		res, err := process.Wait(ctx)
		if err == nil {
			err = fmt.Errorf("%s ended with %s: %q", script, res.Exit, res.Stderr)
		}
		outcome <- err
	}()
	return <-outcome
}
