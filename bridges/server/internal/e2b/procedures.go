package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/core"
)

// pingInterval is how often a quiet stream says that it is alive. The SDKs ask for every 50 seconds.
const pingInterval = 15 * time.Second

// none is a message with no fields.
type none struct{}

// procedures returns the inner routes that are Connect procedures. The SDKs use only
// its JSON codec, so the messages are plain structs.
func (h *Handler) procedures() map[string]route {
	with := connect.WithHandlerOptions(
		connect.WithCodec(codec{}),
		connect.WithReadMaxBytes(int(h.opts.MaxRequest)),
		connect.WithCompressMinBytes(math.MaxInt),
	)
	routes := make(map[string]route)
	for name, build := range map[string]procedure{
		"/process.Process/Start":       serverStream(startProcess),
		"/process.Process/Connect":     serverStream(attachProcess),
		"/process.Process/List":        unary(listProcesses),
		"/process.Process/SendInput":   unary(sendInput),
		"/process.Process/StreamInput": clientStream(streamInput),
		"/process.Process/CloseStdin":  unary(closeStdin),
		"/process.Process/Update":      unary(resize),
		"/process.Process/SendSignal":  unary(sendSignal),

		"/filesystem.Filesystem/Stat":             unary(stat),
		"/filesystem.Filesystem/MakeDir":          unary(makeDir),
		"/filesystem.Filesystem/Move":             unary(move),
		"/filesystem.Filesystem/ListDir":          unary(listDir),
		"/filesystem.Filesystem/Remove":           unary(remove),
		"/filesystem.Filesystem/WatchDir":         serverStream(watchDir),
		"/filesystem.Filesystem/CreateWatcher":    unary(h.watchers.create),
		"/filesystem.Filesystem/GetWatcherEvents": unary(h.watchers.poll),
		"/filesystem.Filesystem/RemoveWatcher":    unary(h.watchers.remove),
	} {
		handler := build(name, with)
		routes["POST "+name] = func(c *call) error {
			c.told = errUnread
			handler.ServeHTTP(c.w, c.r)
			if c.told != nil {
				return &lateError{error: c.told}
			}
			return nil
		}
	}
	return routes
}

// errUnread stands, in the log, for what Connect refused before a procedure ran.
var errUnread = connect.NewError(connect.CodeInvalidArgument, errors.New("the request could not be read"))

// A procedure builds its handler.
type procedure func(name string, with connect.HandlerOption) http.Handler

// perform runs a procedure's work, under the deadline that Connect read.
func perform(ctx context.Context, work func(*call) error) error {
	c := callOf(ctx)
	c.ctx = ctx
	c.told = c.connectError(work(c))
	if c.told != nil {
		return c.told
	}
	return nil
}

func unary[Req, Res any](fn func(*call, *Req) (Res, error)) procedure {
	return func(name string, with connect.HandlerOption) http.Handler {
		return connect.NewUnaryHandlerSimple(name, func(ctx context.Context, req *Req) (*Res, error) {
			res := new(Res)
			return res, perform(ctx, func(c *call) (err error) {
				*res, err = fn(c, req)
				return err
			})
		}, with)
	}
}

func serverStream[Req, Res any](fn func(*call, *Req, func(*Res) error) error) procedure {
	return func(name string, with connect.HandlerOption) http.Handler {
		return connect.NewServerStreamHandlerSimple(name, func(
			ctx context.Context, req *Req, stream *connect.ServerStream[Res],
		) error {
			return perform(ctx, func(c *call) error { return fn(c, req, stream.Send) })
		}, with)
	}
}

func clientStream[Req any](fn func(*call, *connect.ClientStream[Req]) error) procedure {
	return func(name string, with connect.HandlerOption) http.Handler {
		return connect.NewClientStreamHandlerSimple(name, func(
			ctx context.Context, stream *connect.ClientStream[Req],
		) (*none, error) {
			return &none{}, perform(ctx, func(c *call) error { return fn(c, stream) })
		}, with)
	}
}

type codec struct{}

func (codec) Name() string                        { return "json" }
func (codec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }
func (codec) Unmarshal(data []byte, message any) error {
	return unmarshal(data, message)
}

// gone reports whether err is about the sandbox, and not about what was asked of it.
func gone(err error) bool {
	return errors.Is(err, core.ErrLost) || errors.Is(err, core.ErrStopped) || errors.Is(err, core.ErrUnavailable)
}
