// Package frozen keeps copies of this machine's files as they were when a batch began, so
// that every task sees the same, and gives each copy a hash of its contents.
package frozen

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// Options adjust a [Store].
type Options struct {
	// Dir holds the copies of every batch. It is made when the first copy is.
	Dir string
	// Omitted are files that no folder's copy has. Unhashed are copied, but count for no hash.
	Omitted, Unhashed []fs.FileInfo
	// OnSpecial is told of each socket, pipe or device, which is left out.
	OnSpecial func(path string)
}

// A Store holds the copies of one batch. It copies each source once. Only
// [Checkout.Open] may be called concurrently.
type Store struct {
	opts Options
	// dir is this batch's folder in Options.Dir, or empty until it needs one.
	dir    string
	unlock func()

	copies    map[copyKey]Copy
	checkouts map[checkoutKey]*Checkout

	mu      sync.Mutex // guards the fields below
	made    int        // how many folders have been named
	retired []string   // the names of those that have been removed since
}

// NewStore returns a store, which the caller must close.
func NewStore(opts Options) *Store {
	return &Store{opts: opts, copies: make(map[copyKey]Copy), checkouts: make(map[checkoutKey]*Checkout)}
}

// Close removes the copies.
func (s *Store) Close() error {
	if s.dir == "" {
		return nil
	}
	defer s.unlock()
	return os.RemoveAll(s.dir)
}

// claim takes the first numbered folder that no other batch has locked, and so clears what
// a killed batch left there. Paths are used again, here and in newFolder, because core
// caches a checkout by its path: new paths would each add to that cache.
func (s *Store) claim() error {
	if s.dir != "" {
		return nil
	}
	if err := os.MkdirAll(s.opts.Dir, 0o700); err != nil {
		return err
	}
	own, err := os.Stat(s.opts.Dir)
	if err != nil {
		return err
	}
	s.opts.Omitted = append(slices.Clone(s.opts.Omitted), own) // It may be in a folder that is copied.
	for number := 0; ; number++ {
		dir := filepath.Join(s.opts.Dir, strconv.Itoa(number))
		unlock, err := filelock.TryExclusive(dir + ".lock")
		if errors.Is(err, filelock.ErrBusy) {
			continue
		}
		if err != nil {
			return err
		}
		s.dir, s.unlock = dir, unlock
		return os.RemoveAll(dir)
	}
}

// newFolder makes an empty folder in the store.
func (s *Store) newFolder() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.claim(); err != nil {
		return "", err
	}
	var dir string
	if last := len(s.retired) - 1; last >= 0 {
		dir, s.retired = s.retired[last], s.retired[:last]
	} else {
		s.made++
		dir = filepath.Join(s.dir, strconv.Itoa(s.made))
	}
	return dir, os.MkdirAll(dir, 0o755)
}

// removeFolder removes a folder from newFolder. If that fails, Close tries again.
func (s *Store) removeFolder(dir string) {
	if os.RemoveAll(dir) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = append(s.retired, dir)
}
