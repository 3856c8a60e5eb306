package procs

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/repl"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A cell is a job that runs in a code context. Where another job would be
// killed, a cell is interrupted, and its interpreter is killed only if that fails.
type cell struct {
	job     *Job
	context *codeContext

	mu          sync.Mutex   // guards the fields below; comes before the supervisor's locks
	interpreter *interpreter // from the cell's turn to its end
	first       bool         // of its interpreter, which is still starting
	started     bool         // the interpreter can take an interrupt
	interrupted bool
	over        bool
}

// runCell queues a job's script in its context. The caller holds s.gate.
func (s *Supervisor) runCell(j *Job) error {
	context, err := s.contextFor(j.req.Cell)
	if err != nil {
		return err
	}
	c := &cell{job: j, context: context}
	j.cell, j.child, j.io, j.log.framed = c, &child{exited: j.done}, new(stdio), true
	s.cfg.Busy(+1)
	// The lock makes the timeout find the cell in the queue. Nobody else has the cell yet.
	c.mu.Lock()
	defer c.mu.Unlock()
	j.timeout.start(j.req.Timeout, c.expire)
	context.enqueue(c)
	return nil
}

// run takes the cell's turn.
func (c *cell) run() {
	exit, err := c.execute()
	if err != nil {
		err = fault.Classify(err)
		exit = wire.Exit{Code: 1, Cell: &wire.CellExit{Error: err.Error(), Class: fault.Code(err)}}
	}
	c.context.leave()
	c.finish(exit)
}

func (c *cell) finish(exit wire.Exit) {
	c.mu.Lock()
	c.over, exit.Cell.Interrupted = true, c.interrupted
	c.mu.Unlock()
	c.job.finish(exit)
}

func (c *cell) execute() (wire.Exit, error) {
	req, log := &c.job.req, c.job.log
	in, restarted, err := c.context.live()
	switch {
	case err != nil:
		return wire.Exit{}, err
	case in.refusesEnv && len(req.Env) > 0:
		return wire.Exit{}, fault.Unsupported.Errorf("this Jupyter kernel takes no variables for one cell: " +
			"set them on its context")
	}
	exit := wire.Exit{Cell: &wire.CellExit{Restarted: restarted}}
	exit.Cell.Count = c.takeTurn(in)
	if exit.Cell.Count == 0 {
		return exit, nil
	}

	in.printTo(log)
	exit.Code, err = in.conn.Run(repl.Cell{
		Code: string(req.Script), Env: wire.Convert[string](req.Env), Count: exit.Cell.Count, Started: c.start,
		Emit: func(piece []byte) {
			// What was printed before a result must come before it in the log.
			in.printTo(log)
			log.frame(wire.KindMessage, piece)
		},
	})
	if errors.Is(err, io.EOF) {
		// The interpreter may have exec'd a program instead, which the timeout still bounds.
		<-in.child.exited
	} else if err != nil {
		in.kill("it broke the protocol: " + err.Error())
	}

	c.mu.Lock()
	c.over = true
	c.mu.Unlock()
	why := in.killed.Load()
	if why != nil || err != nil {
		in.kill("")
		c.context.forgetInterpreter(in)
		cellExit := exit.Cell
		exit = exitOf(in.child.status)
		exit.Cell, exit.SessionEnded = cellExit, true
		if why != nil {
			cellExit.Killed = *why
		} else {
			in.explainDeath(log)
		}
	}
	in.printTo(nil)
	return exit, nil
}

// takeTurn returns the cell's number, or zero if it has been interrupted already.
func (c *cell) takeTurn(in *interpreter) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.interrupted {
		return 0
	}
	count := in.count.Add(1)
	c.interpreter, c.first = in, count == 1
	if c.first {
		c.killAfter(wire.StartLimit, "it did not start within "+wire.StartLimit.String())
	}
	return int(count)
}

// start notes that the interpreter has taken up the cell.
func (c *cell) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = true
	switch {
	case c.interrupted:
		c.signal()
	case c.first:
		// The interpreter's start is not the cell's fault.
		c.alarm(c.job.req.Timeout, c.expire)
	}
}

func (c *cell) expire() { c.interrupt(true) }

// cancel interrupts the cell, and returns once it has ended.
func (c *cell) cancel() {
	c.interrupt(false)
	<-c.job.done
}

func (c *cell) interrupt(timedOut bool) {
	c.mu.Lock()
	if !c.interrupted && !c.over {
		c.interrupted = true
		c.job.timedOut.Store(timedOut)
		if c.started || c.interpreter != nil && !c.first {
			c.signal()
		}
	}
	c.mu.Unlock()
	if c.context.dequeue(c) {
		c.finish(wire.Exit{Cell: new(wire.CellExit)})
	}
}

// signal needs c.mu.
func (c *cell) signal() {
	if c.started {
		c.interpreter.interrupt()
	}
	c.killAfter(wire.InterruptGrace, "the cell did not stop within "+wire.InterruptGrace.String()+" of an interrupt")
}

// killAfter needs c.mu.
func (c *cell) killAfter(d time.Duration, why string) {
	c.alarm(d, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.over {
			c.interpreter.kill(why)
		}
	})
}

// alarm replaces the job's timeout, which stands still in a pause. It needs c.mu.
func (c *cell) alarm(d time.Duration, fire func()) {
	s, timeout := c.job.supervisor, &c.job.timeout
	s.gate.RLock()
	defer s.gate.RUnlock()
	timeout.stop()
	timeout.start(d, fire)
	if s.paused.Load() {
		timeout.suspend()
	}
}

// frame adds p to a cell's log, as frames of a kind.
func (l *log) frame(kind wire.Kind, p []byte) {
	for piece := range slices.Chunk(p, pipeSize) {
		frame := append(make([]byte, 0, 5+len(piece)), byte(kind))
		l.put(append(binary.BigEndian.AppendUint32(frame, uint32(len(piece))), piece...), false)
	}
}
