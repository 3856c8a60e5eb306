package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// maxGlobbed leaves room for the files of a .git folder, which are dropped.
	maxGlobbed = 10_000
	maxMatches = 500
	// maxEntry is how much of a name or a matching line is shown.
	maxEntry = 400
)

type listFilesArgs struct {
	Path    string `json:"path,omitempty" jsonschema_description:"The folder. The default is the working directory."`
	Pattern string `json:"pattern,omitempty" jsonschema_description:"A glob, such as *.py for this folder or **/*.py for all beneath it."`
}

type searchFilesArgs struct {
	Pattern string `json:"pattern" jsonschema_description:"A regular expression (RE2) for one line. Start it with (?i) to ignore case."`
	Path    string `json:"path,omitempty" jsonschema_description:"The file or folder to search. The default is the working directory."`
}

func (s *set) listFilesTool(layout string) Tool {
	t := Define("list_files", "List a folder in the sandbox, or find files by a glob pattern."+layout, s.listFiles)
	t.Hints = Hints{ReadOnly: true, Idempotent: true}
	t.Example, t.Shorthand = `{"path": "src", "pattern": "**/*.py"}`, "path"
	return t
}

func (s *set) searchFilesTool() Tool {
	t := Define("search_files",
		"Find the lines that match a regular expression in the sandbox's text files, as path:line:text.", s.searchFiles)
	t.Hints = Hints{ReadOnly: true, Idempotent: true}
	t.Example, t.Shorthand = `{"pattern": "def main", "path": "src"}`, "pattern"
	return t
}

func (s *set) listFiles(ctx context.Context, sb *core.Sandbox, args listFilesArgs) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, scanTimeout, errScanTimeout)
	defer cancel()
	found, err := findFiles(ctx, sb, cmp.Or(unescape(args.Path), "."), unescape(args.Pattern))
	if err != nil {
		return Result{}, advice{
			core.ErrNotFound: "List the folder above it. A glob goes in pattern, not in path.",
			core.ErrNotDir:   "If that is a file, use read_file.",
			core.ErrLimit:    "Give a pattern, to list less.",
		}.on(err)
	}
	switch {
	case len(found.Files) > 0 || found.Truncated:
	case args.Pattern == "":
		return Result{Text: "[the folder is empty]"}, nil
	default:
		return Result{Text: "[no file matches. * stays within one folder, and **/ reaches all beneath it.]"}, nil
	}

	entries := make([]string, len(found.Files))
	for i, file := range found.Files {
		entries[i] = shortPath(sb, file.Path)
		switch {
		case file.IsDir():
			entries[i] += "/"
		case file.Mode&fs.ModeSymlink != 0:
			entries[i] += " -> " + escapeEntry(file.Link)
		default:
			entries[i] += " (" + count(file.Size, "byte") + ")"
		}
	}
	return s.listing(entries, found.Truncated), nil
}

// findFiles lists dir, or matches a pattern beneath it. It keeps out of .git
// unless that is asked for by name.
func findFiles(ctx context.Context, sb *core.Sandbox, dir, pattern string) (core.GlobResult, error) {
	if pattern == "" {
		files, err := sb.Files.List(ctx, dir)
		return core.GlobResult{Files: files}, err
	}
	found, err := sb.Files.Glob(ctx, pattern, core.GlobOptions{Dir: dir, Limit: maxGlobbed})
	if !slices.Contains(strings.Split(dir+"/"+pattern, "/"), ".git") {
		found.Files = slices.DeleteFunc(found.Files, func(f core.FileInfo) bool { return strings.Contains(f.Path, "/.git/") })
	}
	return found, err
}

func (s *set) searchFiles(ctx context.Context, sb *core.Sandbox, args searchFilesArgs) (Result, error) {
	if args.Pattern == "" {
		return Result{}, errors.New("pattern is empty: give a regular expression, or use list_files to find files by name")
	}
	re, err := regexp.Compile(args.Pattern)
	if err != nil {
		return Result{}, fmt.Errorf(`%w. Put \ before punctuation that is meant literally; RE2 has no lookaround`, err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, scanTimeout, errScanTimeout)
	defer cancel()
	found, err := sb.Files.Search(ctx, args.Pattern, core.SearchOptions{Path: unescape(args.Path), Limit: maxMatches})
	if err != nil {
		return Result{}, err
	}
	if len(found.Matches) == 0 {
		return Result{Text: "[no line matches. Binary files and .git are not searched. Try a shorter pattern, or (?i) to ignore case.]"}, nil
	}

	entries := make([]string, len(found.Matches))
	for i, m := range found.Matches {
		if m.Line == 1 {
			m.Text = strings.TrimPrefix(m.Text, byteOrderMark)
		}
		entries[i] = fmt.Sprintf("%s:%d:%s", shortPath(sb, m.Path), m.Line, excerpt(m.Text, re))
	}
	return s.listing(entries, found.Truncated), nil
}

// excerpt returns a line, or if it is long the part where re matches.
func excerpt(line string, re *regexp.Regexp) string {
	const lead = maxEntry / 4
	if at := re.FindStringIndex(line); len(line) > maxEntry && at != nil && at[0] > lead {
		start := at[0] - lead
		for start < at[0] && !utf8.RuneStart(line[start]) {
			start++
		}
		return "[…]" + escapeEntry(line[start:])
	}
	return escapeEntry(line)
}

// listing shows as many entries as fit. With more, there were others besides.
func (s *set) listing(entries []string, more bool) Result {
	var r report
	shown := 0
	for shown < len(entries) && r.Len()+len(entries[shown]) < s.MaxOutput {
		r.add(entries[shown])
		shown++
	}
	if more {
		r.note("the first %d of over %d. Narrow the path or the pattern.", shown, len(entries))
	} else if shown < len(entries) {
		r.note("the first %d of %d. Narrow the path or the pattern.", shown, len(entries))
	}
	return Result{Text: r.String()}
}

// shortPath returns a path in the shortest form that the other tools take.
func shortPath(sb *core.Sandbox, name string) string {
	return escapeEntry(strings.TrimPrefix(name, sb.Workdir()+"/"))
}

func escapeEntry(s string) string {
	shown, used := escapeUpTo(s, maxEntry)
	if used < len(s) {
		shown += "[…]"
	}
	return shown
}
