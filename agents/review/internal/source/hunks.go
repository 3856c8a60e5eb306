package source

import (
	"context"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// A Hunk is a run of lines that a change replaces. Each line has its ending.
type Hunk struct {
	// File is the path after the change, or before it for a file that is deleted.
	File string
	// Line is the number, after the change, of the first added line, or else of the line
	// that follows the removed ones.
	Line           int
	Removed, Added []string
}

// Hunks returns the changes to text files that lead to another tree, in order.
func (t *Tree) Hunks(ctx context.Context, to *Tree) ([]Hunk, error) {
	files, err := t.parsedDiff(ctx, to, 0)
	var hunks []Hunk
	for _, file := range files {
		for _, fragment := range file.TextFragments {
			hunk := Hunk{File: file.NewName, Line: int(fragment.NewPosition)}
			if file.IsDelete {
				hunk.File = file.OldName
			}
			if fragment.NewLines == 0 { // Git then gives the line before.
				hunk.Line++
			}
			for _, line := range fragment.Lines {
				if line.Op == gitdiff.OpAdd {
					hunk.Added = append(hunk.Added, line.Line)
				} else {
					hunk.Removed = append(hunk.Removed, line.Line)
				}
			}
			hunks = append(hunks, hunk)
		}
	}
	return hunks, err
}

// Rewrite returns the tree's files that have some hunks, with the added lines of each hunk
// replaced by what replace returns. The hunks must be in order, and lead to this tree.
func (t *Tree) Rewrite(hunks []Hunk, replace func(Hunk) []string) map[string]string {
	lines := make(map[string][]string)
	for _, hunk := range slices.Backward(hunks) {
		if _, ok := lines[hunk.File]; !ok {
			lines[hunk.File] = slices.Collect(strings.Lines(t.Read(hunk.File)))
		}
		file, start := lines[hunk.File], hunk.Line-1
		if end := start + len(hunk.Added); end <= len(file) { // A huge file is not read.
			lines[hunk.File] = slices.Replace(file, start, end, replace(hunk)...)
		}
	}
	files := make(map[string]string)
	for name, file := range lines {
		files[name] = strings.Join(file, "")
	}
	return files
}
