package engine

import (
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/repo"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// maxChangesSize bounds the memory that a list of changes takes.
	maxChangesSize = 256 << 20
	// messageOverhead is counted for each message, so that empty ones reach the bound too.
	messageOverhead = 1 << 10
)

func (h *handle) Diff(ctx context.Context) ([]control.Change, error) {
	record, err := h.record(ctx)
	if err != nil {
		return nil, err
	}
	if record.BaselineLost {
		return nil, errBaselineLost
	}
	var changes []control.Change
	err = link.Download(ctx, h.workload.Link, wire.Changes, wire.None{}, func(call *link.Call) (err error) {
		changes, err = receiveChanges(call)
		return err
	})
	return changes, err
}

func receiveChanges(call *link.Call) ([]control.Change, error) {
	var changes []control.Change
	for size := 0; size < maxChangesSize; {
		kind, payload, err := call.Next()
		if err != nil {
			return nil, err
		}
		if kind == wire.KindReply {
			return changes, nil
		}
		if kind != wire.KindMessage {
			return nil, wire.Unexpected(kind)
		}
		var batch []wire.Change
		if err := wire.Decode(payload, &batch); err != nil {
			return nil, err
		}
		for _, reported := range batch {
			change := control.Change{Path: string(reported.Path), Kind: reported.Kind, Mode: reported.Mode}
			if !isPossible(change) {
				return nil, fault.Protocol.Errorf("received the impossible change %.20q of %.200q",
					change.Kind, change.Path)
			}
			changes = append(changes, change)
		}
		size += len(payload) + messageOverhead
	}
	return nil, fault.Limit.Errorf("there are too many changes to list")
}

// isPossible reports whether an honest guest could have reported a change.
func isPossible(change control.Change) bool {
	return validate.AbsolutePath(change.Path) == nil &&
		path.Clean(change.Path) == change.Path &&
		slices.Contains([]string{wire.Added, wire.Modified, wire.Deleted}, change.Kind)
}

func (h *handle) Patch(ctx context.Context, w io.Writer, opts control.PatchOptions) error {
	record, err := h.record(ctx)
	if err != nil {
		return err
	}
	baseline := record.Baseline
	if baseline.Repo == nil || len(baseline.Layers) == 0 {
		return &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Repo",
			Reason: "none was given, so there is no checkout to compare with",
		}
	}
	pristine, err := h.engine.layers.Open(state.SandboxLocation(h.id), baseline.Layers[len(baseline.Layers)-1])
	if err != nil {
		return err
	}
	defer pristine.Close()
	changes, err := h.Diff(ctx)
	if err != nil {
		return err
	}
	if opts.Skip != nil {
		changes = slices.DeleteFunc(changes, opts.Skip)
	}

	root := strings.TrimSuffix(baseline.Repo.Dir, "/") + "/"
	checkout := repo.Copy{
		Repo:     *baseline.Repo,
		Pristine: pristine,
		Changes:  changesBeneath(root, changes),
		Read:     func(c repo.Change) ([]byte, error) { return h.readAsGitDoes(ctx, root+c.Name, c.Mode) },
	}
	return checkout.WritePatch(w, !opts.NoBinary)
}

// changesBeneath returns the changes in a directory, whose path ends in a slash.
func changesBeneath(root string, changes []control.Change) []repo.Change {
	var beneath []repo.Change
	for _, change := range changes {
		deleted := change.Kind == wire.Deleted
		if name, ok := strings.CutPrefix(change.Path, root); ok {
			beneath = append(beneath, repo.Change{Name: name, Mode: change.Mode, Deleted: deleted})
		} else if strings.HasPrefix(root, change.Path+"/") && (deleted || !change.Mode.IsDir()) {
			// The directory itself, or one above it, is gone.
			beneath = append(beneath, repo.Change{Deleted: true})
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
