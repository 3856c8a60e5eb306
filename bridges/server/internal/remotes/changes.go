package remotes

import (
	"io"
	"os"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (s *server) routeSnapshots() {
	route(s, relay.Snapshots, func(c *call, _ none) ([]control.Snapshot, error) {
		snapshots, err := c.tenant.Snapshots(c.ctx)
		return lists.Map(snapshots, snapshotOf), err
	})
	route(s, relay.FindSnapshot, func(c *call, ref string) (control.Snapshot, error) {
		snapshot, err := c.tenant.Snapshot(c.ctx, ref)
		return snapshotOf(snapshot), err
	})
	route(s, relay.RemoveSnapshot, func(c *call, ref string) (none, error) {
		return done(c.tenant.RemoveSnapshot(c.ctx, ref))
	})
	route(s, relay.OpenLayer, func(c *call, req relay.LayerRequest) (none, error) {
		return c.sendFile(c.tenant.OpenLayer(c.ctx, req.Snapshot, core.Layer(req.Layer)))
	})
	route(s, relay.Snapshot, func(c *call, opts control.SnapshotOptions) (control.Snapshot, error) {
		snapshot, err := c.tenant.CreateSnapshot(c.ctx, c.ref, core.SnapshotOptions(opts))
		return snapshotOf(snapshot), err
	})
	route(s, relay.Rollback, func(c *call, ref string) (none, error) {
		return done(c.tenant.Rollback(c.ctx, c.ref, ref))
	})
	route(s, relay.Fork, s.fork)

	routeHandle(s, relay.Image, func(c *call, handle control.Sandbox, _ none) (control.Image, error) {
		return handle.Image(c.ctx)
	})
	routeHandle(s, relay.Checkpoint, func(c *call, handle control.Sandbox, _ none) (control.Snapshot, error) {
		return handle.Checkpoint(c.ctx)
	})
	routeHandle(s, relay.Checkpoints, func(c *call, handle control.Sandbox, _ none) ([]control.Snapshot, error) {
		return handle.Checkpoints(c.ctx)
	})
}

func (s *server) fork(c *call, req relay.ForkRequest) ([]relay.Handle, error) {
	from := req.Options
	forks, err := c.tenant.ForkMany(c.ctx, c.ref, req.Count, core.ForkOptions{
		Name: from.Name, Labels: from.Labels, TTL: from.TTL, Ephemeral: from.Ephemeral, StopOnClose: from.StopOnClose,
	})
	if err != nil {
		return nil, err
	}
	return s.handOver(c, forks, from.Ephemeral, from.StopOnClose)
}

func (s *server) routeChanges() {
	routeHandle(s, relay.Diff, func(c *call, handle control.Sandbox, _ none) ([]relay.Change, error) {
		changes, err := handle.Diff(c.ctx)
		return lists.Map(changes, changeOf), err
	})
	routeHandle(s, relay.Patch, sendPatch)
	routeHandle(s, relay.Edits, sendEdits)
	routeHandle(s, relay.MarkApplied, markApplied)
}

func changeOf(from control.Change) relay.Change {
	return relay.Change{Path: wire.Text(from.Path), Kind: from.Kind, Mode: from.Mode}
}

func sendPatch(c *call, handle control.Sandbox, req relay.PatchRequest) (ignored []wire.Text, err error) {
	opts := control.PatchOptions{
		NoBinary:  req.NoBinary,
		OnIgnored: func(name string) { ignored = append(ignored, wire.Text(name)) },
	}
	if req.Skips {
		if opts.Skip, err = askWhatToSkip(c, handle); err != nil {
			return nil, err
		}
	}
	err = c.SendBody(func(w io.Writer) error { return handle.Patch(c.ctx, w, opts) })
	return ignored, err
}

// askWhatToSkip puts all of a patch's changes to the client at once, and returns its answers.
func askWhatToSkip(c *call, handle control.Sandbox) (func(control.Change) bool, error) {
	var changes []control.Change
	collect := func(change control.Change) bool {
		changes = append(changes, change)
		return true
	}
	if err := handle.Patch(c.ctx, io.Discard, control.PatchOptions{Skip: collect}); err != nil {
		return nil, err
	}
	if err := c.SendMessage(lists.Map(changes, changeOf)); err != nil {
		return nil, err
	}
	var answers []bool
	if err := c.ReceiveMessage(&answers); err != nil {
		return nil, err
	}
	if len(answers) != len(changes) {
		return nil, fault.Invalid.Errorf("%d answers came for %d changes", len(answers), len(changes))
	}
	skipped := make(map[control.Change]bool)
	for i, change := range changes {
		skipped[change] = answers[i]
	}
	return func(change control.Change) bool { return skipped[change] }, nil
}

func sendEdits(c *call, handle control.Sandbox, req relay.EditsRequest) (ignored []wire.Text, err error) {
	opts := control.EditOptions{
		Paths: wire.Convert[string](req.Paths), DeletionsFirst: req.DeletionsFirst,
		OnIgnored: func(name string) { ignored = append(ignored, wire.Text(name)) },
	}
	err = handle.Edits(c.ctx, opts, func(edit control.Edit) error {
		return c.SendMessage(relay.Edit{Name: wire.Text(edit.Name), Edit: edit})
	})
	return ignored, err
}

func markApplied(c *call, handle control.Sandbox, commit string) (none, error) {
	if err := checkCommit(commit); err != nil {
		return done(err)
	}
	info, err := handle.Info(c.ctx)
	if err != nil {
		return done(err)
	}
	spool, err := os.CreateTemp(c.tenant.SpoolDir(), "applied-*.tmp")
	if err != nil {
		return done(fault.DiskFull(err))
	}
	defer os.RemoveAll(spool.Name())
	defer spool.Close()

	// The files have come from the sandbox, so they cannot be much larger than its disk.
	limit := 2 * info.Limits.Disk
	size, err := io.Copy(c.tenant.WithinQuota(c.ctx, spool), io.LimitReader(relay.NewBody(c.Next), limit))
	if err != nil {
		return done(fault.DiskFull(err))
	}
	if size == limit {
		return done(fault.Limit.Errorf("the applied files are larger than the sandbox's disk"))
	}
	return done(handle.MarkApplied(c.ctx, spool, commit))
}
