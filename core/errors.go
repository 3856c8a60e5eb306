package core

import "github.com/tiffin-sandbox/tiffin/internal/fault"

// An Error is a failure with its parts kept apart, so that a program can word it
// for its own users. Get one with errors.As. It has these fields:
//
//	Class  error  // one of the classes below, such as ErrInvalid
//	Field  string // the argument at fault, such as "Spec.Limits.Memory", or ""
//	Reason string // what is wrong
//	Hint   string // what to do about it, or ""
//	Err    error  // the underlying cause, or nil
//
// Its message is the field, the reason and the hint, joined by colons.
type Error = fault.Error

// The classes of error, for errors.Is. The first five also match their twins in
// the standard library: fs.ErrNotExist, fs.ErrExist, fs.ErrPermission,
// fs.ErrInvalid and errors.ErrUnsupported.
var (
	// ErrNotFound is a sandbox, file, process, image or user that does not exist.
	ErrNotFound error = fault.NotFound
	// ErrExists is a name that is taken.
	ErrExists error = fault.Exists
	// ErrPermission is something that the acting user may not do, or a write to
	// a read-only mount.
	ErrPermission error = fault.Permission
	// ErrInvalid is an argument that makes no sense. The message names it.
	ErrInvalid error = fault.Invalid
	// ErrUnsupported is something that this backend, machine or image cannot do.
	ErrUnsupported error = fault.Unsupported

	// ErrUnavailable is a backend or guest that does not work or answer now.
	ErrUnavailable error = fault.Unavailable
	// ErrLost is a sandbox that has ended, and its files and processes with it.
	// The message gives the cause.
	ErrLost error = fault.Lost
	// ErrStopped is a call or a process that was cut short because the sandbox
	// stopped. Its files are kept, and the next call wakes it. The message gives the cause.
	ErrStopped error = fault.Stopped
	// ErrOutOfMemory comes with ErrStopped or ErrLost when the memory limit ended the
	// whole machine. When it ends only a command, [Exit] says so.
	ErrOutOfMemory = fault.ErrOutOfMemory
	// ErrPaused is a command refused because the sandbox is paused.
	ErrPaused error = fault.Paused
	// ErrLimit is a full disk, a full process table or something too large.
	ErrLimit error = fault.Limit
	// ErrProtocol is a guest that sent something impossible.
	ErrProtocol error = fault.Protocol

	// ErrIsDir is a folder where a file was expected.
	ErrIsDir error = fault.IsDir
	// ErrNotDir is a file where a folder was expected.
	ErrNotDir error = fault.NotDir
	// ErrNotEmpty is a folder that still has entries.
	ErrNotEmpty error = fault.NotEmpty
	// ErrNoMatch is an edit whose old text is not in the file.
	ErrNoMatch error = fault.NoMatch
	// ErrAmbiguous is an edit whose old text is in the file more than once.
	ErrAmbiguous error = fault.Ambiguous
)
