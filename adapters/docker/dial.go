package docker

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

const (
	// relayRoom is how many threads the runtime and a relay need to start.
	relayRoom = 32
	// exitLag is how long the daemon may take to notice that a container has ended.
	exitLag = 2 * time.Second
	// maxStderr bounds how much is read of the guest's or a relay's standard error.
	maxStderr = 512
)

func (d *dockerDriver) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	conn, err := d.relay(ctx, id)
	if err == nil {
		return conn, nil
	}
	info, cause := d.inspectRunning(ctx, id)
	if cause != nil {
		return nil, cause
	}
	if limit, _ := strconv.ParseInt(info.Config.Labels[labelPIDs], 10, 64); limit > 0 {
		// The workload may have left no room for another process.
		conn, err = d.relayWithRoom(ctx, id, limit)
		if err == nil {
			return conn, nil
		}
	}
	for deadline := time.Now().Add(exitLag); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if _, cause := d.inspectRunning(ctx, id); cause != nil {
			return nil, cause
		}
	}
	return nil, fault.Unavailable.Errorf("reach the guest: %s", safetext.Printable(err.Error()))
}

// relayWithRoom raises a container's limit on processes while a relay starts.
func (d *dockerDriver) relayWithRoom(ctx context.Context, id string, limit int64) (io.ReadWriteCloser, error) {
	set := func(limit int64) error {
		// Not to be cancelled: the second call must come, and come after the first.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
		defer cancel()
		update := container.UpdateConfig{Resources: container.Resources{PidsLimit: &limit}}
		_, err := d.api.ContainerUpdate(ctx, containerName(id), update)
		return err
	}
	if err := set(limit + relayRoom); err != nil {
		return nil, err
	}
	conn, err := d.relay(ctx, id)
	restoreErr := set(limit)
	if restoreErr != nil && err == nil {
		return nil, errors.Join(restoreErr, conn.Close())
	}
	return conn, err
}

// relay starts a relay, and returns its stream once the guest's greeting is on it.
func (d *dockerDriver) relay(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	exec, err := d.api.ContainerExecCreate(ctx, containerName(id), container.ExecOptions{
		// GOMAXPROCS=1 makes the relay start fewer threads.
		Cmd: []string{guestPath, "relay"}, Env: []string{"GOMAXPROCS=1"},
		AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return nil, err
	}
	attached, err := d.api.ContainerExecAttach(ctx, exec.ID, container.ExecAttachOptions{})
	if err != nil {
		return nil, err
	}
	s := &stream{conn: attached.Conn, frames: attached.Reader}
	s.output = bufio.NewReaderSize(readerFunc(s.readOutput), maxStderr)
	stop := context.AfterFunc(ctx, attached.Close)
	err = s.awaitGreeting()
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		attached.Close()
		return nil, err
	}
	return s, nil
}

// inspectRunning describes a container in which the guest runs, or says why none does.
func (d *dockerDriver) inspectRunning(ctx context.Context, id string) (*container.InspectResponse, error) {
	info, err := d.api.ContainerInspect(ctx, containerName(id))
	switch {
	case err != nil:
		return nil, failed("inspect the container", err)
	case info.State.Paused:
		return nil, fault.Paused.Errorf("Docker has paused the container: run `docker unpause %s`", containerName(id))
	case info.State.Running:
		return &info, nil
	}
	cause := exitError(info.State)
	if message := d.exitMessage(ctx, id, info.State.StartedAt); message != "" {
		cause = fault.Lost.Errorf("%s", safetext.Printable(message))
	}
	finished, _ := time.Parse(time.RFC3339Nano, info.State.FinishedAt)
	return nil, fault.ExitedAt(finished, cause)
}

// exitMessage returns the one line that a guest writes as it ends, or the first of a crash.
func (d *dockerDriver) exitMessage(ctx context.Context, id, startedAt string) string {
	// The log also has the messages of earlier runs.
	logs, err := d.api.ContainerLogs(ctx, containerName(id), container.LogsOptions{ShowStderr: true, Since: startedAt})
	if err != nil {
		return ""
	}
	defer logs.Close()
	var text strings.Builder
	// After an error, the text that was copied is still of use.
	_, _ = stdcopy.StdCopy(io.Discard, &text, io.LimitReader(logs, maxStderr))
	line, _, _ := strings.Cut(text.String(), "\n")
	return line
}

// exitError returns an error of class Lost that says why a container has stopped.
func exitError(state *container.State) error {
	switch {
	case state.Error != "":
		return fault.Lost.Errorf("%s", safetext.Printable(state.Error))
	case state.Status == container.StateCreated:
		return fault.Lost.Errorf("its container never started")
	case state.OOMKilled:
		return fault.Lost.Errorf("its container was killed after %w", fault.ErrOutOfMemory)
	case state.ExitCode == 137:
		return fault.Lost.Errorf("its container was stopped")
	}
	return fault.Lost.Errorf("its container exited with code %d", state.ExitCode)
}
