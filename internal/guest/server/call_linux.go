package server

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/procs"
	"github.com/tiffin-sandbox/tiffin/internal/mux"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A handler reads a call's request and returns its reply.
type handler func(*call) (any, error)

// A call is the guest's side of one stream.
type call struct {
	*wire.Stream
	session *mux.Session
	stream  *mux.Stream
	sandbox *sandbox
	token   string
	// isUse says that the call keeps the sandbox from being idle.
	isUse bool

	// onClose, if set, runs once the host has closed the stream or has dropped.
	onClose func(dropped bool)
}

// route registers the function that answers op.
func route[Req, Rep any](s *server, op wire.Op[Req, Rep], fn func(*call, Req) (Rep, error)) {
	s.handlers[op.Name] = func(c *call) (any, error) {
		var req Req
		if err := c.Receive(wire.KindMessage, &req); err != nil {
			return nil, err
		}
		if c.sandbox == nil && !precedesInit(op.Name) {
			return nil, fault.Unavailable.Errorf("the sandbox is still being set up")
		}
		isUse := !isPassive(op.Name)
		if !s.life.admit(isUse, followsStop(op.Name)) {
			// The stop is about to drop the connection, which tells the host more.
			<-c.context().Done()
			return nil, wire.ErrDropped
		}
		c.isUse = isUse
		if !op.Changes {
			return fn(c, req)
		}
		return s.replies.once(c.token, func() (any, error) { return fn(c, req) })
	}
}

// isPassive reports whether a call leaves an idle sandbox idle.
func isPassive(op string) bool {
	switch op {
	case wire.Renew.Name, wire.Measure.Name, wire.Ready.Name, wire.Settings.Name,
		wire.Gateway.Name, wire.Accept.Name, wire.AwaitGateway.Name:
		return true
	}
	return false
}

// followsStop reports whether a guest that has stopped still takes a call.
func followsStop(op string) bool {
	switch op {
	case wire.Stop.Name, wire.Layer.Name, wire.Settings.Name, wire.Ready.Name, wire.Init.Name:
		return true
	}
	return false
}

// answer serves one stream.
func (s *server) answer(session *mux.Session, stream *mux.Stream) {
	c := &call{Stream: wire.NewStream(stream), session: session, stream: stream, sandbox: s.sandbox.Load()}
	reply, err := s.dispatch(c)
	if err == nil {
		err = c.QueueJSON(wire.KindReply, reply)
	}
	if err != nil {
		c.QueueError(fault.Classify(err))
	}
	// A host that has gone will ask again, or does not care.
	_ = c.Flush()

	// The stream stays open until the host has what it needs.
	_, _ = io.Copy(io.Discard, stream)
	stream.Close()
	if c.onClose != nil {
		c.onClose(c.dropped())
	}
	if c.isUse {
		s.life.finishCall()
	}
}

func (s *server) dispatch(c *call) (any, error) {
	kind, payload, err := c.Next()
	if err != nil {
		return nil, err
	}
	if kind != wire.KindCall {
		return nil, wire.Unexpected(kind)
	}
	var name string
	name, c.token, _ = strings.Cut(string(payload), " ")
	handle, ok := s.handlers[name]
	if !ok {
		return nil, fault.Unsupported.Errorf("this sandbox's guest is too old for %q: stop and start it", name)
	}
	return handle(c)
}

// context ends when the host cancels the call or drops.
func (c *call) context() context.Context { return c.stream.Context() }

// steadyContext is for work that must not be left half done just because the
// connection dropped. It gives the host time to come back for the reply.
func (c *call) steadyContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(c.context(), func() {
		if c.dropped() {
			time.AfterFunc(10*procs.ReturnGrace, cancel)
		} else {
			cancel()
		}
	})
	return ctx
}

func (c *call) dropped() bool { return c.stream.Dropped() }

// cachedReplies is how many replies are kept for hosts that ask again.
const cachedReplies = 4096

// A replyCache makes each call take effect once. The zero value is ready.
type replyCache struct {
	mu      sync.Mutex // guards the fields below
	byToken map[string]*cachedReply
	order   []string
}

type cachedReply struct {
	mu    sync.Mutex // held while the call runs
	done  bool
	value any
	err   error
}

// once returns the outcome of the first call with this token that was heard to
// its end, and otherwise that of fn.
func (r *replyCache) once(token string, fn func() (any, error)) (any, error) {
	r.mu.Lock()
	entry := r.byToken[token]
	if entry == nil {
		if r.byToken == nil {
			r.byToken = make(map[string]*cachedReply)
		}
		if len(r.order) == cachedReplies {
			delete(r.byToken, r.order[0])
			r.order = r.order[1:]
		}
		entry = new(cachedReply)
		r.byToken[token], r.order = entry, append(r.order, token)
	}
	r.mu.Unlock()

	entry.mu.Lock()
	defer entry.mu.Unlock()
	if !entry.done {
		entry.value, entry.err = fn()
		entry.done = !errors.Is(entry.err, wire.ErrDropped)
	}
	return entry.value, entry.err
}
