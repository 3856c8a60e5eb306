package procs

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A notRunnable is a program that a shell would give up on with this exit code.
type notRunnable struct {
	code    int
	message string
}

func (e *notRunnable) Error() string { return e.message }

// findShell returns the shell that runs scripts, whatever PATH says.
func findShell() (string, error) {
	shells := []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh", "/usr/bin/sh"}
	if i := slices.IndexFunc(shells, isProgram); i >= 0 {
		return shells[i], nil
	}
	return "", fault.Unsupported.Errorf("the image has no shell (/bin/sh) to run a script: " +
		"give a program and its arguments instead")
}

// run starts a job as a process of its own.
func (s *Supervisor) run(j *Job) error {
	set, err := s.settingOf(&j.req)
	if err != nil {
		return err
	}
	args := wire.Convert[string](j.req.Args)
	if len(args) == 0 {
		shell, err := findShell()
		if err != nil {
			return err
		}
		args = []string{shell, "-c", "--", string(j.req.Script)}
	}
	j.tag, j.io = s.cfg.Seal.NewTag(), new(stdio)
	if err := j.openStdio(set.user.UID); err != nil {
		j.io.discard()
		return err
	}

	j.child, err = s.spawn(args, set, j.io, j.tag)
	if failure, ok := errors.AsType[*notRunnable](err); ok {
		j.child = &child{exited: j.done}
		j.writeNotice("tiffin: " + failure.message + "\n")
		j.begin()
		j.finish(wire.Exit{Code: failure.code})
		return nil
	}
	if err != nil {
		return err
	}
	j.begin()
	go func() {
		<-j.child.exited
		j.finish(exitOf(j.child.status))
	}()
	return nil
}

func (j *Job) openStdio(uid uint32) (err error) {
	switch {
	case j.req.Cols > 0:
		return j.io.addTerminal(j.log, j.req.Cols, j.req.Rows, uid)
	case j.req.Stdin:
		j.io.input, err = j.io.addPipe(true, uid)
	default:
		err = j.io.addNull()
	}
	if err != nil {
		return err
	}
	return j.io.addOutput(j.log, j.req.Combine, uid)
}

// spawn starts a process and its pumps. If it fails, it closes io.
func (s *Supervisor) spawn(args []string, set setting, io *stdio, tag confine.Tag) (*child, error) {
	program, found := set.lookPath(args[0])
	if !found {
		io.discard()
		return nil, &notRunnable{127, args[0] + ": command not found"}
	}
	c, err := s.reaper.start(func() (int, error) {
		if s.full() {
			return 0, os.NewSyscallError(confine.StepFork, unix.EAGAIN)
		}
		return s.cfg.Seal.Start(confine.Process{
			Path: program, Args: args, Env: set.env, Dir: set.dir,
			Files: io.child, Terminal: io.terminal, User: set.user.Credential(), Tag: tag,
		})
	})
	if err != nil {
		io.discard()
		return nil, explain(err, args[0], set)
	}
	io.closeChild()
	io.run(c.exited)
	s.startMonitor()
	return c, nil
}

// full reports whether the workload is at its limit of processes. The kernel checks
// only at a fork, and a command comes under the limit after its own.
func (s *Supervisor) full() bool {
	limit := s.cfg.Seal.MaxProcesses()
	return s.cfg.Cgroup.Full() || limit > 0 && uint64(len(allPIDs())) >= limit
}

// explain words the failure to start a program.
func explain(err error, program string, set setting) error {
	failed, ok := errors.AsType[*os.SyscallError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, unix.EAGAIN):
		return fault.Limit.Errorf("the sandbox is at its limit of processes: kill some")
	case failed.Syscall == confine.StepUser:
		return set.user.Unavailable()
	case failed.Syscall == confine.StepChdir:
		return fmt.Errorf("start in %s: %w", set.dir, failed.Err)
	case failed.Syscall != confine.StepExec, errors.Is(err, unix.E2BIG):
		return err
	case errors.Is(err, unix.ENOENT):
		missing := "no such file or directory"
		file, _ := set.lookPath(program)
		if isProgram(path.Join(set.dir, file)) || path.IsAbs(file) && isProgram(file) {
			missing = "its interpreter is missing (look at its #! line, and for CRLF line endings)"
		}
		return &notRunnable{127, program + ": " + missing}
	}
	return &notRunnable{126, program + ": " + failed.Err.Error()}
}

func exitOf(status unix.WaitStatus) wire.Exit {
	if status.Signaled() {
		return wire.Exit{Code: 128 + int(status.Signal()), Signal: int(status.Signal())}
	}
	return wire.Exit{Code: status.ExitStatus()}
}
