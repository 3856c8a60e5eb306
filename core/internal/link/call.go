package link

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// CallTimeout is the longest that a guest may take over one answer, unless the
// call waits on the workload.
const CallTimeout = 5 * time.Minute

var errStalled = fault.Unavailable.Errorf("the guest did not answer within %s", CallTimeout)

// Bound returns a context that ends after CallTimeout, and blames the guest.
func Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, CallTimeout, errStalled)
}

// A Call is one stream to the guest. Its owner must close it.
type Call struct {
	*wire.Stream
	pipe  *pipe
	close func()
}

// Options adjust a call.
type Options struct {
	// Patient lifts CallTimeout, for a call that waits on the workload.
	Patient bool
	// Token is the same for each attempt at a call that changes something.
	Token string
}

// Open starts a call. The request goes out with the stream's first Flush.
func Open[Req, Rep any](ctx context.Context, l *Link, op wire.Op[Req, Rep], req Req, opts Options) (*Call, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	session, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	l.active.Add(1)
	ctx, cancel := l.bind(ctx)
	p := &pipe{session: session, stream: session.Open(), ctx: ctx, cancel: cancel, patient: opts.Patient}
	stop := context.AfterFunc(ctx, p.interrupt)
	call := &Call{Stream: wire.NewStream(p), pipe: p}
	call.close = sync.OnceFunc(func() {
		stop()
		cancel(nil)
		p.interrupt()
		l.active.Add(-1)
	})
	call.Queue(wire.KindCall, []byte(op.Name+" "+opts.Token))
	if err := call.QueueJSON(wire.KindMessage, req); err != nil {
		call.Close()
		return nil, err
	}
	if req, ok := any(req).(interface{ Attachment() []byte }); ok {
		call.Queue(wire.KindData, req.Attachment())
	}
	return call, nil
}

// Close releases the call, and cancels it if it is not over.
func (c *Call) Close() { c.close() }

// Err returns why the call was cut short, if it was, and otherwise err. Pass it
// each error from the stream.
func (c *Call) Err(err error) error {
	if errors.Is(err, wire.ErrDropped) && c.pipe.ctx.Err() != nil {
		return context.Cause(c.pipe.ctx)
	}
	return err
}

// Do makes a call with one reply. It takes effect at most once, however often
// the connection drops.
func Do[Req, Rep any](ctx context.Context, l *Link, op wire.Op[Req, Rep], req Req) (Rep, error) {
	ctx, cancel := Bound(ctx)
	defer cancel()
	return Wait(ctx, l, op, req)
}

// Wait is Do with no deadline but that of ctx.
func Wait[Req, Rep any](ctx context.Context, l *Link, op wire.Op[Req, Rep], req Req) (Rep, error) {
	opts := Options{Patient: true}
	if op.Changes {
		opts.Token = rand.Text()
	}
	var reply Rep
	err := l.Retry(ctx, func(l *Link) (bool, error) {
		call, err := Open(ctx, l, op, req, opts)
		if err != nil {
			return false, err
		}
		defer call.Close()
		if err = call.Flush(); err == nil {
			err = call.Receive(wire.KindReply, &reply)
		}
		return false, call.Err(err)
	})
	return reply, err
}

// Upload makes a call whose body send writes. If the connection drops, Upload
// calls rewind, if that is not nil, and unless it fails sends the body again.
func Upload[Req any](ctx context.Context, l *Link, op wire.Op[Req, wire.None], req Req,
	send func(io.Writer) error, rewind func() error,
) error {
	opts := Options{Patient: true, Token: rand.Text()}
	started := false
	return l.Retry(ctx, func(l *Link) (bool, error) {
		call, err := Open(ctx, l, op, req, opts)
		if err != nil {
			return false, err
		}
		defer call.Close()
		if started && rewind != nil {
			if err := rewind(); err != nil {
				return false, fault.Unavailable.Errorf("%s, and %w", wire.ErrDropped.Error(), err)
			}
		}
		started = true
		return false, call.upload(send)
	})
}

func (c *Call) upload(send func(io.Writer) error) error {
	// The guest may refuse before the body is all sent.
	replied := make(chan error, 1)
	go func() {
		err := c.Receive(wire.KindReply, &wire.None{})
		c.pipe.stream.StopWriting()
		replied <- err
	}()
	err := send(c.Stream)
	if err == nil {
		c.Queue(wire.KindEnd, nil)
		err = c.Flush()
	}
	if err != nil && !errors.Is(err, wire.ErrDropped) {
		// The source failed. Tell the guest, and let it undo its work.
		c.QueueError(errors.New("the upload was abandoned"))
		_ = c.Flush()
	} else {
		err = nil
	}
	timer := time.AfterFunc(CallTimeout, func() { c.pipe.cancel(errStalled) })
	defer timer.Stop()
	if reply := c.Err(<-replied); err == nil {
		return reply
	}
	return err
}

// Download makes a call whose reply receive reads. If the connection drops, the call
// is made again, unless receive returns its error through [Final].
func Download[Req any](ctx context.Context, l *Link, op wire.Op[Req, wire.None], req Req,
	receive func(*Call) error,
) error {
	return l.Retry(ctx, func(l *Link) (bool, error) {
		call, err := Open(ctx, l, op, req, Options{})
		if err != nil {
			return false, err
		}
		defer call.Close()
		if err := call.Flush(); err != nil {
			return false, call.Err(err)
		}
		return false, call.Err(receive(call))
	})
}
