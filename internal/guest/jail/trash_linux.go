package jail

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// quickRemoval is the budget of a removal that takes less time than to start a process.
const quickRemoval = 200 * entryCost

// Discard is RemoveAll that does not wait for many files. It moves what is left of the
// tree to the folder trash, where a process of its own removes it. That holds a lock on
// the tree, and EmptyTrash removes any that has none.
func Discard(ctx context.Context, dir, trash string, guest func() (Guest, error)) error {
	if removeWithin(dir, quickRemoval) == nil {
		return nil
	}
	program, err := guest()
	if err != nil {
		return RemoveAll(ctx, dir, guest)
	}
	tree, err := os.Open(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer tree.Close()
	moved := filepath.Join(trash, rand.Text())
	err = errors.Join(unix.Flock(int(tree.Fd()), unix.LOCK_SH), os.MkdirAll(trash, 0o700))
	if err != nil || os.Rename(dir, moved) != nil { // The disk may be full.
		return RemoveAll(ctx, dir, guest)
	}

	remover := exec.Command(program.Path, cmdRemove, moved) //nolint:noctx // It outlives this call.
	remover.Dir, remover.ExtraFiles = "/", []*os.File{tree}
	remover.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if remover.Start() != nil {
		return RemoveAll(ctx, moved, guest)
	}
	go func() { _ = remover.Wait() }() // What it fails to remove is left to EmptyTrash.
	return nil
}

// removeForParent is the process that Discard starts.
func removeForParent(args []string) error {
	self, err := os.Executable()
	if err != nil || len(args) != 1 {
		return errors.New("only Tiffin itself runs this command")
	}
	const lowestPriority = 19
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, lowestPriority) // It only makes way for real work.
	return RemoveAll(context.Background(), args[0], func() (Guest, error) { return Guest{Path: self}, nil })
}

// EmptyTrash waits for the processes that are at work in trash, and removes what is left.
func EmptyTrash(ctx context.Context, trash string, guest func() (Guest, error)) error {
	entries, _ := os.ReadDir(trash) // The folder is made when it is first needed.
	var errs []error
	for _, entry := range entries {
		errs = append(errs, removeUnlocked(ctx, filepath.Join(trash, entry.Name()), guest))
	}
	return errors.Join(errs...)
}

func removeUnlocked(ctx context.Context, dir string, guest func() (Guest, error)) error {
	tree, err := os.Open(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer tree.Close()
	for unix.Flock(int(tree.Fd()), unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return RemoveAll(ctx, dir, guest)
}
