package workload

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// killTimeout bounds the wait for a cancelled command's processes to go.
const killTimeout = 10 * time.Second

// A process is a command or a cell in the guest.
type process struct {
	workload *Workload
	// link reaches only the run of the sandbox in which the process started.
	link *link.Link
	id   string
	pid  int

	recordExitOnce sync.Once
	exitRecorded   chan struct{} // closed by recordExit
	delivery       deliveryMeter
	// startCall is the call that started the process, until its first reader takes it.
	startCall atomic.Pointer[startCall]
}

func newProcess(w *Workload, id string) *process {
	return &process{workload: w, link: w.Link.Pinned(), id: id, exitRecorded: make(chan struct{})}
}

func (p *process) ID() string { return p.id }

func (p *process) PID() int { return p.pid }

func (p *process) Attach(ctx context.Context, offset int64, output func(control.Chunk) error) (control.Outcome, error) {
	if ctx.Err() != nil { // The guest goes on holding the output, for a caller who comes back.
		return control.Outcome{}, context.Cause(ctx)
	}
	r := outputReader{process: p, offset: offset, follow: true, deliver: output}
	if first := p.takeStartCall(); first != nil {
		// Closing the call gives up the reader's place, so that must wait until the end.
		defer first.call.Close()
		r.name = p.id
		if offset == 0 && output != nil {
			r.startCall = first
		}
	}
	return p.read(ctx, &r)
}

func (p *process) Output(ctx context.Context, offset int64, output func(control.Chunk) error) (control.Outcome, error) {
	ctx, cancel := link.Bound(ctx)
	defer cancel()
	return p.read(ctx, &outputReader{process: p, offset: offset, deliver: output})
}

// read runs a reader, and records the exit if it sees one.
func (p *process) read(ctx context.Context, r *outputReader) (control.Outcome, error) {
	state, err := r.run(ctx)
	if err != nil {
		return control.Outcome{}, err
	}
	outcome := control.Outcome{Next: r.offset, Missed: r.missed}
	if state.Exit != nil {
		outcome.Exit = p.recordExit(state.Exit)
	}
	return outcome, nil
}

func (p *process) Write(ctx context.Context, data []byte) error {
	for chunk := range slices.Chunk(data, wire.MaxData) {
		if err := p.input(ctx, wire.InputRequest{Data: chunk}); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) CloseStdin(ctx context.Context) error {
	return p.input(ctx, wire.InputRequest{Close: true})
}

// input has no deadline of its own, since the command sets the pace.
func (p *process) input(ctx context.Context, req wire.InputRequest) error {
	req.ID = p.id
	_, err := link.Wait(ctx, p.link, wire.Input, req)
	return err
}

func (p *process) Resize(ctx context.Context, cols, rows uint16) error {
	_, err := link.Do(ctx, p.link, wire.Resize, wire.ResizeRequest{ID: p.id, Cols: cols, Rows: rows})
	return err
}

func (p *process) Signal(ctx context.Context, sig control.Signal) error {
	err := p.signal(ctx, sig)
	p.workload.Trail.RecordOutcome(err, control.Event{Kind: control.EventSignal, Process: p.id, Detail: sig.String()})
	return err
}

func (p *process) signal(ctx context.Context, sig control.Signal) error {
	_, err := link.Do(ctx, p.link, wire.Signal, wire.SignalRequest{ID: p.id, Signal: int(sig)})
	return err
}

// killAbandoned kills a process that nobody waits for any more, even if ctx is done.
func (p *process) killAbandoned(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	p.link.Commit() // A sandbox must not wake for this.
	err := p.signal(ctx, control.SIGKILL)
	if err != nil && !errors.Is(err, fault.NotFound) {
		p.workload.Logger.Debug("cannot kill an abandoned command", "id", p.workload.SandboxID, "error", err)
	}
}

// recordExit converts the guest's account of the exit, and adds it to the audit trail
// the first time.
func (p *process) recordExit(reported *wire.Exit) *control.Exit {
	exit := control.ExitOf(reported)
	p.recordExitOnce.Do(func() {
		p.workload.Trail.RecordOutcome(nil, control.Event{Kind: control.EventExit, Process: p.id, Exit: exit})
		close(p.exitRecorded)
	})
	return exit
}

// recordFailure adds to the audit trail that the process did not start or finish.
func (p *process) recordFailure(err error) {
	p.workload.Trail.RecordOutcome(err, control.Event{Kind: control.EventExit, Process: p.id})
}
