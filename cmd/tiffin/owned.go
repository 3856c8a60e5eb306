package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tiffin-sandbox/tiffin/core"
)

// errHasChanges cuts a patch short once it is known not to be empty.
var errHasChanges = errors.New("the patch is not empty")

// owned returns spec for a sandbox that runs only as long as this process does. One that
// may come to hold the user's work stops then, even if this process is killed.
func owned(spec core.Spec) core.Spec {
	spec.StopOnClose = spec.Name != "" || spec.Repo != "" || spec.Keep != 0
	spec.Ephemeral = !spec.StopOnClose
	return spec
}

// putAway disposes of a sandbox that this process has finished with. It stops one that
// the user asked to keep or whose checkout has changed, and kills any other.
func (a *app) putAway(ctx context.Context, sb *core.Sandbox, spec core.Spec) error {
	ctx = context.WithoutCancel(ctx) // An interrupt must not lose the work.
	if !owned(spec).StopOnClose {
		return sb.Kill(ctx)
	}
	info, err := sb.Info(ctx)
	if errors.Is(err, core.ErrLost) {
		return nil
	}
	if err != nil {
		return err
	}
	changed := info.RepoDir != "" && mayHaveChanges(ctx, sb)
	if !changed && info.Name == "" && spec.Keep == 0 {
		return sb.Kill(ctx)
	}
	if err := sb.Stop(ctx); err != nil {
		return err
	}
	if info, err = sb.Info(ctx); err != nil {
		return err
	}

	ref := refOf(info)
	kept := fmt.Sprintf("sandbox %s is stopped, and kept %s", ref, describeRetention(info))
	switch {
	case changed:
		a.notice("the checkout has changed, so %s: `tiffin apply %s` brings the changes home", kept, ref)
	case info.Name == "":
		a.notice("%s: `tiffin shell %s` returns to it", kept, ref)
	}
	return nil
}

// mayHaveChanges reports whether a sandbox's checkout has changed, or cannot be compared.
func mayHaveChanges(ctx context.Context, sb *core.Sandbox) bool {
	return sb.Patch(ctx, firstByteFails{}, core.PatchOptions{NoBinary: true}) != nil
}

type firstByteFails struct{}

func (firstByteFails) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return 0, errHasChanges
}

// refOf returns what a user would call a sandbox.
func refOf(info core.Info) string {
	if info.Name != "" {
		return info.Name
	}
	return info.ID
}

// describeRetention says for how long a stopped sandbox is kept.
func describeRetention(info core.Info) string {
	if end := endOf(info); !end.IsZero() {
		return "until " + formatTime(end)
	}
	return "until it is killed"
}
