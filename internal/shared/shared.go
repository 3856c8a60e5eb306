// Package shared is the contract of a store that several machines share, so that servers
// can be replicas of one another. The Kubernetes backend has one if it is given a registry.
//
// Those who share a store trust each other, as processes that share a state directory do.
package shared

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// ErrConflict reports that a document is no longer as it was read.
var ErrConflict = errors.New("another replica changed it at the same moment")

// A Replica is what a driver offers if its clients on several machines are to act as one.
type Replica interface {
	// SharedStore returns the store, which closes with the driver.
	SharedStore() Store

	// WatchEvictions calls notify with the id of each sandbox whose machine the runtime may
	// want back, as when a node is drained, until ctx ends or the watch fails. It may name
	// one several times. The runtime waits a while for the files to be saved.
	WatchEvictions(ctx context.Context, notify func(id string)) error
	// Eviction returns why a sandbox's present machine is wanted back, or "" if it is not.
	Eviction(ctx context.Context, id string) (reason string, err error)
}

// A Store holds small documents, locks and large blobs. It stands in for a disk, so its
// calls take no context: each has a timeout of its own, and ends when the driver closes.
// A document that cannot be read for now gives an error of class Unavailable.
type Store interface {
	// Get returns the document with a key, or an error of class NotFound.
	Get(key string) (Document, error)
	// List returns the documents whose keys are beneath a directory, at any depth.
	List(dir string) ([]Document, error)
	// Put stores a document, whatever its key held before.
	Put(key string, data []byte) error
	// Swap stores a document if its key still has its Version, and returns the new one.
	// Otherwise the error is ErrConflict.
	Swap(doc Document) (Document, error)
	// Delete removes a document. If there is none, the error is of class NotFound.
	Delete(key string) error

	// TryLock takes a lock, or fails with filelock.ErrBusy. A lock is released some
	// seconds after its holder dies. It guards the documents whose keys contain its name:
	// a holder that may have been taken for dead cannot write those.
	TryLock(name string) (unlock func(), err error)

	// Pin uploads those of the blobs that the store lacks, and keeps them all until Unpin
	// is given the result. A blob stays for as long as it has any pin.
	Pin(blobs []Blob) (pin string, err error)
	// Unpin lets go of blobs. If it fails they only take room, so it just logs that.
	// The empty pin stands for no blobs.
	Unpin(pin string)
	// OpenBlob opens a blob, or fails with an error of class NotFound.
	OpenBlob(digest string) (io.ReadCloser, error)
}

// A Document is at most a few hundred kilobytes under a slash-separated key.
type Document struct {
	Key  string
	Data []byte
	// Version changes with each write. It is empty for a document that does not exist.
	Version string
	// Written is when it was last written, by the writer's clock.
	Written time.Time
}

// A Blob is content that is named by its hash.
type Blob struct {
	// Digest is "sha256:" and the hash in hexadecimal.
	Digest string
	Size   int64
	// Open reads it. It is nil for a blob that the store is known to have.
	Open func() (io.ReadCloser, error)
}

// GetOrNew is Store.Get, but returns a document with no Version if there is none.
func GetOrNew(store Store, key string) (Document, error) {
	doc, err := store.Get(key)
	if errors.Is(err, fault.NotFound) {
		return Document{Key: key}, nil
	}
	return doc, err
}

// Lock waits until nobody holds a lock, and takes it.
func Lock(ctx context.Context, store Store, name string) (unlock func(), err error) {
	const firstDelay, maxDelay = 5 * time.Millisecond, 250 * time.Millisecond
	for delay := firstDelay; ; delay = min(2*delay, maxDelay) {
		unlock, err := store.TryLock(name)
		if !errors.Is(err, filelock.ErrBusy) {
			return unlock, err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
