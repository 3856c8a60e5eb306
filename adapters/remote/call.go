package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
)

// maxFrame bounds a frame from the server. The largest holds two versions of a file in base64.
const maxFrame = 3 * control.MaxRead

// A target is what calls are about: one sandbox, or none.
type target struct {
	client  *client
	sandbox string
	// ctx ends when the client or the handle is closed. Its cause is the error of later calls.
	ctx context.Context
	// noteStop, if not nil, is told what each reply says of the sandbox's last stop.
	noteStop func(control.Stop)
}

// A call is the client's side of a stream, whose reply holds a Rep. It must be closed.
type call[Rep any] struct {
	*relay.Stream
	target target
	ctx    context.Context
	// abort ends the call, and gives the error that it then has.
	abort context.CancelCauseFunc
	// reply is nil until that has come.
	reply *relay.Reply[Rep]
}

// errCallClosed is the cause of a call that its own caller has finished with.
var errCallClosed = errors.New("the call is closed")

// begin starts a call. Reading from it reports any failure to do so.
func begin[Req, Rep any](ctx context.Context, t target, op relay.Op[Req, Rep], req Req) *call[Rep] {
	ctx, abort := context.WithCancelCause(ctx)
	if t.ctx.Err() != nil {
		abort(context.Cause(t.ctx))
	}
	stopWatching := context.AfterFunc(t.ctx, func() { abort(context.Cause(t.ctx)) })
	// The server is not told of a deadline, or its error could come just before the caller's own.
	connCtx, hangUp := context.WithCancel(context.Background())
	conn := t.client.procedure(op.Name).CallBidiStream(connCtx)
	conn.RequestHeader().Set("Authorization", "Bearer "+t.client.key)
	c := &call[Rep]{Stream: relay.NewStream(conn), target: t, ctx: ctx, abort: abort}
	context.AfterFunc(ctx, func() {
		stopWatching()
		hangUp()
		// The transport looks at the context only once the request has ended.
		_ = conn.CloseRequest()
		_ = conn.CloseResponse()
	})
	_ = c.SendMessage(relay.Header[Req]{Sandbox: t.sandbox, Request: req})
	return c
}

// procedure returns Connect's client for the calls with a name.
func (c *client) procedure(name string) *connect.Client[relay.Frame, relay.Frame] {
	known, ok := c.procedures.Load(name)
	if !ok {
		known, _ = c.procedures.LoadOrStore(name, connect.NewClient[relay.Frame, relay.Frame](
			&http.Client{Transport: c.transport}, c.base+relay.Service+name,
			connect.WithCodec(relay.Codec{}), connect.WithReadMaxBytes(maxFrame),
			connect.WithAcceptCompression("gzip", nil, nil),
		))
	}
	return known.(*connect.Client[relay.Frame, relay.Frame])
}

// ask makes a call that has only a request and a reply.
func ask[Req, Rep any](ctx context.Context, t target, op relay.Op[Req, Rep], req Req) (Rep, error) {
	c := begin(ctx, t, op, req)
	defer c.close()
	return c.finish(nil)
}

// tell is ask for an empty reply.
func tell[Req any](ctx context.Context, t target, op relay.Op[Req, relay.None], req Req) error {
	_, err := ask(ctx, t, op, req)
	return err
}

// upload is tell for a call that takes a body. The server sends a message whenever it needs
// the body once more.
func upload[Req any](ctx context.Context, t target, op relay.Op[Req, relay.None], req Req, body control.Upload) error {
	c := begin(ctx, t, op, req)
	defer c.close()
	sourceErr := c.sendBody(body.Send)
	_, err := c.finish(func(*relay.Frame) error {
		if sourceErr == nil && body.Rewind != nil {
			if err := body.Rewind(); err != nil {
				sourceErr = fault.Unavailable.Errorf("the server's connection to the sandbox dropped, and %w", err)
			}
		}
		if sourceErr != nil {
			return c.Send(relay.KindBroken, nil)
		}
		sourceErr = c.sendBody(body.Send)
		return nil
	})
	return cmp.Or(sourceErr, err)
}

