package confine

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// What a child was doing when it failed, as the Syscall of an *os.SyscallError.
const (
	StepFork  = "fork"
	StepUser  = "change user"
	StepChdir = "chdir"
	StepExec  = "exec"
)

// A Process is a program for the workload to run.
type Process struct {
	Path      string
	Args, Env []string
	Dir       string
	// Files become descriptors 0, 1, 2 and so on.
	Files []int
	// Terminal makes descriptor 0 the controlling terminal.
	Terminal bool
	// User is nil to stay the guest's user.
	User *syscall.Credential
	Tag  Tag
}

// The steps point to these, so they are never changed.
var (
	selfPID      = [...]byte{'0'}
	oomScorePath = []byte("/proc/self/oom_score_adj\x00")
	oomScore     = []byte("1000")
	noSignals    uint64
	capHeader    = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	workloadSet  [2]unix.CapUserData // but for dropSteps, before any step runs
)

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidfd, childTID, parentTID, exitSignal, stack, stackSize, tls, setTID, setTIDSize, cgroup uint64
}

// Start starts proc in a session of its own. The caller reaps it, and also the
// child of a Start that fails.
func (s *Seal) Start(proc Process) (pid int, err error) {
	p := &program{steps: append(make([]step, 0, len(s.prelude)+len(s.drop)+16), s.prelude...)}
	child := new(atomic.Int32) // the kernel fills it in before the child runs
	const flags = unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PARENT_SETTID
	if s.opts.CgroupDir == 0 {
		p.clone = call(unix.SYS_CLONE, flags|uintptr(unix.SIGCHLD), 0, pin(p, child))
	} else {
		args := &cloneArgs{
			flags: flags | unix.CLONE_INTO_CGROUP, parentTID: uint64(pin(p, child)),
			exitSignal: uint64(unix.SIGCHLD), cgroup: uint64(s.opts.CgroupDir),
		}
		p.clone = call(unix.SYS_CLONE3, pin(p, args), unsafe.Sizeof(*args)).keyed(s.key)
	}
	if err := s.addSteps(p, proc); err != nil {
		return 0, err
	}

	// The workload could stop the child before its exec.
	watchdog := time.AfterFunc(time.Minute, func() {
		if pid := child.Load(); pid > 0 {
			_ = unix.Kill(int(pid), unix.SIGKILL)
		}
	})
	defer watchdog.Stop()
	if pid, err = p.run(); err != nil {
		return 0, os.NewSyscallError(StepFork, err)
	}
	if p.errno != 0 {
		failed := p.steps[p.failed]
		return 0, os.NewSyscallError(cmp.Or(failed.what, fmt.Sprint("system call ", failed.trap)), unix.Errno(p.errno))
	}
	return pid, nil
}

// MaxProcesses returns the limit in the Seal's Options, or zero.
func (s *Seal) MaxProcesses() uint64 { return s.opts.MaxProcesses }

