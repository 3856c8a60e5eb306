package driver

import "github.com/tiffin-sandbox/tiffin/internal/guest/fault"

// The error classes that a driver returns. They are the same values as core's,
// which documents them.
var (
	ErrNotFound    error = fault.NotFound
	ErrExists      error = fault.Exists
	ErrPermission  error = fault.Permission
	ErrInvalid     error = fault.Invalid
	ErrUnsupported error = fault.Unsupported
	ErrUnavailable error = fault.Unavailable
	ErrLost        error = fault.Lost
	ErrLimit       error = fault.Limit
)
