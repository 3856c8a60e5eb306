package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

// maxListedInFolder is how many entries of a new folder are shown one by one.
const maxListedInFolder = 20

type rollbackArgs struct {
	Checkpoint string `json:"checkpoint,omitempty" jsonschema_description:"The id that checkpoint gave. The default is the latest."`
}

func checkpointTool() Tool {
	t := Define("checkpoint",
		"Save the state of the sandbox's files before a risky step, so that rollback can restore it. Mounts are not saved.", checkpoint)
	t.Example = `{}`
	return t
}

func rollbackTool() Tool {
	t := Define("rollback",
		"Put the sandbox's files back as they were at a checkpoint. It ends every running process and shell. Mounts are not restored.", rollback)
	t.Hints = Hints{Destructive: true, Idempotent: true}
	t.Example, t.Shorthand = `{"checkpoint": "snap-k3v7qa2mx5ab"}`, "checkpoint"
	return t
}

func (s *set) showChangesTool() Tool {
	t := Define("show_changes",
		"List the files added, modified and deleted since the sandbox started, outside mounts. "+
			"If it started with a copy of a repository, show the changes to that as a patch.", s.showChanges)
	t.Hints = Hints{ReadOnly: true, Idempotent: true}
	t.Example = `{}`
	return t
}

func checkpoint(ctx context.Context, sb *core.Sandbox, _ struct{}) (Result, error) {
	saved, err := sb.Checkpoint(ctx)
	return Result{Text: fmt.Sprintf("Saved checkpoint %s.", saved.ID)}, err
}

// rollback takes only the sandbox's own checkpoints. Other snapshots may hold
// files that the operator never gave this model.
func rollback(ctx context.Context, sb *core.Sandbox, args rollbackArgs) (Result, error) {
	all, err := sb.Checkpoints(ctx)
	if err != nil {
		return Result{}, err
	}
	var ids []string
	for _, saved := range all {
		ids = append(ids, saved.ID)
	}
	id := strings.TrimSpace(args.Checkpoint)
	switch {
	case len(ids) == 0:
		return Result{}, errors.New("there is no checkpoint to go back to: call checkpoint before a risky step")
	case id == "":
		id = ids[len(ids)-1]
	case !slices.Contains(ids, id):
		return Result{}, fmt.Errorf("there is no checkpoint %q. These exist, oldest first: %s", id, strings.Join(ids, ", "))
	}
	return Result{Text: fmt.Sprintf("The files are as they were at checkpoint %s. All processes have ended.", id)}, sb.Rollback(ctx, id)
}

func (s *set) showChanges(ctx context.Context, sb *core.Sandbox, _ struct{}) (Result, error) {
	changes, err := sb.Diff(ctx)
	if err != nil {
		return Result{}, err
	}
	changes = slices.DeleteFunc(changes, func(c core.Change) bool { return isWithin(c.Path, savedDir) })
	if len(changes) == 0 {
		return Result{Text: "Nothing has changed."}, nil
	}
	out := s.newCapture(ctx, sb)
	for len(changes) > 0 {
		c, inside := changes[0], 0
		for c.Kind == core.Added && inside+1 < len(changes) && isWithin(changes[inside+1].Path, c.Path) {
			inside++
		}
		fmt.Fprintf(out, "%s %s", c.Kind, escape(c.Path))
		if c.Mode.IsDir() {
			fmt.Fprint(out, "/")
		}
		if changes = changes[1:]; inside > maxListedInFolder {
			fmt.Fprintf(out, " (and %d files and folders in it)", inside)
			changes = changes[inside:]
		}
		fmt.Fprintln(out)
	}
	if err := sb.Patch(ctx, out, core.PatchOptions{NoBinary: true}); err != nil && !errors.Is(err, core.ErrUnsupported) {
		return Result{}, err
	}
	var r report
	out.finish(&r)
	return Result{Text: r.String()}, nil
}

func isWithin(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }
