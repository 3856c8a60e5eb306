package workload

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

type commands struct {
	*Workload
}

func (c commands) Run(ctx context.Context, req wire.StartRequest, streams control.Streams) (control.Outcome, error) {
	p, err := c.recordCommand(ctx, &req)
	if err != nil {
		return control.Outcome{}, err
	}
	reported, missed, err := p.runToEnd(ctx, req, streams, req.Timeout)
	if err != nil {
		p.recordFailure(err)
		return control.Outcome{}, err
	}
	return control.Outcome{Exit: p.recordExit(reported), Missed: missed}, nil
}

func (c commands) Start(ctx context.Context, req wire.StartRequest, streams control.Streams) (control.Process, error) {
	p, err := c.recordCommand(ctx, &req)
	if err != nil {
		return nil, err
	}
	req.Background = true
	req.Hold = req.Hold || streams.Output != nil
	if err := p.start(ctx, req); err != nil {
		if ctx.Err() != nil { // The guest may have got the request all the same.
			p.killAbandoned(ctx)
		}
		p.recordFailure(err)
		return nil, err
	}
	p.link.Commit()
	p.supervise(req, streams)
	return p, nil
}

func (c commands) List(ctx context.Context) ([]wire.ProcessInfo, error) {
	return link.Do(ctx, c.Link, wire.Processes, wire.ProcessesRequest{})
}

func (c commands) Get(ctx context.Context, id string) (control.Process, error) {
	p := newProcess(c.Workload, id)
	found, err := link.Do(ctx, p.link, wire.Processes, wire.ProcessesRequest{ID: id})
	if err != nil {
		return nil, fmt.Errorf("find command: %w", err)
	}
	p.link.Commit()
	for _, info := range found {
		if info.ID == id {
			p.pid = info.PID
			return p, nil
		}
	}
	return nil, fault.NotFound.Errorf("there is no process %q in sandbox %s", id, c.SandboxID)
}

func (c commands) EndSession(ctx context.Context, session string) error {
	_, err := link.Do(ctx, c.Link, wire.EndSession, wire.EndSessionRequest{Session: session})
	return err
}

// recordCommand gives a request an id if it has none, and adds it to the audit trail.
// A command that cannot be recorded must not run.
func (c commands) recordCommand(ctx context.Context, req *wire.StartRequest) (*process, error) {
	req.ID = cmp.Or(req.ID, control.NewProcessID("p"))
	if err := cmp.Or(c.Link.Err(), c.AdmitWrite(ctx)); err != nil {
		return nil, err
	}
	err := c.Trail.Record(control.Event{
		Kind:    control.EventCommand,
		Process: req.ID,
		Args:    wire.Convert[string](req.Args),
		Script:  string(req.Script),
		Path:    string(req.Dir),
		User:    req.User,
	})
	if err != nil {
		return nil, err
	}
	return newProcess(c.Workload, req.ID), nil
}

// runToEnd starts a command or a cell and follows it until it ends. It returns the
// guest's account of the exit, and how many bytes of output were missed. If it fails,
// it kills the process. It gives up on a guest that lets a timeout go by.
func (p *process) runToEnd(
	ctx context.Context, req wire.StartRequest, streams control.Streams, timeout time.Duration,
) (exit *wire.Exit, missed int64, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopWatchdog := p.enforceTimeout(timeout, cancel)
	defer stopWatchdog()

	r := outputReader{process: p, name: p.id, start: &req, follow: true, deliver: p.delivery.measure(streams.Output)}
	if streams.Stdin != nil {
		r.onStarted = func() { go p.copyStdin(ctx, streams.Stdin, cancel) }
	}
	state, err := r.run(ctx)
	if err != nil {
		if r.started || ctx.Err() != nil {
			p.killAbandoned(ctx)
		}
		return nil, 0, err
	}
	return state.Exit, r.missed, nil
}
