package workload

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// maxCellError is how much of the guest's reason for not running a cell is quoted.
const maxCellError = 1 << 10

type code struct {
	*Workload
}

func (c code) Run(
	ctx context.Context, req wire.StartRequest, output func(control.Chunk) error,
) (control.Exit, wire.CellExit, error) {
	req.ID = control.NewProcessID("c")
	if err := cmp.Or(c.Link.Err(), c.AdmitWrite(ctx)); err != nil {
		return control.Exit{}, wire.CellExit{}, err
	}
	event := control.Event{
		Kind: control.EventCell, Process: req.ID, Script: string(req.Script), Detail: req.Cell.Context,
	}
	if err := c.Trail.Record(event); err != nil {
		return control.Exit{}, wire.CellExit{}, err
	}

	p := newProcess(c.Workload, req.ID)
	reported, missed, err := p.runToEnd(ctx, req, control.Streams{Output: output}, longestRun(req.Timeout))
	if err == nil {
		err = checkCellExit(reported.Cell, missed)
	}
	if err != nil {
		p.recordFailure(err)
		return control.Exit{}, wire.CellExit{}, err
	}
	return *p.recordExit(reported), *reported.Cell, nil
}

// longestRun returns how long an honest guest can take over a cell with a timeout.
// The timeout starts again if the cell has to start a new interpreter.
func longestRun(timeout time.Duration) time.Duration {
	if timeout == 0 {
		return 0
	}
	return 2*min(timeout, math.MaxInt64/4) + wire.StartLimit
}

// checkCellExit returns why a cell could not run, by the guest's account.
func checkCellExit(exit *wire.CellExit, missed int64) error {
	if exit == nil || missed > 0 {
		return fault.Protocol.Errorf("the guest gave a broken account of a cell")
	}
	if exit.Error != "" {
		return fault.FromCode(exit.Class, safetext.Printable(exit.Error[:min(len(exit.Error), maxCellError)]))
	}
	return nil
}

func (c code) Create(ctx context.Context, req wire.ContextRequest) (wire.ContextInfo, error) {
	info, err := link.Do(ctx, c.Link, wire.CreateContext, req)
	event := control.Event{
		Kind: control.EventContext, Detail: "create " + req.Name, Path: string(req.Dir), User: req.User,
	}
	c.Trail.RecordOutcome(err, event)
	return info, err
}

func (c code) List(ctx context.Context) ([]wire.ContextInfo, error) {
	return link.Do(ctx, c.Link, wire.Contexts, wire.None{})
}

func (c code) Interrupt(ctx context.Context, name string) error {
	return c.changeContext(ctx, wire.InterruptContext, "interrupt", name)
}

func (c code) Restart(ctx context.Context, name string) error {
	return c.changeContext(ctx, wire.RestartContext, "restart", name)
}

func (c code) Remove(ctx context.Context, name string) error {
	return c.changeContext(ctx, wire.RemoveContext, "remove", name)
}

func (c code) changeContext(ctx context.Context, op wire.Op[wire.ContextName, wire.None], action, name string) error {
	_, err := link.Do(ctx, c.Link, op, wire.ContextName{Name: name})
	c.Trail.RecordOutcome(err, control.Event{Kind: control.EventContext, Detail: action + " " + name})
	return err
}
