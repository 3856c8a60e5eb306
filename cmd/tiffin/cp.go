package main

import (
	"context"
	"errors"
	"path"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/transfer"
	"github.com/tiffin-sandbox/tiffin/core"
)

// What a copy leaves out, in each direction.
const (
	refusedIn  = "a socket, pipe or device"
	refusedOut = "a socket, pipe or device, or a link that leads out of the copy"
)

func (a *app) cpCommand() *cobra.Command {
	var (
		src, dst transfer.Location
		user     string
		opts     core.CopyOptions
	)
	cmd := &cobra.Command{
		Use:   "cp [flags] SRC DST",
		Short: "Copy a file or folder into or out of a sandbox",
		Long: `Copy a file or folder into or out of a sandbox. The sandbox's side is ID:PATH,
and a relative PATH begins at its working directory.

If DST is a folder, SRC lands inside it. A SRC that ends in "/." stands for the
folder's contents. If an entry had to be left out, the exit code is 1.`,
		Example: `  tiffin cp ./project/. "$id":/workspace
  tiffin cp "$id":report.pdf .`,
		Args: func(cmd *cobra.Command, args []string) error {
			if err := operands("SRC", "DST")(cmd, args); err != nil {
				return err
			}
			src, dst = transfer.ParseLocations(args[0], args[1])
			switch {
			case args[0] == "" || args[1] == "":
				return errors.New(`a path is empty (the current folder is ".")`)
			case args[0] == "-" || args[1] == "-":
				return errors.New("cp does not read or write streams: use `tiffin exec -i ID -- cat`")
			case src.Sandbox == "" && dst.Sandbox == "":
				return errors.New("neither path is in a sandbox: write one as ID:PATH")
			case src.Sandbox != "" && dst.Sandbox != "":
				return errors.New("both paths are in sandboxes: copy through the host, " +
					"and write a host's path that holds a colon as ./PATH")
			case src.Sandbox == "" && opts.MaxBytes != 0:
				return errors.New("--max-size bounds a copy out of a sandbox: leave it out")
			}
			return nil
		},
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if dst.Sandbox != "" {
				return a.useSandbox(ctx, dst.Sandbox, func(sb *core.Sandbox) error {
					result, err := transfer.In(ctx, sb.Files.As(user), src.Path, dst.Path)
					return a.copyOutcome(src.Path, result, refusedIn, err)
				})
			}
			return a.useSandbox(ctx, src.Sandbox, func(sb *core.Sandbox) error {
				result, err := transfer.Out(ctx, sb.Files.As(user), src.Path, dst.Path, opts)
				return a.copyOutcome(src.Path, result, refusedOut, err)
			})
		}),
	}
	cmd.Flags().StringVarP(&user, "user", "u", "", "read or write in the sandbox as `USER[:GROUP]`")
	cmd.Flags().Func("max-size", "write at most `SIZE` to the host (default 10G)", into(&opts.MaxBytes, parseSize))
	return cmd
}

// copyOutcome fails an incomplete copy, so that a script does not go on to
// delete the original.
func (a *app) copyOutcome(src string, result core.CopyResult, why string, err error) error {
	a.noteRefused(src, result.Refused, why)
	if err == nil && len(result.Refused) > 0 {
		return exitCode(exitFailure)
	}
	return err
}

func (a *app) noteRefused(src string, refused []string, why string) {
	for _, name := range refused {
		a.notice("left out %q: it is %s", path.Join(src, name), why)
	}
}
