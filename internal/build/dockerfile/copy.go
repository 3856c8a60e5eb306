package dockerfile

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A source is some files of the context, of a stage or of an image.
type source struct {
	// key changes whenever the files may have.
	key string
	// use calls a function with the files.
	use func(ctx context.Context, with func([]steps.Tree) error) error
}

// copyFiles does a COPY or an ADD.
func (s *scope) copyFiles(ctx context.Context, i *instruction) error {
	last := len(i.args) - 1
	options, err := s.expandAll([]string{i.args[last], i.flag("chown"), i.flag("chmod"), i.flag("from")})
	if err != nil {
		return err
	}
	files := steps.Copy{Dest: s.state.Abs(options[0]), Owner: options[1], Mode: options[2]}
	isHeredoc := func(arg string) bool { return len(i.node.Heredocs) > 0 && parser.MustParseHeredoc(arg) != nil }
	patterns, err := s.expandAll(slices.DeleteFunc(slices.Clone(i.args[:last]), isHeredoc))
	if err != nil {
		return err
	}
	if i.name == "ADD" && slices.ContainsFunc(patterns, isRemote) {
		return errRemote
	}
	found, err := s.findSource(ctx, options[3], patterns)
	if err != nil {
		return err
	}
	inputs := []any{i.name, wire.Text(files.Dest), files.Owner, files.Mode, found.key}
	for _, heredoc := range i.node.Heredocs {
		text, err := s.expandHeredoc(heredoc)
		if err != nil {
			return err
		}
		inputs = append(inputs, heredoc.Name, wire.Text(text))
		files.Trees = append(files.Trees, textTree(heredoc.Name, text))
	}

	apply := func(ctx context.Context, sb *core.Sandbox) error {
		return found.use(ctx, func(trees []steps.Tree) error {
			if i.name == "ADD" {
				for at, tree := range trees {
					trees[at] = unpacked(ctx, tree)
				}
			}
			files.Trees = append(trees, files.Trees...)
			return files.To(ctx, sb)
		})
	}
	return s.Do(ctx, &s.state, steps.Step{Inputs: inputs, Apply: apply})
}

// findSource returns the files that patterns name: in a stage or an image, or with no from
// in the context.
func (s *scope) findSource(ctx context.Context, from string, patterns []string) (*source, error) {
	if from == "" {
		return s.context.find(ctx, patterns)
	}
	earlier := s.file.stageNamed(from, s.stage.index)
	if index, err := strconv.Atoi(from); err == nil && index >= 0 && index < s.stage.index {
		earlier = s.file.stages[index]
	}
	var state steps.State
	var err error
	switch {
	case earlier != nil:
		state, err = s.stateOf(ctx, earlier)
	case s.file.stageNamed(from, len(s.file.stages)) != nil:
		err = fault.Invalid.Errorf("the stage %.80q must come before this one", from)
	default:
		state, err = s.fromImage(ctx, from)
	}
	use := func(ctx context.Context, with func([]steps.Tree) error) error {
		return s.Inspect(ctx, state, func(sb *core.Sandbox) error {
			names, err := matchAll(sb.Files.FS(ctx, "/"), patterns, func(string) bool { return true })
			if err != nil {
				return fmt.Errorf("%w in %.80q", err, from)
			}
			var trees []steps.Tree
			for _, name := range names {
				trees = append(trees, steps.TreeIn(ctx, sb, path.Join("/", name)))
			}
			return with(trees)
		})
	}
	return &source{key: fmt.Sprintf("%s %q", state.Key(), patterns), use: use}, err
}

// matchAll returns the paths that patterns match, of those that isKept accepts. As in
// BuildKit, only a pattern with no wildcard must match something.
func matchAll(files fs.FS, patterns []string, isKept func(name string) bool) ([]string, error) {
	var names []string
	for _, pattern := range patterns {
		fromRoot := cmp.Or(path.Join("/", pattern)[1:], ".")
		matches, err := fs.Glob(files, fromRoot)
		if err != nil {
			return nil, fault.Invalid.Errorf("%.200q: %w", pattern, err)
		}
		matches = slices.DeleteFunc(matches, func(name string) bool { return !isKept(name) })
		if len(matches) == 0 && !strings.ContainsAny(pattern, "*?[") {
			return nil, fault.NotFound.Errorf("there is no %.200q", pattern)
		}
		names = append(names, matches...)
	}
	return names, nil
}

func (s *scope) expandHeredoc(heredoc parser.Heredoc) (string, error) {
	if !heredoc.Expand {
		return contentOf(heredoc), nil
	}
	lexer := shell.NewLex(s.file.escape)
	lexer.SkipProcessQuotes = true
	text, _, err := lexer.ProcessWord(contentOf(heredoc), s.environment())
	if err != nil {
		return "", fault.Invalid.Errorf("%.500s", safetext.Printable(err.Error()))
	}
	return text, nil
}

// textTree returns a file with some text.
func textTree(name, text string) steps.Tree {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: ".", Mode: 0o644, Size: int64(len(text)), ModTime: time.Now()}
	return steps.Tree{Name: name, Walk: func(visit steps.Visit) error { return visit(header, strings.NewReader(text)) }}
}

// unpacked returns a tree of the context as ADD copies it: an archive gives its contents.
func unpacked(ctx context.Context, tree steps.Tree) steps.Tree {
	walk := func(visit steps.Visit) error {
		return tree.Walk(func(header *tar.Header, content io.Reader) error {
			file, isFile := content.(io.ReaderAt)
			if !isFile || header.Name != "." {
				return visit(header, content)
			}
			err := steps.WalkArchive(ctx, io.NewSectionReader(file, 0, header.Size), visit)
			if errors.Is(err, steps.ErrNotArchive) {
				return visit(header, content)
			}
			return err
		})
	}
	return steps.Tree{Name: tree.Name, Walk: walk}
}
