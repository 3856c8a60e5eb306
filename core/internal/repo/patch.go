package repo

import (
	"bufio"
	"cmp"
	"io"
	"path"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// WritePatch writes the changes as `git diff` does, with or without --binary.
func (c Copy) WritePatch(w io.Writer, opts control.PatchOptions) error {
	out := formatter{Writer: bufio.NewWriter(w), sha256: c.SHA256, binary: !opts.NoBinary}
	err := c.VisitEdits(control.EditOptions{OnIgnored: opts.OnIgnored}, func(edit control.Edit) error {
		if edit.TooLarge {
			tooLarge := fault.Limit.Errorf("%.200q is too large for a patch", edit.Name)
			return fault.WithHint(tooLarge, "copy it out, and remove it or have git ignore it")
		}
		out.file(path.Join(c.Prefix, edit.Name), blob(edit.Before), blob(edit.After))
		return nil
	})
	return cmp.Or(err, out.Flush())
}

// Unapplied returns those of a sandbox's own changes to the copy that are neither in its
// .git nor have been applied, by name.
func (c Copy) Unapplied(changes []Change) (map[string]bool, error) {
	applied, err := indexApplied(c.Applied)
	if err != nil {
		return nil, err
	}
	atHome := make(map[string]bool)
	for name := range applied {
		addWithFolders(atHome, name)
	}
	unapplied := make(map[string]bool)
	if len(applied) > 0 {
		err = c.VisitEdits(control.EditOptions{}, func(edit control.Edit) error {
			addWithFolders(unapplied, edit.Name)
			return nil
		})
	}
	for _, change := range changes {
		if !atHome[change.Name] && !isInGitDir(change.Name) {
			addWithFolders(unapplied, change.Name)
		}
	}
	return unapplied, err
}

// addWithFolders adds to a set a name and the folders that lead to it.
func addWithFolders(set map[string]bool, name string) {
	for ; name != "." && !set[name]; name = path.Dir(name) {
		set[name] = true
	}
}
