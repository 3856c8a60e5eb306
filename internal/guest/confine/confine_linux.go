// Package confine protects the guest from the workload, and starts the
// workload's processes with fewer rights than the guest has.
//
// One seccomp filter covers the guest and all that it starts, because loading a
// filter for each command would cost more than the command. The few calls that
// only the guest may make pass the filter when their unused sixth argument is a
// random key. The workload cannot learn the key: the guest's memory is closed to
// it, and so is the filter's text.
package confine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/vfork"
)

// WorkloadCaps are the capabilities of the workload's root: what a package
// manager needs to unpack files for other users and to run scripts as them.
var WorkloadCaps = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID,
	unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID, unix.CAP_SYS_CHROOT,
}

// Options say how to confine a sandbox.
type Options struct {
	// NoSetuid forbids making setuid and setgid files, for a sandbox that can
	// write where the host would honour them.
	NoSetuid bool
	// HonourSetuid lets a program such as sudo make its caller the sandbox's root. That root
	// has the filter and no more than WorkloadCaps, like any other. It takes CAP_SYS_ADMIN,
	// without which the kernel accepts a filter only together with no_new_privs.
	HonourSetuid bool

	// CgroupTasks are the "tasks" files of the workload's v1 cgroups, and CgroupDir
	// is its v2 cgroup or zero. With neither, it shares the guest's.
	CgroupTasks []int
	CgroupDir   int
	// CgroupNamespace gives each command one, rooted at the workload's cgroup.
	CgroupNamespace bool

	// MaxProcesses, if not zero, limits each user's processes with no cgroup.
	MaxProcesses uint64
}

// A Seal is a guest that has been confined.
type Seal struct {
	opts    Options
	key     uintptr
	prelude []vfork.Step // what every child does first
	drop    []vfork.Step // gives up the guest's capabilities
	tags    *tagger
}

// Apply confines this process for good. Call it once, before any workload runs.
func Apply(opts Options) (*Seal, error) {
	var key [8]byte
	if _, err := unix.Getrandom(key[:], 0); err != nil {
		return nil, fmt.Errorf("make the filter's key: %w", err)
	}
	s := &Seal{opts: opts, key: uintptr(binary.NativeEndian.Uint64(key[:]))}
	unix.Umask(0o022)
	var err error
	if s.tags, err = newTagger(); err != nil {
		return nil, err
	}
	if s.drop, err = dropSteps(); err != nil {
		return nil, err
	}
	s.prelude = s.preludeSteps()

	// Not dumpable: no ptrace, and nothing of /proc/1 that matters.
	err = errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), ignoreSignals(), setInheritedLimits())
	if err != nil {
		return nil, fmt.Errorf("protect the guest: %w", err)
	}
	if err := s.loadFilter(buildFilter(uint64(s.key), opts.NoSetuid)); err != nil {
		return nil, fmt.Errorf("load the seccomp filter: %w", err)
	}
	return s, nil
}

// Open is openat that never follows a link such as /proc/self/fd/3, through
// which a path could lead the guest to what only the guest may touch.
func (s *Seal) Open(dir int, name string, flags int, mode uint32) (int, error) {
	path, err := unix.BytePtrFromString(name)
	if err != nil {
		return -1, err
	}
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	fd, _, errno := unix.Syscall6(unix.SYS_OPENAT2, uintptr(dir), uintptr(unsafe.Pointer(path)),
		uintptr(unsafe.Pointer(&how)), unix.SizeofOpenHow, 0, s.key)
	switch {
	case errno == 0:
		return int(fd), nil
	case errno == unix.ENOSYS && !s.opts.CgroupNamespace:
		// An old kernel or gVisor. This guest holds none of the host's files.
		return unix.Openat(dir, name, flags|unix.O_CLOEXEC, mode)
	}
	return -1, errno
}

// sigaction is the kernel's struct of that name, on amd64 and arm64.
type sigaction struct {
	handler, flags, restorer, mask uintptr
}

const (
	lastSignal = 64
	sigsetSize = 8
)

var (
	defaultAction = sigaction{handler: 0} // SIG_DFL
	ignoreAction  = sigaction{handler: 1} // SIG_IGN
)

// ignoreSignals makes the guest deaf to the workload. The kernel shields PID 1
// only from signals that have no handler, and Go installs handlers for all. The
// default action would not do either: a thread that has the signal blocked for
// a moment loses the shield.
func ignoreSignals() error {
	for sig := unix.Signal(1); sig <= lastSignal; sig++ {
		action := &ignoreAction
		switch sig {
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGURG:
			// The first two cannot be ignored, and Go preempts goroutines with SIGURG.
			continue
		case unix.SIGCHLD:
			// Ignoring SIGCHLD would discard exit statuses.
			action = &defaultAction
		}
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION,
			uintptr(sig), uintptr(unsafe.Pointer(action)), 0, sigsetSize, 0, 0)
		if errno != 0 {
			return errno
		}
	}
	return nil
}

// setInheritedLimits sets the limits that the workload inherits.
func setInheritedLimits() error {
	var core, files unix.Rlimit
	err := errors.Join(
		unix.Getrlimit(unix.RLIMIT_CORE, &core),
		unix.Getrlimit(unix.RLIMIT_NOFILE, &files),
	)
	if err != nil {
		return err
	}
	// A limit of one byte also keeps a crash from the host's core dump handler.
	core.Max = min(core.Max, 1)
	core.Cur = core.Max
	// Some programs close every descriptor up to the limit, one by one.
	files.Cur = min(files.Max, 1<<16)
	return errors.Join(unix.Setrlimit(unix.RLIMIT_CORE, &core), unix.Setrlimit(unix.RLIMIT_NOFILE, &files))
}
