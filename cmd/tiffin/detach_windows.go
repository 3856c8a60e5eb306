package main

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// detachment frees a child from this process's console, and gives it an unseen one
// that its own children share.
func detachment() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP}
}
