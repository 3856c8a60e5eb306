package program

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// ownConsole gives a process a console that has no window.
const ownConsole = windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP

// backgroundAttr keeps Ctrl-C from a call, which Tiffin still needs to clean up,
// and keeps the call from changing the modes of the user's console.
func backgroundAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{CreationFlags: ownConsole} }

// detachedAttrs are tried in turn: not every job lets a process leave.
func detachedAttrs() []*syscall.SysProcAttr {
	return []*syscall.SysProcAttr{{CreationFlags: ownConsole | windows.CREATE_BREAKAWAY_FROM_JOB}, backgroundAttr()}
}
