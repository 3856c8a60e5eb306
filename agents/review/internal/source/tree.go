package source

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The modes that git knows.
const (
	modeFile      = "100644"
	modeProgram   = "100755"
	modeLink      = "120000"
	modeSubmodule = "160000"
)

// maxRead is the largest file that [Tree.Read] returns.
const maxRead = 4 << 20

type entry struct{ mode, id string }

// A store is the scratch repository.
type store struct {
	git
	// has holds the ids of the blobs that need not be copied again.
	has map[string]bool

	// mu guards blobs and err, which is the first failure of a [Tree.Read].
	mu    sync.Mutex
	blobs *objects
	err   error
}

func newStore(ctx context.Context, objectFormat string) (*store, error) {
	dir, err := os.MkdirTemp("", "tiffin-review-")
	if err != nil {
		return nil, err
	}
	s := &store{git: ours(dir), has: make(map[string]bool)}
	_, err = s.run(ctx, nil, "init", "--quiet", "--bare", "--template=", "--object-format="+objectFormat)
	if err == nil {
		s.blobs, err = s.objects(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

func (s *store) tree(ctx context.Context, id string) (*Tree, error) {
	entries, err := s.list(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		s.has[e.id] = true
	}
	return &Tree{store: s, id: id, entries: entries, names: slices.Sorted(maps.Keys(entries))}, nil
}

// A Tree is one version of all a repository's files, with those of its submodules.
// Paths have slashes and start at the top. Only the methods that take no context are
// safe for concurrent use.
type Tree struct {
	store   *store
	id      string
	entries map[string]entry
	names   []string
}

// Names returns the paths of the files, in order. The caller must not change them.
func (t *Tree) Names() []string { return t.names }

// Has reports whether there is such a file.
func (t *Tree) Has(name string) bool {
	_, ok := t.entries[name]
	return ok
}

// Read returns a file without any byte order mark, and follows a link to another
// in the tree. For one that is missing or huge it returns "". [Change.Err] reports
// failures.
func (t *Tree) Read(name string) string {
	e := t.entries[name]
	if e.mode == modeLink {
		e = t.entries[path.Join(path.Dir(name), t.store.read(e.id))]
	}
	if e.mode != modeFile && e.mode != modeProgram {
		return ""
	}
	return decodeText(t.store.read(e.id))
}

// decodeText removes a byte order mark from a file that a person saved, and converts
// the file to UTF-8 if the mark says UTF-16. A file with no mark stays as it is.
func decodeText(saved string) string {
	// These decoders replace what they cannot read, and return no error.
	text, _, _ := transform.String(unicode.BOMOverride(encoding.Nop.NewDecoder()), saved)
	return text
}

func (s *store) read(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var text strings.Builder
	if s.err == nil {
		s.err = s.blobs.read(id, func(size int64, r io.Reader) (err error) {
			if size <= maxRead {
				_, err = io.Copy(&text, r)
			}
			return err
		})
	}
	return text.String()
}

// WriteTar writes the files as a tar archive. Unlike `git archive`, it heeds no
// attributes, which could leave tests out.
func (t *Tree) WriteTar(w io.Writer) error {
	archive, now := tar.NewWriter(w), time.Now().Truncate(time.Second)
	made := map[string]bool{".": true}
	var mkdir func(dir string) error
	mkdir = func(dir string) error {
		if made[dir] {
			return nil
		}
		made[dir] = true
		if err := mkdir(path.Dir(dir)); err != nil {
			return err
		}
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755, ModTime: now})
	}

	for _, name := range t.names {
		if err := mkdir(path.Dir(name)); err != nil {
			return err
		}
		var err error
		e, header := t.entries[name], &tar.Header{Name: name, Mode: 0o644, ModTime: now}
		switch e.mode {
		case modeSubmodule:
			err = mkdir(name)
		case modeLink:
			header.Typeflag, header.Linkname = tar.TypeSymlink, t.store.read(e.id)
			err = archive.WriteHeader(header)
		case modeProgram:
			header.Mode = 0o755
			fallthrough
		default:
			t.store.mu.Lock()
			err = t.store.blobs.read(e.id, func(size int64, r io.Reader) (err error) {
				header.Size = size
				if err = archive.WriteHeader(header); err == nil {
					_, err = io.Copy(archive, r)
				}
				return err
			})
			t.store.mu.Unlock()
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// Absent returns the submodules whose files the repository does not have.
func (t *Tree) Absent() []string {
	return slices.DeleteFunc(slices.Clone(t.names), func(name string) bool {
		return t.entries[name].mode != modeSubmodule
	})
}
