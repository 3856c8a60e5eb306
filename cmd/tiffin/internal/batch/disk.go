package batch

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/diskspace"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	// A disk with less than minFree bytes counts as full. It is looked at every diskInterval.
	minFree      = 16 << 20
	diskInterval = 50 * time.Millisecond
	// probeSize is more than the slack in a disk's last block.
	probeSize = 64 << 10
)

var errDiskFull = fault.Unavailable.Errorf("the host's disk was full meanwhile: make room, and run the batch again")

// A diskWatch knows when the disk beneath the sandboxes was last seen full. A program that
// meets a full disk fails like any other, and may free the room as it exits. So no failure
// that overlaps such a moment is the task's own.
type diskWatch struct {
	// dir is on that disk. It is empty if the disk is another machine's.
	dir string

	mu       sync.Mutex
	lastFull time.Time
}

// watch keeps looking at the disk of dir, until stop is called.
func (w *diskWatch) watch(dir string) (stop func()) {
	w.dir = dir
	ticker, done := time.NewTicker(diskInterval), make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				w.look()
			case <-done:
				return
			}
		}
	}()
	return func() { close(done) }
}

func (w *diskWatch) look() {
	if w.dir == "" {
		return
	}
	if free, err := diskspace.Free(w.dir); err == nil && free < minFree {
		w.noteFull()
	}
}

func (w *diskWatch) noteFull() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastFull = time.Now()
}

func (w *diskWatch) wasFullSince(began time.Time) bool {
	w.look()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastFull.After(began)
}

// blame makes an error worth a retry if the disk has been full since its work began.
func (w *diskWatch) blame(err error, began time.Time) error {
	if err == nil || errors.Is(err, errDiskFull) || !w.wasFullSince(began) {
		return err
	}
	return errors.Join(errDiskFull, err)
}

// probe writes a file in a sandbox, which shows a full disk wherever the backend keeps it.
// It fails if the sandbox has.
func (w *diskWatch) probe(ctx context.Context, sb *core.Sandbox) error {
	files, name := sb.Files.As(superuser), "/.tiffin-probe-"+rand.Text()
	err := files.Write(ctx, name, make([]byte, probeSize))
	if err == nil {
		err = files.Remove(ctx, name)
	}
	if hasSandboxFailed(err) || ctx.Err() != nil {
		return err
	}
	if !errors.Is(err, core.ErrLimit) {
		return nil
	}
	info, err := sb.Info(ctx)
	if err == nil && info.Enforced.Disk == 0 { // Otherwise the task has filled its own quota.
		w.noteFull()
	}
	return err
}
