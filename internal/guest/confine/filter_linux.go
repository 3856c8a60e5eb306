package confine

import (
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// refused are the calls that Docker's default profile refuses to a container
// with Docker's default capabilities, and that every architecture has.
var refused = []uint32{
	// Mounts and namespaces.
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
	unix.SYS_SETNS, unix.SYS_SETHOSTNAME, unix.SYS_SETDOMAINNAME, unix.SYS_OPEN_BY_HANDLE_AT,
	// The machine.
	unix.SYS_ACCT, unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_SYSLOG, unix.SYS_VHANGUP,
	unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
	unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_NFSSERVCTL, unix.SYS_LOOKUP_DCOOKIE,
	// What has no namespace, or much of the kernel behind it.
	unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN,
	unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	// Other processes' insides, and the placing of memory.
	unix.SYS_KCMP, unix.SYS_PIDFD_GETFD, unix.SYS_PROCESS_MADVISE,
	unix.SYS_MBIND, unix.SYS_GET_MEMPOLICY, unix.SYS_SET_MEMPOLICY, unix.SYS_SET_MEMPOLICY_HOME_NODE,
	unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES,
}

// reviewed reports whether the filter was written with a call in mind. Any other
// call, such as one that a later kernel adds, seems not to exist.
func reviewed(nr uint32) bool {
	return nr <= lastArchCall || nr >= unix.SYS_PIDFD_SEND_SIGNAL && nr <= unix.SYS_FUTEX_REQUEUE ||
		nr == unix.SYS_MSEAL
}

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

// buildFilter returns the filter that lets key through.
func buildFilter(key uint64, noSetuid bool) code {
	keyed := func(otherwise code) code { return ifKey(key, allow, otherwise) }
	// Lowering the tag would hide a process from its command's timeout, and a limit
	// set on another process could starve the guest.
	setLimit := func(resource int) code { return ifArgIn(resource, []uint32{uint32(tagLimit)}, fail(0), allow) }

	rules := map[uint32]code{
		unix.SYS_CLONE: ifArgHas(0, namespaceFlags, fail(unix.EPERM), allow),
		// A filter cannot see the flags of clone3. After ENOSYS, libc falls back to clone.
		unix.SYS_CLONE3:      keyed(fail(unix.ENOSYS)),
		unix.SYS_UNSHARE:     keyed(fail(unix.EPERM)),
		unix.SYS_SETRLIMIT:   setLimit(0),
		unix.SYS_PRLIMIT64:   keyed(ifArgNil(2, allow, ifArgIn(0, []uint32{0}, setLimit(1), fail(unix.EPERM)))),
		unix.SYS_PERSONALITY: ifArgIn(0, []uint32{0, 0x8, 0x20000, 0x20008, 0xffffffff}, allow, fail(unix.EPERM)),
		unix.SYS_SOCKET: ifArgIn(0, []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK},
			allow, fail(unix.EAFNOSUPPORT)),
		unix.SYS_SOCKETPAIR: ifArgIn(0, []uint32{unix.AF_UNIX}, allow, fail(unix.EAFNOSUPPORT)),
	}
	for _, nr := range slices.Concat(refused, refusedOnArch) {
		rules[nr] = fail(unix.EPERM)
	}
	if noSetuid {
		for _, call := range slices.Concat(modeCalls, modeCallsOnArch) {
			rules[call.nr] = call.rule()
		}
		rules[unix.SYS_OPENAT2] = keyed(fail(unix.ENOSYS))
	}

	var spans []span
	unknown := fail(unix.ENOSYS)
	for nr := range uint32(unix.SYS_MSEAL + 2) {
		rule, ok := rules[nr]
		if !ok {
			rule = unknown
			if reviewed(nr) {
				rule = allow
			}
		}
		if len(spans) == 0 || !slices.Equal(spans[len(spans)-1].rule, rule) {
			spans = append(spans, span{nr, rule})
		}
	}
	// A 32-bit call has other numbers, and so would slip past the rules.
	return slices.Concat(
		load(offsetArch),
		branch(unix.BPF_JEQ, auditArch, nil, unknown),
		load(offsetNumber),
		search(spans),
	)
}

// LimitAllocation has fallocate fail, as on a full disk, for more than limit bytes. That
// one call could otherwise take a whole disk before any watch has looked.
func (s *Seal) LimitAllocation(limit int64) error {
	const mode, length = 1, 3
	takesSpace := ifArgAbove(length, uint64(limit), fail(unix.ENOSPC), allow)
	rule := ifArgHas(mode, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_COLLAPSE_RANGE, allow, takesSpace)
	// The first filter has already refused the calls of other architectures.
	return s.loadFilter(slices.Concat(load(offsetNumber), branch(unix.BPF_JEQ, unix.SYS_FALLOCATE, rule, allow)))
}

// A modeCall is a call that gives a file its mode.
type modeCall struct {
	nr    uint32
	mode  int // which argument is the mode
	flags int // which holds open's flags, or -1
}

var modeCalls = []modeCall{
	{unix.SYS_FCHMOD, 1, -1}, {unix.SYS_FCHMODAT, 2, -1}, {unix.SYS_FCHMODAT2, 2, -1},
	{unix.SYS_MKNODAT, 2, -1}, {unix.SYS_OPENAT, 3, 2},
}

func (c modeCall) rule() code {
	rule := ifArgHas(c.mode, unix.S_ISUID|unix.S_ISGID, fail(unix.EPERM), allow)
	if c.flags < 0 {
		return rule
	}
	return ifArgHas(c.flags, unix.O_CREAT|unix.O_TMPFILE&^unix.O_DIRECTORY, rule, allow)
}

// loadFilter puts a filter on every thread.
func (s *Seal) loadFilter(filter code) error {
	_, err := s.loadFilterWith(filter, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW)
	// gVisor knows no further flag.
	if errors.Is(err, unix.EINVAL) {
		_, err = s.loadFilterWith(filter, 0)
	}
	return err
}

// loadFilterWith is loadFilter with further flags. It returns the listener, if they ask for one.
func (s *Seal) loadFilterWith(filter code, flags uintptr) (listener int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if !s.opts.HonourSetuid {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return -1, err
		}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, flags|unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	switch {
	case errno != 0:
		return -1, errno
	case result != 0 && flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER == 0:
		return -1, unix.ESRCH // One of the threads could not take the filter.
	}
	return int(result), nil
}
