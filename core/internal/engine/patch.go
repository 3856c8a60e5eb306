package engine

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/internal/repo"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (h *handle) Patch(ctx context.Context, w io.Writer, opts control.PatchOptions) error {
	record, changes, err := h.listChanges(ctx)
	if err != nil {
		return err
	}
	return h.withCopy(ctx, record, changes, opts.Skip, func(c repo.Copy) error { return c.WritePatch(w, opts) })
}

func (h *handle) Edits(ctx context.Context, opts control.EditOptions, visit func(control.Edit) error) error {
	record, changes, err := h.listChanges(ctx)
	if err != nil {
		return err
	}
	return h.withCopy(ctx, record, changes, nil, func(c repo.Copy) error { return c.VisitEdits(opts, visit) })
}

func hasApplied(record *state.Record) bool { return record.Baseline.Repo.Applied.Digest != "" }

// repoRoot returns the path of a sandbox's copy of a checkout, with a final slash.
func repoRoot(record *state.Record) string {
	return strings.TrimSuffix(record.Baseline.Repo.Dir, "/") + "/"
}

// dropWhatIsHome leaves out of a sandbox's changes those to its checkout's .git, and those
// that have been applied.
func (h *handle) dropWhatIsHome(
	ctx context.Context, record *state.Record, changes []control.Change,
) ([]control.Change, error) {
	root := repoRoot(record)
	var unapplied map[string]bool
	find := func(c repo.Copy) (err error) {
		unapplied, err = c.Unapplied(changesBeneath(root, changes, nil))
		return err
	}
	var err error
	if hasApplied(record) {
		err = h.withCopy(ctx, record, changes, nil, find)
	} else {
		err = find(repo.Copy{}) // This needs no layer, which another machine would not have.
	}
	return slices.DeleteFunc(changes, func(change control.Change) bool {
		name, inside := strings.CutPrefix(change.Path, root)
		return inside && !unapplied[name]
	}), err
}

// withCopy calls use with the sandbox's copy of a checkout. skip is that of a patch.
func (h *handle) withCopy(
	ctx context.Context, record *state.Record, changes []control.Change, skip func(control.Change) bool,
	use func(repo.Copy) error,
) error {
	baseline, own := record.Baseline, state.SandboxLocation(h.id)
	first := baseline.RepoIndex()
	if first < 0 {
		return repo.ErrNoCheckout
	}
	var layers []io.ReaderAt
	for _, layer := range baseline.HeldLayers()[first:] {
		opened, err := h.engine.layers.Open(own, layer)
		if err != nil {
			return err
		}
		defer opened.Close()
		layers = append(layers, opened)
	}

	root := repoRoot(record)
	checkout := repo.Copy{
		Repo:     *baseline.Repo,
		Pristine: layers[0],
		Read:     func(c repo.Change) ([]byte, error) { return h.readAsGitDoes(ctx, root+c.Name, c.Mode) },
	}
	if hasApplied(record) {
		checkout.Applied = layers[len(layers)-1]
	}
	for _, layer := range layers[1 : 1+baseline.AboveRepo] {
		inherited, err := repo.LayerChanges(layer)
		if err != nil {
			return err
		}
		checkout.Changes = append(checkout.Changes, changesBeneath(root, inherited, skip))
	}
	checkout.Changes = append(checkout.Changes, changesBeneath(root, changes, skip))
	return use(checkout)
}

// changesBeneath returns the changes in a directory, whose path ends in a slash. skip may be nil.
func changesBeneath(root string, changes []control.Change, skip func(control.Change) bool) []repo.Change {
	var beneath []repo.Change
	for _, change := range changes {
		deleted, skipped := change.Kind == wire.Deleted, skip != nil && skip(change)
		if name, ok := strings.CutPrefix(change.Path, root); ok {
			beneath = append(beneath, repo.Change{Name: name, Mode: change.Mode, Deleted: deleted, Skipped: skipped})
		} else if strings.HasPrefix(root, change.Path+"/") && (deleted || !change.Mode.IsDir()) {
			// The directory itself, or one above it, is gone.
			beneath = append(beneath, repo.Change{Deleted: true, Skipped: skipped})
		}
	}
	return beneath
}

// readAsGitDoes returns a file's contents, or where a symbolic link points.
func (h *handle) readAsGitDoes(ctx context.Context, name string, mode fs.FileMode) ([]byte, error) {
	file := wire.Target{Path: wire.Text(name)}
	if mode&fs.ModeSymlink == 0 {
		return control.ReadFile(ctx, h.Files(), file)
	}
	info, err := h.Files().Stat(ctx, wire.StatRequest{Target: file})
	if err != nil {
		return nil, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return []byte(info.Link), nil
}

func (h *handle) MarkApplied(ctx context.Context, files io.ReaderAt, commit string) error {
	draft, err := h.engine.layers.NewDraft()
	if err != nil {
		return fault.DiskFull(err)
	}
	defer draft.Close()
	store, own := h.engine.layers, state.SandboxLocation(h.id)
	_, err = h.update(ctx, func(record *state.Record) error {
		if record.Baseline.Repo == nil {
			return repo.ErrNoCheckout
		}
		var older io.ReaderAt
		if hasApplied(record) {
			opened, err := store.Open(own, record.Baseline.Repo.Applied)
			if err != nil {
				return err
			}
			defer opened.Close()
			older = opened
		}
		limit := layerLimit(record.Limits.Disk)
		layer, err := writeLayer(draft, limit, func(w io.Writer) error { return repo.MergeApplied(w, older, files) })
		if err != nil {
			return err
		}
		moved := *record.Baseline.Repo
		moved.Applied, moved.Commit = layer, commit
		record.Baseline.Repo = &moved
		added := []control.Layer{layer}
		return errors.Join(store.Share(added, draft.Location(), own), store.Sync(own, added))
	})
	h.trail.RecordOutcome(err, control.Event{Kind: control.EventApply})
	return fault.DiskFull(err)
}
