// Ops-script tries a shell script on a copy of a folder, and lists all that it changed.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/core"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: ops-script SCRIPT FOLDER /WHERE/THE/SCRIPT/EXPECTS/IT")
	}
	if err := run(context.Background(), core.Options{}, os.Stdout, os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, opts core.Options, out io.Writer, scriptPath, folder, target string) error {
	script, err := os.ReadFile(scriptPath)
	if err != nil {
		return err
	}
	client, err := core.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer client.Close()

	// A diff counts from a sandbox's start, so the folder goes into its image.
	staging, err := client.Create(ctx, core.Spec{Ephemeral: true})
	if err != nil {
		return err
	}
	if _, err := staging.Files.CopyIn(ctx, folder, target, core.CopyOptions{}); err != nil {
		return err
	}
	before, err := staging.Snapshot(ctx, core.SnapshotOptions{})
	if err != nil {
		return err
	}
	defer client.RemoveSnapshot(ctx, before.ID) //nolint:errcheck // `tiffin snapshot ls` shows one that stays

	sb, err := client.Create(ctx, core.Spec{Image: before.ID, Ephemeral: true})
	if err != nil {
		return err
	}
	res, err := sb.Commands.Run(ctx, core.Command{Script: string(script), Stdout: out, CombineOutput: true, Timeout: 5 * time.Minute})
	if err != nil {
		return err
	}
	changes, err := sb.Diff(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe script ended with %s, after these changes:\n", res.Exit)
	for _, change := range changes {
		fmt.Fprintf(out, "  %-8s %q\n", change.Kind, change.Path) // quoted, since the script chose the names
	}
	if res.ExitCode != 0 {
		return fmt.Errorf("%s failed", scriptPath)
	}
	return nil
}
