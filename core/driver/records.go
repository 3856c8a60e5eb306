package driver

import "context"

// A RecordKeeper is a Driver whose runtime stores core's record of each sandbox,
// so that a client with any Home, on any machine, can use the sandbox.
//
// A record is UTF-8 text that means nothing to the driver. A sandbox has none
// when Create returns, and Destroy removes it with the rest. List reports the
// sandboxes of every client, and fills in Status.Record and Status.Claimed.
//
// Others may be able to write a record, so the driver must refuse the images, mounts
// and toolchains that are the client's own files.
type RecordKeeper interface {
	// ReadRecord returns a sandbox's record. If there is no such sandbox, or it has
	// no record yet, the error is of class ErrNotFound.
	ReadRecord(ctx context.Context, id string) ([]byte, error)

	// SwapRecord stores next if the record is still prev, which is empty for none,
	// and reports whether it did. The comparison and the write are one atomic step.
	// If there is no such sandbox, the error is of class ErrNotFound.
	SwapRecord(ctx context.Context, id string, prev, next []byte) (swapped bool, err error)
}
