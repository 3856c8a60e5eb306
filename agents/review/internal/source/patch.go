package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// A Delta is a file that differs between two trees. Old is empty for one that was
// added, and New for one that was deleted.
type Delta struct{ Old, New string }

// Deltas lists the files that differ in another tree, and finds renames.
func (t *Tree) Deltas(ctx context.Context, to *Tree) ([]Delta, error) {
	out, err := t.store.run(ctx, nil, "diff-tree", "-r", "-z", "--name-status", "--find-renames", t.id, to.id)
	var deltas []Delta
	for fields := records(out); len(fields) >= 2; fields = fields[2:] {
		d := Delta{fields[1], fields[1]}
		switch fields[0][0] {
		case 'A':
			d.Old = ""
		case 'D':
			d.New = ""
		case 'R':
			d.New, fields = fields[2], fields[1:]
		}
		deltas = append(deltas, d)
	}
	return deltas, err
}

// A FileDiff is the part of a diff that is about one file.
type FileDiff struct{ Name, Text string }

// Diff returns the changes that lead to another tree, for reading.
func (t *Tree) Diff(ctx context.Context, to *Tree) ([]FileDiff, error) {
	files, err := t.parsedDiff(ctx, to, 3)
	var diffs []FileDiff
	for _, file := range files {
		diffs = append(diffs, FileDiff{cmp.Or(file.NewName, file.OldName), file.String()})
	}
	return diffs, err
}

// parsedDiff returns the changes that lead to another tree, with some lines of context.
func (t *Tree) parsedDiff(ctx context.Context, to *Tree, lines int) ([]*gitdiff.File, error) {
	unified := fmt.Sprint("--unified=", lines)
	diff, err := t.store.run(ctx, nil, "diff-tree", "--patch", unified, "--find-renames", t.id, to.id)
	if err != nil {
		return nil, err
	}
	files, _, err := gitdiff.Parse(strings.NewReader(diff))
	return files, err
}

// Patch returns the changes that lead to another tree, for `git apply`.
func (t *Tree) Patch(ctx context.Context, to *Tree) (string, error) {
	return t.store.run(ctx, nil, "diff-tree", "--patch", "--binary", t.id, to.id)
}

// Apply returns the tree with a patch applied. It takes one that an editor or a
// Windows shell has saved, and that git alone would refuse.
func (t *Tree) Apply(ctx context.Context, patch []byte) (*Tree, error) {
	patch = []byte(decodeText(string(patch)))
	forms := [][]byte{patch}
	if bytes.Count(patch, []byte("\r\n")) == bytes.Count(patch, []byte("\n")) {
		// Even git's own lines end in CRLF, so the files' lines may or may not.
		forms = [][]byte{bytes.ReplaceAll(patch, []byte("\r\n"), []byte("\n")), patch}
	}
	if _, err := t.store.run(ctx, nil, "read-tree", t.id); err != nil {
		return nil, err
	}
	var err error
	for _, form := range forms {
		if !bytes.HasSuffix(form, []byte("\n")) {
			form = append(slices.Clip(form), '\n')
		}
		_, err = t.store.run(ctx, bytes.NewReader(form), "apply", "--cached", "--whitespace=nowarn")
		if err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	id, err := t.store.word(ctx, "write-tree")
	if err != nil {
		return nil, err
	}
	return t.store.tree(ctx, id)
}

// An Edit replaces or deletes a file. The Data of a link is where it leads.
type Edit struct {
	Name    string
	Mode    fs.FileMode
	Data    []byte
	Deleted bool // which takes a folder too
}

// With returns the tree after some edits. It passes over paths that git refuses.
func (t *Tree) With(ctx context.Context, edits []Edit) (*Tree, error) {
	return t.store.build(ctx, func(in importer) error {
		for name, e := range t.entries {
			in.known(name, e)
		}
		for _, edit := range edits {
			switch {
			case !valid(edit.Name):
			case edit.Deleted:
				fmt.Fprintf(in, "D %s\n", quote(edit.Name))
			default:
				err := in.file(edit.Name, modeOf(edit.Mode), int64(len(edit.Data)), bytes.NewReader(edit.Data))
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Ignored returns those of some paths that the tree's .gitignore files match.
func (t *Tree) Ignored(ctx context.Context, names []string) (map[string]bool, error) {
	dir, err := os.MkdirTemp(t.store.dir, "rules-")
	if err != nil {
		return nil, err
	}
	rules := make(map[string]string)
	for _, name := range t.names {
		if path.Base(name) == ".gitignore" {
			rules[name] = t.Read(name)
		}
	}
	if err := writeAll(dir, rules); err != nil {
		return nil, err
	}

	var input strings.Builder
	for _, name := range names {
		if valid(name) {
			input.WriteString("./" + name + "\x00") // which is no magic pathspec
		}
	}
	g := t.store.git
	g.dir, g.args = dir, slices.Concat(g.args, []string{"--work-tree=."})
	out, err := g.run(ctx, strings.NewReader(input.String()), "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && !errors.Is(err, errNo) {
		return nil, err
	}
	ignored := make(map[string]bool)
	for _, name := range records(out) {
		ignored[strings.TrimPrefix(name, "./")] = true
	}
	return ignored, nil
}
