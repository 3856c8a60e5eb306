package frozen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/tiffin-sandbox/tiffin/internal/textfile"
	"github.com/tiffin-sandbox/tiffin/internal/tree"
)

// A Copy is a file or a folder in a [Store].
type Copy struct {
	Path string
	// Hash changes with the names, modes and contents of its files.
	Hash string
}

type copyKey struct {
	source       string
	isDockerfile bool
}

// Files copies a file, which keeps its name, or a folder.
func (s *Store) Files(ctx context.Context, source string) (Copy, error) {
	return s.once(copyKey{source: source}, func(c *copier) (string, error) {
		name := "."
		if info, err := os.Stat(source); err == nil && !info.IsDir() {
			name = filepath.Base(source)
		}
		return name, c.add(ctx, source, name, nil)
	})
}

// Dockerfile copies a Dockerfile, with what .dockerignore leaves of its folder.
func (s *Store) Dockerfile(ctx context.Context, file string) (Copy, error) {
	return s.once(copyKey{source: file, isDockerfile: true}, func(c *copier) (string, error) {
		const suffix = ".dockerignore"
		dir, own := filepath.Split(file)
		rules, err := os.ReadFile(file + suffix)
		if errors.Is(err, fs.ErrNotExist) {
			rules, err = os.ReadFile(filepath.Join(dir, suffix))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		patterns, readErr := ignorefile.ReadAll(strings.NewReader(textfile.Decode(rules)))
		ignored, parseErr := patternmatcher.New(patterns)
		if err := errors.Join(readErr, parseErr); err != nil {
			return "", fmt.Errorf("%s: %w", suffix, err)
		}
		return own, c.add(ctx, dir, ".", func(name string, isDir bool) (bool, error) {
			isIgnored, err := ignored.MatchesOrParentMatches(name)
			mayHoldException := isDir && ignored.Exclusions()
			return !isIgnored || mayHoldException || name == own || name == own+suffix || name == suffix, err
		})
	})
}

// once returns the copy with a key. If there is none, fill makes it and returns its name.
func (s *Store) once(key copyKey, fill func(*copier) (name string, err error)) (Copy, error) {
	if made, ok := s.copies[key]; ok {
		return made, nil
	}
	c, err := s.newCopier()
	if err != nil {
		return Copy{}, err
	}
	name, err := fill(c)
	if err != nil {
		s.removeFolder(c.dir)
		return Copy{}, err
	}
	s.copies[key] = Copy{Path: filepath.Join(c.dir, name), Hash: c.sum()}
	return s.copies[key], nil
}

// SetupFiles copies what the patterns of core.Spec.SetupFiles match, under the names that
// core would give them beside the checkout repo, which may be empty. The copy's Path stands
// for all of them in that field.
func (s *Store) SetupFiles(ctx context.Context, patterns []string, repo string) (Copy, error) {
	sources, err := tree.Select(patterns, cmp.Or(repo, "."), ".")
	if err != nil {
		return Copy{}, err
	}
	c, err := s.newCopier()
	if err != nil {
		return Copy{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if _, err := os.Lstat(filepath.Join(c.dir, name)); err == nil && name != "." {
			continue // It came with its folder.
		}
		if err := c.add(ctx, sources[name], name, nil); err != nil {
			return Copy{}, err
		}
	}
	return Copy{Path: c.dir + "/.", Hash: c.sum()}, nil
}
