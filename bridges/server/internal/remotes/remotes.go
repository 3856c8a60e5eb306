// Package remotes answers the calls of the remote backend, in the protocol of package relay.
//
// Whatever a bound covers goes through the caller's fleet.Tenant. The calls on commands, code,
// files and ports go to the engine's handle on a sandbox that the tenant has found, and the
// engine keeps the trail and asks the quota. A client need not be Tiffin's, so each handler
// checks whatever the host relies on.
package remotes

import (
	"context"
	"math"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
)

// pingInterval is how often a call shows that it is alive.
const pingInterval = 15 * time.Second

// Options adjust the handlers.
type Options struct {
	// MaxMessage bounds one frame.
	MaxMessage int
	// Capabilities are those of the server's backend.
	Capabilities core.Capabilities
	// Observe is told of each call that has ended. Its context has the tenant.
	Observe func(ctx context.Context, procedure string, took time.Duration, err error)
}

type server struct {
	mux  *http.ServeMux
	opts Options

	owners owners
	// preparing holds the control.Files of each sandbox that a client is preparing.
	preparing sync.Map
	// holding holds each control.Process whose output waits for its first reader.
	holding sync.Map
}

// A key names an entry of one of the server's maps. No tenant can name another's.
type key struct{ tenant, sandbox, holder string }

// Register adds the calls to mux. Each request must have a tenant in its context.
func Register(mux *http.ServeMux, opts Options) {
	s := &server{mux: mux, opts: opts}
	s.routeClient()
	s.routeLifecycle()
	s.routeSnapshots()
	s.routeChanges()
	s.routeCommands()
	s.routeCode()
	s.routeFiles()
	s.routePorts()
}

// A call is the server's side of a stream.
type call struct {
	*relay.Stream
	ctx    context.Context
	tenant *fleet.Tenant
	// ref is the sandbox that the client named, and sb that sandbox once it has been found.
	ref string
	sb  *core.Sandbox
}

// use finds the call's sandbox, and keeps it running while the call lasts.
func (c *call) use() (handle control.Sandbox, err error) {
	if c.sb, err = c.tenant.Use(c.ctx, c.ref); err != nil {
		return nil, err
	}
	return control.HandleOf(c.sb), nil
}

// peek is use for a call that only looks.
func (c *call) peek() (handle control.Sandbox, err error) {
	if c.sb, err = c.tenant.Peek(c.ctx, c.ref); err != nil {
		return nil, err
	}
	return control.HandleOf(c.sb), nil
}

// route registers the function that answers op.
func route[Req, Rep any](s *server, op relay.Op[Req, Rep], answer func(*call, Req) (Rep, error)) {
	procedure := relay.Service + op.Name
	serve := func(ctx context.Context, conn *connect.BidiStream[relay.Frame, relay.Frame]) error {
		began := time.Now()
		c := &call{Stream: relay.NewStream(conn), ctx: ctx, tenant: fleet.From(ctx).WithOwners()}
		defer c.Seal()
		pinger := time.AfterFunc(pingInterval, c.pingUntilDone)
		defer pinger.Stop()

		var (
			header relay.Header[Req]
			reply  relay.Reply[Rep]
		)
		err := c.ReceiveMessage(&header)
		if err == nil {
			c.ref = header.Sandbox
			reply.Value, err = answer(c, header.Request)
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx) // If the server is shutting down, the cause says so.
		}
		reply.Failure = relay.FailureOf(err)
		if c.sb != nil {
			reply.LastStop = control.Stop(c.sb.LastStop())
		}
		s.opts.Observe(ctx, procedure, time.Since(began), err)
		return c.SendJSON(relay.KindReply, reply)
	}
	s.mux.Handle(procedure, connect.NewBidiStreamHandler(procedure, serve, connect.WithCodec(relay.Codec{}),
		connect.WithReadMaxBytes(s.opts.MaxMessage), connect.WithCompressMinBytes(math.MaxInt)))
}

// pingUntilDone pings now and after each interval, until the call is over.
func (c *call) pingUntilDone() {
	for c.Send(relay.KindPing, nil) == nil {
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(pingInterval):
		}
	}
}

// routeHandle is route for a call that uses a sandbox.
func routeHandle[Req, Rep any](s *server, op relay.Op[Req, Rep], answer func(*call, control.Sandbox, Req) (Rep, error)) {
	route(s, op, func(c *call, req Req) (reply Rep, err error) {
		handle, err := c.use()
		if err != nil {
			return reply, err
		}
		return answer(c, handle, req)
	})
}

type none = relay.None

// done is the result of a call whose reply is empty.
func done(err error) (none, error) { return none{}, err }
