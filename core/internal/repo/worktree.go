package repo

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A refusal is why an edit stays in the sandbox.
type refusal struct {
	reason string
	// isConflict says that the user may yet make room for the edit.
	isConflict bool
}

func (r refusal) Error() string { return r.reason }

func conflict(reason string) error { return refusal{reason: reason, isConflict: true} }

// A workTree is the user's folder, into which edits are merged. Nothing is written through
// a link, and no change of the user's is replaced.
type workTree struct {
	root            *os.Root
	scratch         string
	markers, dryRun bool
}

// apply merges an edit into its file. The result has no Kind if the file had the edit already.
func (t workTree) apply(ctx context.Context, edit control.Edit) (AppliedFile, error) {
	if err := checkEdit(edit); err != nil {
		return AppliedFile{}, err
	}
	yours, info, err := t.read(edit)
	if err != nil {
		return AppliedFile{}, err
	}
	file := AppliedFile{Path: edit.Name}
	result := edit.After
	switch {
	case hasSameContent(yours, edit.Before):
	case hasSameContent(yours, edit.After) && yours.Mode == "":
		return file, nil
	case hasSameContent(yours, edit.After):
	default:
		file.Merged = true
		if result.Data, file.HasMarkers, err = t.merge(ctx, edit, yours); err != nil {
			return file, err
		}
	}
	if edit.Before.Mode == edit.After.Mode {
		result.Mode = yours.Mode
	}

	switch {
	case isSame(yours, result):
		return file, nil
	case yours.Mode == "":
		file.Kind = wire.Added
	case result.Mode == "":
		file.Kind = wire.Deleted
	default:
		file.Kind = wire.Modified
	}
	if t.dryRun {
		return file, nil
	}
	return file, t.replace(edit.Name, info, result)
}

// checkEdit refuses what a sandbox may never bring into a checkout.
func checkEdit(edit control.Edit) error {
	switch {
	case !isInside(edit.Name) || isGitsOwn(edit.Name):
		return refusal{reason: "a checkout cannot have a file of that name"}
	case edit.TooLarge:
		return refusal{reason: "it is too large to compare, so copy it out instead"}
	case edit.After.Mode == modeLink && leadsOut(edit.Name, string(edit.After.Data)):
		return refusal{reason: "it is a link that leads out of the checkout"}
	}
	return nil
}

// leadsOut reports whether a link could lead out of the checkout, or into a .git. Where
// ".." follows a name, that depends on whether the name is a link itself.
func leadsOut(name, target string) bool {
	rest := target
	for strings.HasPrefix(rest, "../") {
		rest = rest[len("../"):]
	}
	climbsLater := rest != ".." && slices.Contains(strings.Split(rest, "/"), "..")
	destination := path.Join(path.Dir(name), target)
	return path.IsAbs(target) || climbsLater || !filepath.IsLocal(destination) || isGitsOwn(destination)
}

// hasSameContent compares all but whether a file is a program, which some disks do not keep.
func hasSameContent(a, b control.FileVersion) bool {
	sameType := (a.Mode == "") == (b.Mode == "") && (a.Mode == modeLink) == (b.Mode == modeLink)
	return sameType && bytes.Equal(a.Data, b.Data)
}

// read returns the user's version of an edit's file. info is nil if there is none.
func (t workTree) read(edit control.Edit) (version control.FileVersion, info fs.FileInfo, err error) {
	name, isDeletion := edit.Name, edit.After.Mode == ""
	for i := range len(name) {
		if name[i] != '/' {
			continue
		}
		folder, err := t.root.Lstat(name[:i])
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return version, nil, nil
		case err != nil:
			return version, nil, err
		case !folder.IsDir() && (isDeletion || t.dryRun):
			return version, nil, nil
		case !folder.IsDir():
			return version, nil, conflict(fmt.Sprintf("your %q is not a folder", name[:i]))
		}
	}

	info, err = t.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.IsDir() && (isDeletion || t.dryRun):
		return version, nil, nil
	case err != nil:
		return version, nil, err
	}
	switch version.Mode = modeOf(info.Mode()); version.Mode {
	case "":
		err = conflict("you have a folder or a special file there")
	case modeLink:
		var target string
		target, err = t.root.Readlink(name)
		version.Data = []byte(filepath.ToSlash(target))
	default:
		version.Data, err = t.root.ReadFile(name)
	}
	return version, info, err
}

