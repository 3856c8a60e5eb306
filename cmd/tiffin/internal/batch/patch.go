package batch

import (
	"bytes"
	"context"
	"errors"
	"path"

	"github.com/tiffin-sandbox/tiffin/core"
)

var errPatchTooLarge = errors.New("the patch is over its limit (--max-collect)")

// patch returns what the command has changed in the checkout. What is wrong with that is the
// command's doing, and goes in the File. Only a failure of the sandbox is an error.
func (a *attempt) patch(ctx context.Context) (*File, error) {
	text := boundedBuffer{room: a.MaxCollect}
	isGiven, err := a.givenFiles(ctx)
	if err == nil {
		err = a.sb.Patch(ctx, &text, core.PatchOptions{Skip: isGiven})
	}
	switch {
	case text.isOver:
		return &File{Error: errPatchTooLarge.Error()}, nil
	case err == nil:
		return new(fileOf(text.data)), nil
	case isRefusal(err) && !hasSandboxFailed(err):
		return &File{Error: err.Error()}, nil
	}
	return nil, err
}

// givenFiles returns the test for a change that is the task's and not the command's: a copy
// or an inline file that the command has left as it was. It returns nil if there can be none.
func (a *attempt) givenFiles(ctx context.Context) (func(core.Change) bool, error) {
	if len(a.task.copies) == 0 && len(a.task.files) == 0 {
		return nil, nil
	}
	// The copies came with the snapshot, so the diff does not have them.
	changes, err := a.sb.Diff(ctx)
	if err != nil {
		return nil, err
	}
	isCommands := make(map[string]bool, len(changes))
	for _, change := range changes {
		isCommands[change.Path] = true
	}
	for _, file := range a.task.files {
		isIntact, err := a.isIntact(ctx, file)
		if hasSandboxFailed(err) {
			return nil, err
		}
		if isIntact {
			delete(isCommands, a.absolute(file.Path))
		}
	}
	return func(change core.Change) bool { return !isCommands[change.Path] }, nil
}

// isIntact reports whether an inline file still has its contents.
func (a *attempt) isIntact(ctx context.Context, file core.File) (bool, error) {
	data, err := a.readUpTo(ctx, file.Path, int64(len(file.Data))+1)
	return err == nil && bytes.Equal(data, file.Data), err
}

// absolute returns a path in the sandbox from its root.
func (a *attempt) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(a.sb.Workdir(), name)
}

// A boundedBuffer fails once it is given more than it has room for.
type boundedBuffer struct {
	data   []byte
	room   int64
	isOver bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if int64(len(b.data)+len(p)) > b.room {
		b.isOver = true
		return 0, errPatchTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
