package jail

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const taskProbe = "probe"

// Commands are the guest's subcommands that this package provides.
var Commands = map[string]func(args []string) error{
	cmdEnter:  func([]string) error { return enter() },
	cmdLaunch: func([]string) error { return launchForParent() },
	cmdUserns: enterUserns,
	cmdTask:   runTask,
	cmdRemove: removeForParent,
}

// tasks run as a sandbox's root would, but among the host's files.
var tasks = map[string]func(args []string) error{
	taskRemove:  func(args []string) error { return removeTree(args[0]) },
	taskUnpack:  unpack,
	taskMeasure: measure,
	taskProbe: func([]string) error {
		return unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	},
}

// Probe makes namespaces and a mount for real.
func Probe(ctx context.Context, guest Guest) error { return RunTask(ctx, guest, nil, taskProbe) }

// RunTask has the guest run one of its tasks in a user namespace with a sandbox's
// ids, so that it can handle the files of all the sandbox's users.
func RunTask(ctx context.Context, guest Guest, stdin io.Reader, task string, args ...string) error {
	_, err := runForOutput(ctx, guest, stdin, task, args...)
	return err
}

// runForOutput is RunTask, and returns what the task printed.
func runForOutput(ctx context.Context, guest Guest, stdin io.Reader, task string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, guest.Path, append([]string{cmdUserns, task}, args...)...)
	cmd.Stdin = stdin
	output, err := cmd.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, errors.New(cmp.Or(string(bytes.TrimSpace(output)), err.Error()))
	}
	return output, nil
}

// enterUserns runs a task in new namespaces, once their ids are mapped.
func enterUserns(args []string) error {
	ids, err := FindIDs()
	if err != nil {
		return err
	}
	mapped, signal, err := os.Pipe()
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd := exec.Command("/proc/self/exe", append([]string{cmdTask}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdin, os.Stdout, &stderr, []*os.File{mapped}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID,
		AmbientCaps: guestCaps,
		Pdeathsig:   unix.SIGKILL,
	}
	// Pdeathsig is tied to the thread that starts the child.
	runtime.LockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("make a user namespace: %w", errors.Unwrap(err))
	}
	if err := ids.apply(cmd.Process.Pid); err != nil {
		return err
	}
	// If the child has died, Wait says why.
	_, _ = signal.Write([]byte{0})
	if err := cmd.Wait(); err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	return nil
}

func runTask(args []string) error {
	if len(args) == 0 || tasks[args[0]] == nil {
		return fmt.Errorf("unknown task %q", args)
	}
	if _, err := os.NewFile(fdBoot, "mapped").Read(make([]byte, 1)); err != nil {
		return err
	}
	return tasks[args[0]](args[1:])
}

// launchThrough is Launch by way of the guest program.
func launchThrough(ctx context.Context, program string, plan Plan) (*net.UnixConn, Report, error) {
	control, childEnd, err := socketPair()
	if err != nil {
		return nil, Report{}, err
	}
	cmd := exec.Command(program, cmdLaunch)
	cmd.ExtraFiles = []*os.File{childEnd}
	err = cmd.Start()
	_ = childEnd.Close()
	if err != nil {
		_ = control.Close()
		return nil, Report{}, fault.Mark(fault.Unavailable, err)
	}

	var answer outcome
	fds, err := exchange(ctx, control, plan, nil, &answer)
	// The close makes a launcher that is still at work give up.
	_ = control.Close()
	_ = cmd.Wait()
	var conn *net.UnixConn
	if len(fds) == 1 {
		conn, _ = adopt(fds[0])
	}
	err = cmp.Or(err, answer.err())
	if err == nil && conn != nil {
		return conn, answer.Report, nil
	}
	if conn != nil {
		_ = conn.Close()
	}
	return nil, Report{}, cmp.Or(err, errors.New("the launcher sent no connection"))
}

// launchForParent is the other end of launchThrough.
func launchForParent() error {
	control, err := adopt(fdBoot)
	if err != nil {
		return err
	}
	var plan Plan
	if _, err := receive(control, &plan); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, control)
		cancel()
	}()

	conn, report, err := Launch(ctx, Guest{Path: self}, plan)
	if err != nil {
		return send(control, outcomeOf(report, err))
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(raw.Control(func(fd uintptr) { err = send(control, outcomeOf(report, nil), int(fd)) }), err)
}
