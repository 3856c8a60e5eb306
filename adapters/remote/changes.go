package remote

import (
	"context"
	"io"
	"math"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// These are the calls of a handle that save, copy and compare a sandbox's files.

func (h *handle) Image(ctx context.Context) (control.Image, error) {
	return ask(ctx, h.target, relay.Image, relay.None{})
}

func (h *handle) Snapshot(ctx context.Context, opts control.SnapshotOptions) (control.Snapshot, error) {
	return ask(ctx, h.target, relay.Snapshot, opts)
}

func (h *handle) Checkpoint(ctx context.Context) (control.Snapshot, error) {
	return ask(ctx, h.target, relay.Checkpoint, relay.None{})
}

func (h *handle) Checkpoints(ctx context.Context) ([]control.Snapshot, error) {
	return ask(ctx, h.target, relay.Checkpoints, relay.None{})
}

func (h *handle) Rollback(ctx context.Context, ref string) error {
	return tell(ctx, h.target, relay.Rollback, ref)
}

func (h *handle) Fork(ctx context.Context, count int, opts control.ForkOptions) ([]control.Sandbox, error) {
	if opts.Tenant != "" {
		return nil, errTenant("ForkOptions.Tenant")
	}
	call := begin(ctx, h.target, relay.Fork, relay.ForkRequest{Count: count, Options: opts})
	defer call.close()
	made, err := call.finish(func(*relay.Frame) error {
		_ = call.SendMessage("") // This accepts them. Reading reports a failure.
		return nil
	})
	if err != nil {
		return nil, err
	}
	forks := make([]control.Sandbox, len(made))
	for i, fork := range made {
		if forks[i], err = h.client.newHandle(fork, control.Stop{}, opts.Ephemeral || opts.StopOnClose); err != nil {
			return nil, err
		}
	}
	return forks, nil
}

func (h *handle) Diff(ctx context.Context) ([]control.Change, error) {
	listed, err := ask(ctx, h.target, relay.Diff, relay.None{})
	changes := make([]control.Change, len(listed))
	for i, change := range listed {
		changes[i] = changeOf(change)
	}
	return changes, err
}

func changeOf(change relay.Change) control.Change {
	return control.Change{Path: string(change.Path), Kind: change.Kind, Mode: change.Mode}
}

func (h *handle) Patch(ctx context.Context, w io.Writer, opts control.PatchOptions) error {
	call := begin(ctx, h.target, relay.Patch, relay.PatchRequest{NoBinary: opts.NoBinary, Skips: opts.Skip != nil})
	defer call.close()
	if opts.Skip != nil {
		var changes []relay.Change
		if err := call.receive(&changes); err != nil {
			return err
		}
		skipped := make([]bool, len(changes))
		for i, change := range changes {
			skipped[i] = opts.Skip(changeOf(change))
		}
		_ = call.SendMessage(skipped) // Reading reports a failure.
	}
	if _, err := io.Copy(w, call.body()); err != nil {
		return err
	}
	ignored, err := call.finish(nil)
	reportIgnored(ignored, opts.OnIgnored)
	return err
}

func (h *handle) Edits(ctx context.Context, opts control.EditOptions, visit func(control.Edit) error) error {
	request := relay.EditsRequest{Paths: wire.Convert[wire.Text](opts.Paths), DeletionsFirst: opts.DeletionsFirst}
	call := begin(ctx, h.target, relay.Edits, request)
	defer call.close()
	ignored, err := call.finish(func(frame *relay.Frame) error {
		var sent relay.Edit
		if err := decode(frame, &sent); err != nil {
			return err
		}
		sent.Edit.Name = string(sent.Name)
		return visit(sent.Edit)
	})
	reportIgnored(ignored, opts.OnIgnored)
	return err
}

// reportIgnored gives each name to a callback, which may be nil.
func reportIgnored(names []wire.Text, onIgnored func(name string)) {
	if onIgnored == nil {
		return
	}
	for _, name := range names {
		onIgnored(string(name))
	}
}

func (h *handle) MarkApplied(ctx context.Context, files io.ReaderAt, commit string) error {
	return upload(ctx, h.target, relay.MarkApplied, commit, control.Upload{Send: func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(files, 0, math.MaxInt64))
		return err
	}})
}
