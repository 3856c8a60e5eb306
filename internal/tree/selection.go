package tree

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A Selection is some of the host's files and folders, by the paths that their copies get.
type Selection map[string]string

// Select finds files, folders and the matches of globs. Each keeps its path from the first
// of bases that holds it, or else only its name. DIR/. stands for what DIR holds, as it does
// for cp. A pattern that matches nothing is an error.
func Select(patterns []string, bases ...string) (Selection, error) {
	selection := make(Selection)
	for _, pattern := range patterns {
		matches := []string{pattern}
		if _, err := os.Stat(pattern); err != nil {
			if matches, _ = doublestar.FilepathGlob(pattern, doublestar.WithNoFollow()); len(matches) == 0 {
				return nil, fault.NotFound.Errorf("no file matches %q", pattern)
			}
		}
		for _, match := range matches {
			source, err := filepath.Abs(match)
			if err != nil {
				return nil, err
			}
			name := nameFrom(bases, source)
			if strings.HasSuffix(filepath.ToSlash(pattern), "/.") {
				name = "."
			}
			if other, taken := selection[name]; taken && other != source {
				return nil, fault.Invalid.Errorf("%s and %s would both be copied to %s", other, source, name)
			}
			selection[name] = source
		}
	}
	return selection, nil
}

func nameFrom(bases []string, source string) string {
	for _, base := range bases {
		base, _ = filepath.Abs(base) // If this fails, so does Rel.
		if name, err := filepath.Rel(base, source); err == nil && filepath.IsLocal(name) {
			return filepath.ToSlash(name)
		}
	}
	return filepath.Base(source)
}

// Pack writes the selection to w as one archive. It returns a hash of the names, modes and
// contents in that, which the files' times do not change.
func (s Selection) Pack(w io.Writer) (string, error) {
	hash := sha256.New()
	p := packer{archive: tar.NewWriter(w), hash: hash}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if err := p.addTree(s[name], name, nil); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), p.archive.Close()
}