// merge returns the contents of a file that both sides have changed.
func (t workTree) merge(
	ctx context.Context, edit control.Edit, yours control.FileVersion,
) (merged []byte, hasMarkers bool, err error) {
	switch {
	case yours.Mode == "":
		return nil, false, conflict("you have deleted it, and the sandbox has changed it")
	case edit.After.Mode == "":
		return nil, false, conflict("you have changed it, and the sandbox has deleted it")
	case !isText(yours) || !isText(edit.Before) || !isText(edit.After):
		return nil, false, conflict("you have changed it too, and it is not text")
	}
	merged, hasMarkers, err = mergeText(ctx, t.scratch, yours.Data, edit.Before.Data, edit.After.Data)
	switch {
	case errors.Is(err, fault.Unsupported):
		return nil, false, conflict("you have changed it too, and a merge needs git")
	case hasMarkers && !t.markers:
		return nil, false, conflict("you have changed the same lines (an apply with markers writes both versions)")
	}
	return merged, hasMarkers, err
}

func isText(version control.FileVersion) bool {
	return version.Mode != modeLink && bytes.IndexByte(version.Data, 0) < 0
}

// mergeText merges two sides' changes to a text, with git. It uses files in scratch.
func mergeText(
	ctx context.Context, scratch string, yours, base, theirs []byte,
) (merged []byte, hasMarkers bool, err error) {
	// The names of the files are also the labels of the markers.
	err = errors.Join(
		os.WriteFile(filepath.Join(scratch, "yours"), yours, 0o600),
		os.WriteFile(filepath.Join(scratch, "base"), base, 0o600),
		os.WriteFile(filepath.Join(scratch, "sandbox"), theirs, 0o600),
	)
	if err != nil {
		return nil, false, err
	}
	out, err := hostGit{dir: scratch}.run(ctx, "merge-file", "--stdout", "yours", "base", "sandbox")
	// An exit code of up to 127 counts the conflicts.
	if conflicts := exitCodeOf(err); conflicts > 0 && conflicts <= 127 {
		return []byte(out), true, nil
	}
	return []byte(out), false, err
}

// replace gives a name a new version in one step. old describes the file that was read there.
func (t workTree) replace(name string, old fs.FileInfo, version control.FileVersion) error {
	if version.Mode == "" {
		return t.remove(name, old)
	}
	if err := t.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	temp := path.Join(path.Dir(name), ".tiffin-"+rand.Text())
	defer func() { _ = t.root.Remove(temp) }() // After the rename, it is gone already.
	if err := t.create(temp, old, version); err != nil {
		return err
	}
	if err := t.checkUnchanged(name, old); err != nil {
		return err
	}
	return t.root.Rename(temp, name)
}

// create makes a new file with the permissions of the one that it will replace.
func (t workTree) create(name string, old fs.FileInfo, version control.FileVersion) error {
	const executable = 0o111
	if version.Mode == modeLink {
		return t.root.Symlink(filepath.FromSlash(string(version.Data)), name)
	}
	isProgram := version.Mode == modeProgram
	if old == nil || !old.Mode().IsRegular() {
		perm := fs.FileMode(0o666)
		if isProgram {
			perm |= executable
		}
		return t.root.WriteFile(name, version.Data, perm)
	}
	perm := old.Mode().Perm()
	switch {
	case modeOf(perm) == version.Mode:
	case isProgram:
		perm |= perm >> 2 & executable // Whoever may read it may run it.
	default:
		perm &^= executable
	}
	return errors.Join(t.root.WriteFile(name, version.Data, 0o600), t.root.Chmod(name, perm))
}

// remove deletes a file, and the folders that it leaves empty, as git does.
func (t workTree) remove(name string, old fs.FileInfo) error {
	if err := t.checkUnchanged(name, old); err != nil {
		return err
	}
	if err := t.root.Remove(name); err != nil {
		return err
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if t.root.Remove(dir) != nil {
			break
		}
	}
	return nil
}

// checkUnchanged fails if the user has saved a file since it was read.
func (t workTree) checkUnchanged(name string, old fs.FileInfo) error {
	now, err := t.root.Lstat(name)
	if old == nil && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if old == nil || err != nil || now.Size() != old.Size() || !now.ModTime().Equal(old.ModTime()) {
		return conflict("you changed it just now")
	}
	return nil
}
