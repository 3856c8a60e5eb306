package relay

import (
	"errors"
	"io/fs"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A Failure is an error on its way to a client.
type Failure struct {
	Class   string
	Message string
	// Parts are those of each *fault.Error in it, outermost first.
	Parts       []Part `json:",omitempty"`
	OutOfMemory bool   `json:",omitempty"`
	// Op and Path are set for an *fs.PathError, whose cause the other fields then describe.
	Op   string    `json:",omitempty"`
	Path wire.Text `json:",omitempty"`
}

// A Part is what a *fault.Error says.
type Part struct{ Field, Reason, Hint string }

// FailureOf describes an error. It returns nil for nil.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	failure := new(Failure)
	if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // The words of a wrapper must be kept.
		failure.Op, failure.Path, err = pathErr.Op, wire.Text(pathErr.Path), pathErr.Err
	}
	failure.Class, failure.Message = fault.Code(err), err.Error()
	failure.OutOfMemory = errors.Is(err, fault.ErrOutOfMemory)
	for _, part := range fault.Errors(err) {
		failure.Parts = append(failure.Parts, Part{Field: part.Field, Reason: part.Reason, Hint: part.Hint})
	}
	return failure
}

// Err returns an error like the one that was described. It returns nil for nil.
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	class := fault.FromCode(f.Class, f.Message)
	err := &relayedError{message: f.Message, causes: []error{class}}
	for _, part := range f.Parts {
		cause := &fault.Error{Class: class, Field: part.Field, Reason: part.Reason, Hint: part.Hint}
		err.causes = append(err.causes, cause)
	}
	if f.OutOfMemory {
		err.causes = append(err.causes, fault.ErrOutOfMemory)
	}
	if f.Op != "" {
		return &fs.PathError{Op: f.Op, Path: string(f.Path), Err: err}
	}
	return err
}

type relayedError struct {
	message string
	causes  []error
}

func (e *relayedError) Error() string   { return e.message }
func (e *relayedError) Unwrap() []error { return e.causes }
