package remotes

import (
	"context"
	"crypto/rand"
	"io"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (s *server) routeCommands() {
	routeHandle(s, relay.Run, func(c *call, handle control.Sandbox, req relay.RunRequest) (control.Outcome, error) {
		if err := checkCommand(req.Command); err != nil {
			return control.Outcome{}, err
		}
		streams := control.Streams{Output: c.SendOutput}
		if req.HasInput {
			streams.Stdin = relay.NewBody(c.Next)
		}
		return handle.Commands().Run(c.ctx, req.Command, streams)
	})
	routeHandle(s, relay.Start, s.start)
	route(s, relay.Abandon, abandon)
	routeHandle(s, relay.Processes, func(c *call, handle control.Sandbox, _ none) ([]wire.ProcessInfo, error) {
		return handle.Commands().List(c.ctx)
	})
	routeHandle(s, relay.GetProcess, func(c *call, handle control.Sandbox, id string) (relay.Process, error) {
		p, err := handle.Commands().Get(c.ctx, id)
		if err != nil {
			return relay.Process{}, err
		}
		return processOf(handle, p), nil
	})
	routeHandle(s, relay.EndSession, func(c *call, handle control.Sandbox, session string) (none, error) {
		return done(handle.Commands().EndSession(c.ctx, session))
	})

	routeProcess(s, relay.Attach, func(c *call, p control.Process, req relay.ProcessRequest) (control.Outcome, error) {
		read := p.Output
		if req.Follow {
			read = p.Attach
		}
		if !req.WantsOutput {
			return read(c.ctx, req.Offset, nil)
		}
		return read(c.ctx, req.Offset, c.SendOutput)
	})
	routeProcess(s, relay.Input, func(c *call, p control.Process, req relay.ProcessRequest) (none, error) {
		return done(p.Write(c.ctx, req.Data))
	})
	routeProcess(s, relay.CloseInput, func(c *call, p control.Process, _ relay.ProcessRequest) (none, error) {
		return done(p.CloseStdin(c.ctx))
	})
	routeProcess(s, relay.Resize, func(c *call, p control.Process, req relay.ProcessRequest) (none, error) {
		return done(p.Resize(c.ctx, req.Cols, req.Rows))
	})
	routeProcess(s, relay.Signal, func(c *call, p control.Process, req relay.ProcessRequest) (none, error) {
		return done(p.Signal(c.ctx, req.Signal))
	})
}

// checkCommand refuses a request that the trail would not describe truly.
func checkCommand(req wire.StartRequest) error {
	const maxID = 128
	hasProgram, hasScript := len(req.Args) > 0, req.Script != ""
	if req.Cell != nil || req.Background || hasProgram == hasScript || len(req.ID) > maxID || req.Timeout < 0 {
		return fault.Invalid.Errorf("the request is not that of a command")
	}
	return nil
}

func processOf(handle control.Sandbox, p control.Process) relay.Process {
	return relay.Process{ID: p.ID(), PID: p.PID(), After: handle.LastStop().At}
}

// start starts a command, and then serves those of its streams that the client has.
func (s *server) start(c *call, handle control.Sandbox, req relay.RunRequest) (control.Outcome, error) {
	if err := checkCommand(req.Command); err != nil {
		return control.Outcome{}, err
	}
	var (
		streams control.Streams
		outcome control.Outcome
		failure error
	)
	announced, finished := make(chan struct{}), make(chan struct{})
	finish := sync.OnceFunc(func() { close(finished) })
	switch {
	case req.WantsOutput:
		streams.Output = func(chunk control.Chunk) error {
			<-announced
			return c.SendOutput(chunk)
		}
		streams.Done = func(last control.Outcome, err error) {
			outcome, failure = last, err
			finish()
		}
		if req.HasInput {
			streams.Stdin = relay.NewBody(c.Next)
		}
	case req.HasInput:
		streams.Stdin = &watchedReader{r: relay.NewBody(c.Next), onEnd: finish}
	default:
		finish()
	}

	p, err := handle.Commands().Start(c.ctx, req.Command, streams)
	if err != nil {
		return control.Outcome{}, err
	}
	started := processOf(handle, p)
	if req.Command.Hold && !req.WantsOutput {
		started.Holder = rand.Text()
		name := key{tenant: c.tenant.Name(), sandbox: handle.ID(), holder: started.Holder}
		s.holding.Store(name, p)
		time.AfterFunc(control.HoldTime, func() { s.holding.Delete(name) })
	}
	_ = c.SendMessage(started) // If this fails, the call's context ends.
	close(announced)
	select {
	case <-finished:
		return outcome, failure
	case <-c.ctx.Done():
		return control.Outcome{}, context.Cause(c.ctx)
	}
}

// A watchedReader says when it has nothing more to give.
type watchedReader struct {
	r     io.Reader
	onEnd func()
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err != nil {
		w.onEnd()
	}
	return n, err
}

func abandon(c *call, id string) (none, error) {
	info, err := describe(c, none{})
	if err != nil || info.Stopped {
		return done(err)
	}
	p, err := control.HandleOf(c.sb).Commands().Get(c.ctx, id)
	if err != nil {
		return done(err)
	}
	return done(p.Signal(c.ctx, control.SIGKILL))
}

// routeProcess is route for a call on a process.
func routeProcess[Rep any](
	s *server, op relay.Op[relay.ProcessRequest, Rep],
	answer func(*call, control.Process, relay.ProcessRequest) (Rep, error),
) {
	routeHandle(s, op, func(c *call, handle control.Sandbox, req relay.ProcessRequest) (reply Rep, err error) {
		p, err := s.findProcess(c, handle, req.Process)
		if err != nil {
			return reply, err
		}
		return answer(c, p, req)
	})
}

// findProcess returns a process that a client has seen, unless a stop has ended it since.
func (s *server) findProcess(c *call, handle control.Sandbox, seen relay.Process) (control.Process, error) {
	info, err := handle.Info(c.ctx)
	if err != nil {
		return nil, err
	}
	if stop := info.LastStop; stop.At.After(seen.After) {
		return nil, fault.Stopped.Errorf("sandbox %s stopped, which kept its files and ended the command: %s",
			info.ID, stop.Reason)
	}
	if p, ok := s.holding.Load(key{tenant: c.tenant.Name(), sandbox: handle.ID(), holder: seen.Holder}); ok {
		return p.(control.Process), nil
	}
	return handle.Commands().Get(c.ctx, seen.ID)
}
