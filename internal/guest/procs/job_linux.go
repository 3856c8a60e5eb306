package procs

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	timeoutCode = 124
	ctrlD       = 4
)

// A Job is a command: a process, one script in a lasting shell, or a cell.
type Job struct {
	supervisor *Supervisor
	req        wire.StartRequest
	log        *log
	began      time.Time
	oomKills   int // before it began

	ready chan struct{} // closed once the fields down to err are set
	child *child
	tag   confine.Tag
	io    *stdio
	cell  *cell // nil for any other job
	err   error // why it did not start

	timeout  timeout
	timedOut atomic.Bool
	notice   atomic.Pointer[string] // why the guest killed it, for the end of its output
	fed      int64                  // bytes of the input of its start; guarded by writing
	midLine  bool                   // the last input to its terminal did not end a line; guarded by writing
	killing  sync.Mutex             // held while its processes are being killed
	writing  sync.Mutex             // held while its input is being written

	done chan struct{} // closed once exit is set and the output is in the log
	exit wire.Exit
}

func newJob(s *Supervisor, req wire.StartRequest) *Job {
	return &Job{
		supervisor: s, req: req, log: newLog(), began: time.Now(), oomKills: s.oomKills(),
		ready: make(chan struct{}), done: make(chan struct{}),
	}
}

// begin starts the clocks of a job that is running. finish must follow.
func (j *Job) begin() {
	j.supervisor.cfg.Busy(+1)
	j.timeout.start(j.req.Timeout, func() {
		j.killing.Lock()
		defer j.killing.Unlock()
		j.timedOut.Store(true)
		j.killAll()
	})
}

// finish records the end of a job, whose own process or script has just ended.
func (j *Job) finish(exit wire.Exit) {
	j.timeout.stop()
	exit.Duration = time.Since(j.began)
	// A kill is reported only once the whole process tree is gone.
	j.killing.Lock()
	if j.timedOut.Load() {
		exit.Code, exit.TimedOut = timeoutCode, true
	}
	j.killing.Unlock()
	exit.OutOfMemory = exit.Code != 0 && !exit.TimedOut && j.supervisor.oomKills() > j.oomKills
	// A command can pass the disk limit and end between two looks of the monitor.
	if err := j.supervisor.cfg.CheckDisk(); err != nil {
		j.supervisor.killWorkload(err)
		exit.Code = cmp.Or(exit.Code, 128+int(unix.SIGKILL))
	}

	// What the survivors of a background job write can still be read.
	var later *log
	if j.req.Background && j.req.Session == "" {
		later = j.log
	}
	j.io.flush(later)
	if notice := j.notice.Load(); notice != nil {
		j.writeNotice(*notice)
	}
	if !j.io.terminal {
		// Closing a nil file is harmless.
		_ = j.io.input.Close()
	}
	j.exit = exit
	close(j.done)
	j.log.finish()
	j.supervisor.cfg.Busy(-1)
	if j.req.Background {
		j.supervisor.trim()
	}
}

// writeNotice adds a message of the guest's own to the job's output.
func (j *Job) writeNotice(message string) {
	j.log.write([]byte(message), !j.req.Combine && !j.io.terminal)
}

// State returns how the job stands.
func (j *Job) State() wire.ProcessState {
	state := wire.ProcessState{PID: j.child.pid}
	if isClosed(j.done) {
		state.Exit = &j.exit
	}
	return state
}

// Signal signals the job's process group. SIGKILL takes all that the job started,
// even if the job itself has ended, and returns once that is gone.
func (j *Job) Signal(sig unix.Signal) error {
	switch {
	case j.supervisor.paused.Load():
		return errPaused
	case j.cell != nil:
		j.cell.cancel()
	case j.req.Session != "" && isClosed(j.done):
		// The session's shell has moved on to another command.
	case sig == unix.SIGKILL:
		j.kill()
	case !isClosed(j.child.exited):
		if err := unix.Kill(-j.child.pid, sig); err != unix.ESRCH {
			return err
		}
	}
	return nil
}

func (j *Job) kill() {
	if j.cell != nil {
		j.cell.cancel()
		return
	}
	j.killing.Lock()
	defer j.killing.Unlock()
	j.killAll()
}

// killAll needs j.killing.
func (j *Job) killAll() {
	if !isClosed(j.child.exited) {
		// One call stops the whole group, however fast it forks.
		_ = unix.Kill(-j.child.pid, unix.SIGSTOP)
	}
	killTagged(j.tag)
}

// Input writes to the job's standard input, and waits while that is full. Once
// the job has stopped reading, the error is of class Invalid.
func (j *Job) Input(ctx context.Context, req wire.InputRequest) error {
	in, data, thenClose := j.io.input, req.Data, req.Close
	if in == nil {
		return fault.Invalid.Errorf("the process takes no input: start it with OpenStdin or a Terminal")
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	if req.Offset != nil {
		data = data[min(max(j.fed-*req.Offset, 0), int64(len(data))):]
	}
	if len(data) > 0 {
		j.midLine = !slices.Contains([]byte{'\n', '\r', ctrlD}, data[len(data)-1])
	}
	if thenClose && j.io.terminal {
		// In the middle of a line, the first Ctrl-D only ends that line.
		data = append(data, ctrlD)
		if j.midLine {
			data, j.midLine = append(data, ctrlD), false
		}
	}
	if len(data) > pipeSize && j.fed == 0 && !j.io.terminal {
		enlargePipe(in)
	}
	_ = in.SetWriteDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = in.SetWriteDeadline(time.Unix(1, 0)) })()

	var err error
	if len(data) > 0 {
		var n int
		n, err = in.Write(data)
		if req.Offset != nil {
			j.fed += int64(n)
		}
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case thenClose && !j.io.terminal:
		// A second close is harmless.
		_ = in.Close()
	case err != nil && !thenClose:
		return fault.Invalid.Errorf("the process's input is closed")
	}
	return nil
}

// Resize changes the size of the job's terminal.
func (j *Job) Resize(cols, rows uint16) error {
	if !j.io.terminal {
		return fault.Invalid.Errorf("the process has no terminal")
	}
	return j.io.resize(cols, rows)
}
