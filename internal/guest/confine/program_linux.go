package confine

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A step is a system call. The assembly reads its fields through go_asm.h.
type step struct {
	trap     uintptr
	args     [6]uintptr
	optional bool   // a failure is ignored
	what     string // for errors; may be empty
}

func call(trap uintptr, args ...uintptr) step {
	s := step{trap: trap}
	copy(s.args[:], args)
	return s
}

func (s step) named(what string) step {
	s.what = what
	return s
}

func (s step) mayFail() step {
	s.optional = true
	return s
}

func (s step) keyed(key uintptr) step {
	s.args[5] = key
	return s
}

// A program is the whole life of a child before exec, as a list of system calls.
//
// Package syscall offers no way to act between fork and exec, and going through
// a helper program costs more than most commands do. So the child shares the
// guest's memory, as with vfork, and runs no Go: a loop in assembly makes the
// calls in order, and touches nothing but the result.
type program struct {
	clone step
	steps []step // the last is execve
	pins  []any  // keeps alive what the steps point to

	// The child sets these if a step fails.
	failed uintptr // the index of the step
	errno  uintptr
}

// pin returns the address of v for a step's argument. Since v escapes to the
// heap, it does not move.
func pin[T any](p *program, v *T) uintptr {
	p.pins = append(p.pins, v)
	return uintptr(unsafe.Pointer(v))
}

// run starts the child, and returns once it has called exec or given up.
func (p *program) run() (pid int, err error) {
	// One of Go's signal handlers, run in the child, would wreck the guest.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, old unix.Sigset_t
	all.Val[0] = ^uint64(0)
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old); err != nil {
		return 0, err
	}
	result := vfork(p)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) // the same call just worked
	runtime.KeepAlive(p)
	if result < 0 {
		return 0, unix.Errno(-result)
	}
	return result, nil
}

// vfork makes p's clone call, and returns a pid or a negated errno. It blocks as
// a system call does, so a child that the workload stops holds up nothing else.
func vfork(p *program) int
