package server

import (
	"fmt"
	"sync"

	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
)

// A diskWatch notices a sandbox whose files have outgrown a limit that no quota enforces.
// It catches a runaway, and a hostile workload can get far past it between two looks.
type diskWatch struct {
	tracker *changes.Tracker
	limit   int64

	mu sync.Mutex // guards the fields below
	// used and free are the sandbox's size and the disk's free space at the last count.
	used, free int64
	counted    bool
}

// newDiskWatch returns a watch of a limit, which is zero for none.
func newDiskWatch(tracker *changes.Tracker, limit int64) *diskWatch {
	return &diskWatch{tracker: tracker, limit: limit, free: tracker.FreeSpace()}
}

// check fails if the sandbox is over its limit and still growing. It counts the files
// only once the disk has lost enough space for that to be possible.
func (w *diskWatch) check() error {
	if w.limit == 0 {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	free := w.tracker.FreeSpace()
	w.free = max(w.free, free)
	// Until the first count, the sandbox may hold any amount from a snapshot or an earlier run.
	room := w.limit / 100
	if w.counted {
		room = max(w.limit-w.used, room)
	}
	if w.free-free <= room {
		return nil
	}
	before := w.used
	w.used, w.free, w.counted = w.tracker.DiskUsage(), free, true
	if w.used > max(w.limit, before) {
		return fmt.Errorf("the sandbox's files are over its disk limit of %d MiB", w.limit>>20)
	}
	return nil
}
