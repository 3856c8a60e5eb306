package workload

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (f files) Open(ctx context.Context, req wire.ReadRequest) (io.ReadCloser, error) {
	r := &fileReader{ctx: ctx, link: f.Link.Pinned(), remaining: req}
	// An empty read brings the first frame now, and so any error.
	_, err := r.Read(nil)
	if err != nil && !errors.Is(err, io.EOF) {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// A fileReader downloads a file, and resumes after a dropped connection.
type fileReader struct {
	ctx       context.Context
	link      *link.Link
	remaining wire.ReadRequest // what is still to come
	call      *link.Call       // nil between connections
	body      *wire.Body
}

func (r *fileReader) Read(p []byte) (int, error) {
	data, err := r.next(len(p))
	return copy(p, data), err
}

// WriteTo spares io.Copy a copy.
func (r *fileReader) WriteTo(w io.Writer) (int64, error) { return wire.CopyChunks(w, r.next) }

func (r *fileReader) Close() error {
	if r.call != nil {
		r.call.Close()
	}
	return nil
}

// next returns up to limit more bytes, which are valid until it is called again.
func (r *fileReader) next(limit int) ([]byte, error) {
	var data []byte
	err := r.link.Retry(r.ctx, func(*link.Link) (progress bool, err error) {
		data, err = r.nextOnCall(limit)
		if errors.Is(err, wire.ErrDropped) && r.call != nil {
			r.call.Close()
			r.call = nil
		}
		return false, err
	})
	if r.remaining.Length >= 0 {
		if int64(len(data)) > r.remaining.Length {
			return nil, r.pathError(fault.Protocol.Errorf("the guest sent more than was asked for"))
		}
		r.remaining.Length -= int64(len(data))
	}
	r.remaining.Offset += int64(len(data))
	if errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	if err != nil {
		return data, r.pathError(err)
	}
	return data, nil
}

// nextOnCall is one attempt at next. It asks for the rest of the file if no call is open.
func (r *fileReader) nextOnCall(limit int) ([]byte, error) {
	if r.call == nil {
		call, err := link.Open(r.ctx, r.link, wire.Read, r.remaining, link.Options{})
		if err != nil {
			return nil, err
		}
		r.call = call
		r.body = call.Body()
		if err := call.Flush(); err != nil {
			return nil, call.Err(err)
		}
	}
	data, err := r.body.Take(limit)
	return data, r.call.Err(err)
}

func (r *fileReader) pathError(err error) error {
	return &fs.PathError{Op: "read", Path: string(r.remaining.Path), Err: err}
}
