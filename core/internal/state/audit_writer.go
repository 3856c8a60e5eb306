package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// trailLinger is how long a trail stays open for further events. Opening it costs
// more than a write does, and an idle sandbox should hold no descriptor for it.
const trailLinger = time.Second

// A fileTrailWriter appends to a trail's file.
type fileTrailWriter struct {
	path, olderPath string
	reserve         Reserve

	mu     sync.Mutex // guards the fields below
	file   *os.File   // nil while it is not open
	info   os.FileInfo
	linger *time.Timer // closes the file
	closed bool
}

func (w *fileTrailWriter) Append(events ...control.Event) error {
	lines, err := encodeEvents(events)
	if err != nil {
		return err
	}
	// Each write starts with a newline, which fences off a line that a crash cut short.
	data := append([]byte("\n"), bytes.TrimSuffix(lines, []byte("\n"))...)

	w.mu.Lock()
	defer w.mu.Unlock()
	write := func() error { return w.write(data) }
	// The workload decides how many events its network has, so those get no reserve.
	if len(events) > 0 && events[0].Host != "" {
		return fault.DiskFull(write())
	}
	return w.reserve.Spend(write)
}

// write appends to the current segment. The caller holds w.mu.
func (w *fileTrailWriter) write(data []byte) error {
	if err := w.openFile(); err != nil {
		return err
	}
	if w.info.Size() >= segmentSize {
		// If the segment cannot be replaced now, the event matters more than the bound.
		_ = w.closeFile()
		_ = w.startSegment()
		if err := w.openFile(); err != nil {
			return err
		}
	}
	_, err := w.file.Write(data)
	if w.closed {
		err = errors.Join(err, w.closeFile())
	}
	return err
}

// startSegment makes the current segment the older one, unless another writer does.
func (w *fileTrailWriter) startSegment() error {
	lock, err := filelock.TryLockTransient(w.path + lockExt)
	if err != nil {
		return err
	}
	defer lock.Remove()
	full, err := openSegment(w.path)
	if err != nil {
		return err
	}
	size, err := full.Seek(0, io.SeekEnd)
	if err := errors.Join(err, full.Close()); err != nil || size < segmentSize {
		return err
	}

	head, err := json.Marshal(trailLine{Version: trailVersion, Segment: full.number + 1, Event: gapEvent(time.Now())})
	if err != nil {
		return err
	}
	// The trail keeps its name throughout, so no writer starts a segment with no number.
	if err := errors.Join(removeIfExists(w.olderPath), os.Link(w.path, w.olderPath)); err != nil {
		return err
	}
	return atomicfile.Write(w.path, head, 0o600)
}

func (w *fileTrailWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	return w.closeFile()
}

// openFile makes w.file the file that has the trail's name, and w.info its present state.
// The caller holds w.mu.
func (w *fileTrailWriter) openFile() error {
	if w.file != nil {
		named, err := os.Stat(w.path)
		if err == nil && os.SameFile(named, w.info) {
			w.info = named
			return nil
		}
		_ = w.closeFile() // Somebody has moved or removed it.
	}
	file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	w.file = file
	w.linger = time.AfterFunc(trailLinger, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		_ = w.closeFile() // Each write has already reported its own error.
	})
	w.info, err = file.Stat()
	return err
}

// closeFile closes the file if it is open. The caller holds w.mu.
func (w *fileTrailWriter) closeFile() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file = nil
	w.linger.Stop()
	return file.Close()
}
