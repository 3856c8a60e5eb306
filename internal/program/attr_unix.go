//go:build unix

package program

import "syscall"

// backgroundAttr keeps Ctrl-C from a call, which Tiffin still needs to clean up.
func backgroundAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// detachedAttrs are tried in turn.
func detachedAttrs() []*syscall.SysProcAttr { return []*syscall.SysProcAttr{{Setsid: true}} }
