package folder

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

// inStore keeps each file as a document. Every write there is atomic and durable.
type inStore struct {
	store shared.Store
	// prefetched has the documents of some subfolders, by subfolder and then by name.
	prefetched map[string]map[string]shared.Document
}

// InStore returns the Folder that replicas have in a store.
func InStore(store shared.Store) Folder { return inStore{store: store} }

func (s inStore) Read(name string) ([]byte, error) {
	if docs, ok := s.prefetched[path.Dir(name)]; ok {
		doc, found := docs[path.Base(name)]
		if !found {
			return nil, fs.ErrNotExist
		}
		return doc.Data, nil
	}
	doc, err := s.store.Get(name)
	if errors.Is(err, fault.NotFound) {
		return nil, fs.ErrNotExist
	}
	return doc.Data, err
}

func (s inStore) Exists(name string) bool {
	_, err := s.Read(name)
	return !errors.Is(err, fs.ErrNotExist)
}

func (s inStore) List(dir string) ([]Entry, error) {
	docs, err := s.documents(dir)
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(docs)) {
		written := docs[name].Written
		entries = append(entries, Entry{Name: name, ModTime: func() (time.Time, error) { return written, nil }})
	}
	return entries, err
}

// documents returns those of a subfolder, by name.
func (s inStore) documents(dir string) (map[string]shared.Document, error) {
	if docs, ok := s.prefetched[dir]; ok {
		return docs, nil
	}
	list, err := s.store.List(dir)
	docs := make(map[string]shared.Document, len(list))
	for _, doc := range list {
		docs[path.Base(doc.Key)] = doc
	}
	return docs, err
}

func (s inStore) Write(name string, data []byte, mode WriteMode) error {
	if mode != Exclusive {
		return s.store.Put(name, data)
	}
	_, err := s.store.Swap(shared.Document{Key: name, Data: data})
	if errors.Is(err, shared.ErrConflict) {
		return fs.ErrExist
	}
	return err
}

func (s inStore) Remove(name string) error {
	err := s.store.Delete(name)
	if errors.Is(err, fault.NotFound) {
		return nil
	}
	return err
}

func (inStore) Sync(...string) error { return nil }

func (s inStore) Lock(ctx context.Context, name string) (Lock, error) {
	unlock, err := shared.Lock(ctx, s.store, lockName(name))
	if err != nil {
		return nil, err
	}
	return storeLock(unlock), nil
}

func (s inStore) TryLock(name string) (Lock, error) {
	unlock, err := s.store.TryLock(lockName(name))
	if err != nil {
		return nil, err
	}
	return storeLock(unlock), nil
}

// lockName has the lock "dir/X.lock" guard every document with X in its key.
func lockName(name string) string { return strings.TrimSuffix(path.Base(name), ".lock") }

// A storeLock has no file.
type storeLock func()

func (unlock storeLock) Unlock() { unlock() }
func (unlock storeLock) Remove() { unlock() }

func (s inStore) Prefetch(dirs ...string) (Folder, error) {
	prefetched := make(map[string]map[string]shared.Document)
	for _, dir := range dirs {
		docs, err := s.documents(dir)
		if err != nil {
			return nil, err
		}
		prefetched[dir] = docs
	}
	return inStore{store: s.store, prefetched: prefetched}, nil
}