func (s *Seal) addSteps(p *program, proc Process) error {
	add := func(steps ...step) { p.steps = append(p.steps, steps...) }
	// A file that sits where another belongs moves out of the way first.
	files, spare := slices.Clone(proc.Files), max(slices.Max(proc.Files)+1, len(proc.Files))
	for i, fd := range files {
		if fd < len(files) {
			files[i] = spare + i
			add(call(unix.SYS_DUP3, uintptr(fd), uintptr(files[i]), unix.O_CLOEXEC))
		}
	}
	for to, from := range files {
		add(call(unix.SYS_DUP3, uintptr(from), uintptr(to)))
	}
	// Closed now, not at exec: Dir or Path could name one of the guest's descriptors.
	closeRest := call(unix.SYS_CLOSE_RANGE, uintptr(len(proc.Files)), math.MaxUint32)
	closeRest.optional = !s.opts.CgroupNamespace // as in Open
	add(closeRest)
	if proc.Terminal {
		add(call(unix.SYS_IOCTL, 0, unix.TIOCSCTTY))
	}
	add(s.limitStep(p, tagLimit, uint64(proc.Tag)))
	if s.opts.MaxProcesses > 0 {
		add(s.limitStep(p, unix.RLIMIT_NPROC, s.opts.MaxProcesses))
	}
	add(s.drop...)
	if u := proc.User; u != nil {
		groups := append(slices.Clone(u.Groups), u.Gid)
		add(
			call(unix.SYS_SETGROUPS, uintptr(len(groups)), pin(p, &groups[0])).named(StepUser),
			call(unix.SYS_SETGID, uintptr(u.Gid)).named(StepUser),
			call(unix.SYS_SETUID, uintptr(u.Uid)).named(StepUser),
		)
	}

	paths, err := syscall.SlicePtrFromStrings([]string{proc.Dir, proc.Path})
	if err != nil {
		return err
	}
	args, err := syscall.SlicePtrFromStrings(proc.Args)
	if err != nil {
		return err
	}
	env, err := syscall.SlicePtrFromStrings(proc.Env)
	if err != nil {
		return err
	}
	add(
		call(unix.SYS_CHDIR, pin(p, paths[0])).named(StepChdir),
		call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pin(p, &noSignals), 0, sigsetSize),
		call(unix.SYS_EXECVE, pin(p, paths[1]), pin(p, &args[0]), pin(p, &env[0])).named(StepExec),
	)
	return nil
}

func (s *Seal) limitStep(p *program, resource uintptr, value uint64) step {
	return call(unix.SYS_PRLIMIT64, 0, resource, pin(p, &unix.Rlimit{Cur: value, Max: value})).keyed(s.key).named("set a limit")
}

// preludeSteps returns what moves a child from the guest's world to the workload's.
func (s *Seal) preludeSteps() []step {
	steps := make([]step, 0, lastSignal+8)
	// A thread that moves itself skips the wait that moving a process by pid costs.
	for _, tasks := range s.opts.CgroupTasks {
		steps = append(steps, call(unix.SYS_WRITE, uintptr(tasks), uintptr(unsafe.Pointer(&selfPID)), 1).named("join the cgroup"))
	}
	if s.opts.CgroupNamespace {
		steps = append(steps, call(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP).keyed(s.key))
	}
	if len(s.opts.CgroupTasks) == 0 && s.opts.CgroupDir == 0 {
		// When memory runs out, the kernel should pick the workload over the guest.
		// With descriptor 0 closed, that is the one that open returns.
		steps = append(steps,
			call(unix.SYS_CLOSE, 0).mayFail(),
			call(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&oomScorePath[0])), unix.O_WRONLY).mayFail(),
			call(unix.SYS_WRITE, 0, uintptr(unsafe.Pointer(&oomScore[0])), uintptr(len(oomScore))).mayFail(),
		)
	}
	for sig := unix.Signal(1); sig <= lastSignal; sig++ {
		if sig != unix.SIGKILL && sig != unix.SIGSTOP {
			steps = append(steps, call(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetSize))
		}
	}
	return append(steps, call(unix.SYS_SETSID))
}

// dropSteps returns what leaves a child no more than WorkloadCaps.
func dropSteps() ([]step, error) {
	var held [2]unix.CapUserData
	header := capHeader
	if err := unix.Capget(&header, &held[0]); err != nil {
		return nil, fmt.Errorf("read the guest's capabilities: %w", err)
	}
	var steps []step
	for c := uintptr(0); ; c++ {
		bounded, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, c, 0, 0, 0)
		if err != nil { // past the kernel's last capability
			break
		}
		if slices.Contains(WorkloadCaps, c) {
			workloadSet[0].Permitted |= held[0].Permitted & (1 << c)
		} else if bounded == 1 && held[0].Effective&(1<<unix.CAP_SETPCAP) != 0 {
			// Without this, no_new_privs alone keeps exec from giving it back.
			steps = append(steps, call(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, c))
		}
	}
	workloadSet[0].Effective = workloadSet[0].Permitted
	return append(steps, call(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&capHeader)), uintptr(unsafe.Pointer(&workloadSet)))), nil
}
