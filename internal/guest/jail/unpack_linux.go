package jail

import (
	"bufio"
	"context"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
)

const taskUnpack = "unpack"

// Unpack makes a layer of an overlay in dir, an empty directory of the sandbox's root.
// The tar stream must be in depth-first order, with each directory before its entries.
// Owners that a sandbox lacks become nobody, or root if it has no other user.
func Unpack(ctx context.Context, guest Guest, stream io.Reader, dir string) error {
	return RunTask(ctx, guest, stream, taskUnpack, dir)
}

// unpack is the side of Unpack that runs in the sandbox's user namespace.
func unpack(args []string) error {
	// The directory must be opened while the guest still has its caller's ids.
	dir, err := unix.Open(args[0], unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: args[0], Err: err}
	}
	// If the caller is killed, the directory may go to the trash while this process still
	// writes to it. The lock makes EmptyTrash wait.
	if err := unix.Flock(dir, unix.LOCK_SH); err != nil {
		return &os.PathError{Op: "lock", Path: args[0], Err: err}
	}
	if err := becomeRoot(); err != nil {
		return err
	}
	onlyRoot := !isMapped(1, idCount-1)
	mapID := func(id int) int {
		switch {
		case onlyRoot:
			return 0
		case id >= idCount:
			return nobody
		}
		return id
	}
	return changes.Unpack(dir, bufio.NewReaderSize(os.Stdin, 256<<10), mapID)
}
