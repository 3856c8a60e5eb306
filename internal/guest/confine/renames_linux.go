package confine

import (
	"errors"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ownRename, as a last argument, marks the guest's own renames. It is no secret: a
// workload that uses it only does without the guest's help.
const ownRename = 0x7469_6666_696e

// Rename is renameat, which WatchRenames does not see.
func Rename(fromDir int, from string, toDir int, to string) error {
	fromName, err := unix.BytePtrFromString(from)
	if err != nil {
		return err
	}
	toName, err := unix.BytePtrFromString(to)
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall6(unix.SYS_RENAMEAT, uintptr(fromDir), uintptr(unsafe.Pointer(fromName)),
		uintptr(toDir), uintptr(unsafe.Pointer(toName)), 0, ownRename)
	if errno != 0 {
		return errno
	}
	return nil
}

// A PendingRename is a workload's call that waits for the guest.
type PendingRename struct {
	Thread int
	// Dir is that thread's descriptor, or AT_FDCWD. Path is the address of the old name.
	Dir  int
	Path uint64
}

// notification and response are the kernel's seccomp_notif and seccomp_notif_resp.
type notification struct {
	id            uint64
	thread, flags uint32
	number, arch  uint32
	instruction   uint64
	args          [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// WatchRenames calls prepare before each rename by the workload, which then goes ahead as
// it was asked. So nothing that prepare reads decides what the workload may do.
func (s *Seal) WatchRenames(prepare func(PendingRename)) error {
	notify := code{{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF}}
	rule := allow
	for _, number := range renameCalls {
		rule = branch(unix.BPF_JEQ, number, ifKey(ownRename, allow, notify), rule)
	}
	// The first filter has already refused the calls of other architectures.
	filter := slices.Concat(load(offsetNumber), rule)
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
		unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	listener, err := s.loadFilterWith(filter, flags|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) { // Before Linux 5.19, a signal can interrupt the whole wait.
		listener, err = s.loadFilterWith(filter, flags)
	}
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(listener, true) // This cannot fail on an open descriptor.
	conn, err := os.NewFile(uintptr(listener), "renames").SyscallConn()
	if err != nil {
		return err
	}
	go func() {
		// The function never reports that it is done, so this serves until the guest exits.
		_ = conn.Read(func(uintptr) bool {
			for isReadable(listener) {
				answerRename(listener, prepare)
			}
			return false
		})
	}()
	return nil
}

// isReadable reports whether a notification waits. To receive one that does not would block.
func isReadable(listener int) bool {
	poll := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
	_, err := unix.Poll(poll, 0)
	return err == unix.EINTR || poll[0].Revents&unix.POLLIN != 0
}

func answerRename(listener int, prepare func(PendingRename)) {
	var call notification
	_, _, errno := unix.Syscall(unix.SYS_IOCTL,
		uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call)))
	if errno != 0 {
		return // Its thread was interrupted or killed.
	}
	rename := PendingRename{Thread: int(call.thread), Dir: unix.AT_FDCWD, Path: call.args[0]}
	if call.number == unix.SYS_RENAMEAT || call.number == unix.SYS_RENAMEAT2 {
		rename.Dir, rename.Path = int(int32(call.args[0])), call.args[1]
	}
	prepare(rename)
	reply := response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL,
		uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply)))
}