// download makes a call that sends an empty message, and then a body.
func download[Req any](ctx context.Context, t target, op relay.Op[Req, relay.None], req Req) (io.ReadCloser, error) {
	c := begin(ctx, t, op, req)
	if err := c.receive(new(relay.None)); err != nil {
		c.close()
		return nil, err
	}
	return &callBody{Reader: c.body(), abort: c.abort}, nil
}

// A callBody ends its call when it is closed.
type callBody struct {
	io.Reader
	abort context.CancelCauseFunc
}

func (b *callBody) Close() error {
	b.abort(errCallClosed)
	return nil
}

func (c *call[Rep]) close() { c.abort(errCallClosed) }

// sendBody sends a body, and returns only a failure of its source. The server then undoes what
// it has begun, and replies. It also does so if it stops listening.
func (c *call[Rep]) sendBody(write func(io.Writer) error) error {
	err := c.SendBody(write)
	if err == nil || c.HasFailedToSend() {
		return nil
	}
	_ = c.Send(relay.KindBroken, nil) // Reading reports a failure.
	return err
}

// next returns the next frame. If that is a reply with a failure, it returns the failure.
func (c *call[Rep]) next() (*relay.Frame, error) {
	if c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	frame, err := c.Next()
	if err != nil {
		return nil, c.explain(err)
	}
	if frame.Kind != relay.KindReply {
		return frame, nil
	}
	c.reply = new(relay.Reply[Rep])
	if err := decode(frame, c.reply); err != nil {
		return nil, err
	}
	if c.target.noteStop != nil {
		c.target.noteStop(c.reply.LastStop)
	}
	return frame, c.reply.Failure.Err()
}

// body returns the data that the server sends next.
func (c *call[Rep]) body() io.Reader { return relay.NewBody(c.next) }

// receive reads a message.
func (c *call[Rep]) receive(value any) error {
	frame, err := c.next()
	if err != nil {
		return err
	}
	if frame.Kind != relay.KindMessage {
		return relay.Unexpected(frame)
	}
	return decode(frame, value)
}

// finish reads up to the reply, and gives each other frame to handle, which may be nil.
func (c *call[Rep]) finish(handle func(*relay.Frame) error) (value Rep, err error) {
	for {
		frame, err := c.next()
		switch {
		case err != nil:
			return value, err
		case c.reply != nil:
			return c.reply.Value, nil
		case handle == nil:
			return value, relay.Unexpected(frame)
		}
		if err := handle(frame); err != nil {
			return value, err
		}
	}
}

// decode reads the JSON of a frame.
func decode(frame *relay.Frame, value any) error {
	if err := json.Unmarshal(frame.Payload, value); err != nil {
		return fault.Protocol.Errorf("the server's answer makes no sense: %w", err)
	}
	return nil
}

// explain returns the cause and the fix of a failure that is not in a reply.
func (c *call[Rep]) explain(err error) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	address := c.target.client.address
	connectErr, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return err
	}
	switch connectErr.Code() {
	case connect.CodeUnauthenticated, connect.CodePermissionDenied:
		refused := fault.Permission.Errorf("the server at %s refused the key", address)
		return fault.WithHint(refused, "check TIFFIN_API_KEY")
	case connect.CodeUnimplemented:
		return fault.WithHint(fault.Unsupported.Errorf("%s does not serve this client", address),
			"check TIFFIN_URL, and use the same release of Tiffin on both sides")
	}
	unreachable := fault.Unavailable.Errorf("cannot reach the server at %s (TIFFIN_URL): %s",
		address, connectErr.Message())
	return fault.WithHint(unreachable, "check that `tiffin serve` runs there, and that any proxy passes HTTP/2")
}
