package state

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	reserveSize = 4 << 20
	// reserveStep is given up at a time, since whatever filled the disk may take it at once.
	reserveStep = 128 << 10
)

// A Reserve is a file that only takes up room in the state directory. When the disk is
// full, it shrinks to let records and trails be written, so that a sandbox can still be
// renewed, stopped, woken and told to delete something.
type Reserve string

// ReserveOf returns the reserve of the state directory at home.
func ReserveOf(home string) Reserve { return Reserve(filepath.Join(home, "reserve")) }

// Spend calls write, and again with more room for as long as it finds the disk full.
func (r Reserve) Spend(write func() error) error {
	for {
		err := fault.DiskFull(write())
		if !errors.Is(err, fault.Limit) || !r.shrink() {
			return err
		}
	}
}

// shrink reports whether it gave up any room.
func (r Reserve) shrink() bool {
	info, err := os.Stat(string(r))
	return err == nil && info.Size() > 0 && os.Truncate(string(r), max(info.Size()-reserveStep, 0)) == nil
}

// Refill brings the reserve to its full size, as far as the disk has room.
func (r Reserve) Refill() {
	file, err := os.OpenFile(string(r), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return
	}
	// Zeros would take no room on a file system that compresses.
	_, _ = io.CopyN(file, rand.NewChaCha8([32]byte{}), reserveSize-size) // The next sweep tries again.
}
