// Package folder stores small files and their locks, either on this machine's disk or in a
// store that replicas share. Names are slash-separated and relative.
package folder

import (
	"context"
	"time"
)

// A Folder is safe for use by several processes. Its subfolders are made on first use.
type Folder interface {
	// Read returns a file's contents. If there is none, the error is fs.ErrNotExist.
	Read(name string) ([]byte, error)
	// Exists reports whether there is such a file, or might be.
	Exists(name string) bool
	// List returns the files in a subfolder, by name.
	List(dir string) ([]Entry, error)
	// Write stores a file.
	Write(name string, data []byte, mode WriteMode) error
	// Remove removes a file. One that does not exist is no error.
	Remove(name string) error
	// Sync makes those of the files and subfolders that exist survive a power cut.
	Sync(names ...string) error

	// Lock waits for the lock of a name, which is released if this process dies. On a disk,
	// the lock is a file of that name.
	Lock(ctx context.Context, name string) (Lock, error)
	// TryLock is Lock, but fails with filelock.ErrBusy instead of waiting.
	TryLock(name string) (Lock, error)

	// Prefetch returns a Folder in which it is quick to read many files of some subfolders.
	// What it reads there may be as old as this call.
	Prefetch(dirs ...string) (Folder, error)
}

// An Entry is a file in a listing.
type Entry struct {
	Name string
	// ModTime returns when the file was written. It fails if the file has gone since.
	ModTime func() (time.Time, error)
}

// A WriteMode says what a write promises.
type WriteMode int

const (
	// Plain is the quickest. A reader may see a part of the file.
	Plain WriteMode = iota
	// Exclusive is Plain, but fails with fs.ErrExist if there is such a file.
	Exclusive
	// Atomic has readers see the file whole or not at all.
	Atomic
	// Durable is Atomic, and leaves the file whole after a power cut.
	Durable
)

// A Lock is released by either of its methods.
type Lock interface {
	// Unlock leaves the lock's file, if it has one.
	Unlock()
	// Remove removes the lock's file, if it has one.
	Remove()
}
