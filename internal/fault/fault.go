// Package fault defines the errors that the guest, the drivers and core share.
//
// Every error has a [Class], so that errors.Is gives the same answer on each side
// of a stream. An [Error] also says which field was at fault and what to do about it.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"
)

// A Class is a kind of failure. Its code is stable and crosses the wire.
type Class struct {
	code string
	text string
	std  error // the standard library's sentinel for the same thing, or nil
}

// The classes. Package core documents what each means to a caller.
var (
	NotFound    = &Class{"not_found", "not found", fs.ErrNotExist}
	Exists      = &Class{"exists", "already exists", fs.ErrExist}
	Permission  = &Class{"permission", "permission denied", fs.ErrPermission}
	Invalid     = &Class{"invalid", "invalid argument", fs.ErrInvalid}
	Unsupported = &Class{"unsupported", "not supported", errors.ErrUnsupported}
	Unavailable = &Class{"unavailable", "unavailable", nil}
	Lost        = &Class{"lost", "the sandbox is gone", nil}
	Stopped     = &Class{"stopped", "the sandbox stopped", nil}
	Paused      = &Class{"paused", "the sandbox is paused", nil}
	Limit       = &Class{"limit", "limit reached", nil}
	IsDir       = &Class{"is_dir", "is a directory", nil}
	NotDir      = &Class{"not_dir", "not a directory", nil}
	NotEmpty    = &Class{"not_empty", "directory not empty", nil}
	NoMatch     = &Class{"no_match", "text not found", nil}
	Ambiguous   = &Class{"ambiguous", "text found more than once", nil}
	Protocol    = &Class{"protocol", "the guest broke the protocol", nil}
)

var classes = []*Class{
	NotFound, Exists, Permission, Invalid, Unsupported, Unavailable, Lost, Stopped, Paused,
	Limit, IsDir, NotDir, NotEmpty, NoMatch, Ambiguous, Protocol,
}

func (c *Class) Error() string { return c.text }

// Is makes a class match its twin in the standard library.
func (c *Class) Is(target error) bool { return c.std != nil && target == c.std }

// Errorf formats an error of class c. The class's own text is not added.
func (c *Class) Errorf(format string, args ...any) error {
	return Mark(c, fmt.Errorf(format, args...))
}

// Mark returns an error that reads as err and matches both err and class.
func Mark(class, err error) error { return &marked{class, err} }

type marked struct{ class, err error }

func (m *marked) Error() string   { return m.err.Error() }
func (m *marked) Unwrap() []error { return []error{m.class, m.err} }

// DiskFull gives the class Limit to an error of no class that a full disk caused.
func DiskFull(err error) error {
	if (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && Code(err) == "" {
		return Mark(Limit, err)
	}
	return err
}

// Code returns the code of err's outermost class, or "" if it has none.
func Code(err error) string {
	if c, ok := errors.AsType[*Class](err); ok {
		return c.code
	}
	return ""
}

// FromCode rebuilds an error from its code and message. An unknown code gives
// an error of no class.
func FromCode(code, message string) error {
	for _, c := range classes {
		if c.code == code {
			return Mark(c, errors.New(message))
		}
	}
	return errors.New(message)
}

// ErrOutOfMemory is the cause of a sandbox that is Stopped or Lost because its memory
// limit ended the whole machine, and not only a command.
var ErrOutOfMemory = errors.New("it ran out of memory")

// ExitedAt adds to the error for a guest that has exited the time at which it did.
func ExitedAt(at time.Time, err error) error { return &exited{error: err, at: at} }

// ExitTime returns the time that ExitedAt put in err, or zero.
func ExitTime(err error) time.Time {
	if found, ok := errors.AsType[*exited](err); ok {
		return found.at
	}
	return time.Time{}
}

type exited struct {
	error
	at time.Time
}

func (e *exited) Unwrap() error { return e.error }
