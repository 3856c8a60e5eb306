package core

import (
	"cmp"
	"context"
	"io"

	"github.com/tiffin-sandbox/tiffin/core/internal/repo"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/tree"
)

// findHostFiles lists the files of this machine that a Spec names.
func findHostFiles(ctx context.Context, spec Spec) (control.HostFiles, error) {
	files, areFromClient := control.HostFilesOf(ctx)
	if areFromClient {
		return files, nil
	}
	if spec.Repo != "" {
		checkout, err := repo.Open(ctx, spec.Repo, spec.History)
		if err != nil {
			return files, fault.InField("Spec.Repo", err)
		}
		files.Checkout = checkout.Describe()
	}
	if len(spec.SetupFiles) > 0 {
		selection, err := tree.Select(spec.SetupFiles, cmp.Or(spec.Repo, "."), ".")
		if err != nil {
			return files, fault.InField("Spec.SetupFiles", err)
		}
		hash, err := selection.Pack(io.Discard)
		if err != nil {
			return files, fault.InField("Spec.SetupFiles", err)
		}
		files.Setup = &control.SetupArchive{Hash: hash, Pack: selection.Pack}
	}
	return files, nil
}
