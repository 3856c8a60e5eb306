package workload

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (f files) Watch(ctx context.Context, req wire.WatchRequest) (control.Watcher, error) {
	w := &watcher{link: f.Link.Pinned(), req: req}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	if err := w.connect(); err != nil {
		w.cancel(err)
		return nil, err
	}
	return w, nil
}

// A watcher reads the guest's reports of changes, and watches again after a dropped
// connection.
type watcher struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	link   *link.Link
	req    wire.WatchRequest
	call   atomic.Pointer[link.Call]
}

func (w *watcher) Next() (wire.WatchEvent, error) {
	var event wire.WatchEvent
	call := w.call.Load()
	err := call.Err(call.Receive(wire.KindMessage, &event))
	if !errors.Is(err, wire.ErrDropped) {
		return event, err
	}
	// Whatever changed while the connection was down has been missed.
	call.Close()
	return wire.WatchEvent{Op: wire.Overflow}, w.connect()
}

func (w *watcher) Close() error {
	w.cancel(fs.ErrClosed)
	w.call.Load().Close()
	return nil
}

// connect starts the watch in the guest, and waits until it is in place.
func (w *watcher) connect() error {
	return w.link.Retry(w.ctx, func(*link.Link) (progress bool, err error) {
		call, err := link.Open(w.ctx, w.link, wire.Watch, w.req, link.Options{Patient: true})
		if err != nil {
			return false, err
		}
		w.call.Store(call)
		err = call.Flush()
		if err == nil {
			err = call.Receive(wire.KindMessage, &wire.WatchEvent{})
		}
		err = call.Err(err)
		if err != nil {
			call.Close()
		}
		return false, err
	})
}
