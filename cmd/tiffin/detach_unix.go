//go:build unix

package main

import "syscall"

// detachment frees a child from this process's terminal and its signals.
func detachment() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
