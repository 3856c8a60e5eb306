package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/heartbeat"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// bash is what the SDKs start every command and terminal with.
const bash = "/bin/bash"

type program struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args"`
	Env  map[string]string `json:"envs,omitempty"`
	Dir  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size struct {
		Cols int `json:"cols"`
		Rows int `json:"rows"`
	} `json:"size"`
}

type startRequest struct {
	Program  program   `json:"process"`
	Terminal *terminal `json:"pty"`
	Stdin    *bool     `json:"stdin"`
}

// A selector is the part of a request that names a running process.
type selector struct {
	Process started `json:"process"`
}

// A processEvent has one of its fields.
type processEvent struct {
	Event struct {
		Start     *started `json:"start,omitempty"`
		Data      *output  `json:"data,omitempty"`
		End       *ended   `json:"end,omitempty"`
		KeepAlive *none    `json:"keepalive,omitempty"`
	} `json:"event"`
}

type started struct {
	PID int `json:"pid"`
}

type output struct {
	Stdout   []byte `json:"stdout,omitempty"`
	Stderr   []byte `json:"stderr,omitempty"`
	Terminal []byte `json:"pty,omitempty"`
}

type ended struct {
	Code   int    `json:"exitCode"`
	Exited bool   `json:"exited"`
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
}

func startProcess(c *call, req *startRequest, send func(*processEvent) error) error {
	a, err := c.actor()
	if err != nil {
		return err
	}
	dir := a.resolve(cmp.Or(req.Program.Dir, c.labels[workdirLabel]))
	cmd := core.Command{Dir: dir, Env: req.Program.Env, User: a.name, HoldOutput: true}
	if cmd.Args, err = argsOf(c.ctx, a, req.Program); err != nil {
		return err
	}
	if req.Terminal != nil {
		cmd.Terminal = new(core.TerminalSize(req.Terminal.Size))
	} else {
		cmd.OpenStdin = !isFalse(req.Stdin)
	}
	// The request's deadline holds even if the client leaves.
	if deadline, ok := c.ctx.Deadline(); ok {
		cmd.Timeout = max(time.Until(deadline), time.Millisecond)
	}
	p, err := c.sb.Commands.Start(c.ctx, cmd)
	if errors.Is(err, core.ErrNotFound) { // the folder: the SDKs would take it for the process
		return fault.Mark(core.ErrInvalid, err)
	}
	if err != nil {
		return err
	}
	return follow(c.ctx, p, 0, req.Terminal != nil, send)
}

// argsOf returns a program and its arguments. In an image with no bash, sh stands in,
// and not as a login shell, which would lose PATH.
func argsOf(ctx context.Context, a *actor, p program) ([]string, error) {
	args := append([]string{p.Cmd}, p.Args...)
	if p.Cmd != bash {
		return args, nil
	}
	if _, err := a.files.Stat(ctx, bash); !errors.Is(err, core.ErrNotFound) {
		return args, err
	}
	args[0] = "/bin/sh"
	if login := slices.Index(args, "-l"); login >= 0 && !slices.Contains(args[:login], "-c") {
		args = slices.Delete(args, login, login+1)
	}
	return args, nil
}

// attachProcess follows a process from now on.
func attachProcess(c *call, req *selector, send func(*processEvent) error) error {
	p, info, err := req.find(c)
	if err != nil {
		return err
	}
	past, err := p.Output(c.ctx, 0)
	if err != nil {
		return err
	}
	return follow(c.ctx, p, past.Next, info.Terminal, send)
}

// follow sends a process's start, its output from an offset, and its end.
func follow(ctx context.Context, p *core.Process, offset int64, onTerminal bool, send func(*processEvent) error) error {
	var first, ping processEvent
	first.Event.Start, ping.Event.KeepAlive = &started{p.PID()}, &none{}
	if err := send(&first); err != nil {
		return err
	}
	out := heartbeat.Start(pingInterval, &ping, send)
	defer out.Stop()
	exit, err := p.Attach(ctx, offset, func(chunk core.Chunk) error {
		var next processEvent
		switch {
		case onTerminal:
			next.Event.Data = &output{Terminal: chunk.Data}
		case chunk.Stderr:
			next.Event.Data = &output{Stderr: chunk.Data}
		default:
			next.Event.Data = &output{Stdout: chunk.Data}
		}
		return out.Send(&next)
	})
	switch {
	case err != nil:
		return err
	case exit.TimedOut:
		return fmt.Errorf("the command was killed at its timeout: %w", context.DeadlineExceeded)
	}
	var last processEvent
	last.Event.End = endOf(exit)
	return out.Send(&last)
}

func endOf(exit core.Exit) *ended {
	end := &ended{Code: exit.ExitCode, Exited: true, Status: fmt.Sprint("exit status ", exit.ExitCode)}
	if exit.Signal != 0 {
		end = &ended{Code: -1, Status: "signal: " + exit.Signal.String()}
	}
	if exit.OutOfMemory {
		end.Status += " (out of memory)"
	}
	if end.Code != 0 {
		end.Error = end.Status
	}
	return end
}

// processes returns the commands that run in the background, as all of E2B's do.
func processes(c *call) ([]core.ProcessInfo, error) {
	all, err := c.sb.Commands.List(c.ctx)
	unlisted := func(p core.ProcessInfo) bool { return p.Exit != nil || !p.Background || len(p.Args) == 0 }
	return slices.DeleteFunc(all, unlisted), err
}

func (s selector) find(c *call) (*core.Process, core.ProcessInfo, error) {
	all, err := processes(c)
	for _, info := range all {
		if info.PID == s.Process.PID {
			p, err := c.sb.Commands.Get(c.ctx, info.ID)
			return p, info, err
		}
	}
	notRunning := fault.NotFound.Errorf("no command with the pid %d is running", s.Process.PID)
	return nil, core.ProcessInfo{}, cmp.Or(err, notRunning)
}

// do acts on the process that s names.
func (s selector) do(c *call, action func(*core.Process) error) (none, error) {
	p, _, err := s.find(c)
	if err != nil {
		return none{}, err
	}
	return none{}, action(p)
}

type listedProcess struct {
	Program program `json:"config"`
	PID     int     `json:"pid"`
}

func listProcesses(c *call, _ *none) (map[string][]listedProcess, error) {
	all, err := processes(c)
	listed := make([]listedProcess, len(all))
	for i, p := range all {
		listed[i] = listedProcess{program{Cmd: p.Args[0], Args: p.Args[1:]}, p.PID}
	}
	return map[string][]listedProcess{"processes": listed}, err
}

type signalRequest struct {
	selector
	Signal any `json:"signal"` // a name or a number
}

func sendSignal(c *call, req *signalRequest) (none, error) {
	signal, ok := map[string]core.Signal{
		"SIGNAL_SIGTERM": core.SIGTERM, "15": core.SIGTERM, "SIGNAL_SIGKILL": core.SIGKILL, "9": core.SIGKILL,
	}[fmt.Sprint(req.Signal)]
	if !ok {
		return none{}, fault.Invalid.Errorf("the signal is not SIGNAL_SIGTERM or SIGNAL_SIGKILL")
	}
	return req.do(c, func(p *core.Process) error { return p.Signal(c.ctx, signal) })
}
