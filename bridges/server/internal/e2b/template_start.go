package e2b

import (
	"cmp"
	"context"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// E2B starts a template's program once, and saves the memory. Tiffin saves only files, so
// it starts the program in each sandbox, and waits there until it is ready.

const (
	// These labels of a sandbox hold its template's defaults.
	userLabel    = ownLabels + "user"
	workdirLabel = ownLabels + "workdir"

	readyTimeout  = 10 * time.Minute
	readyInterval = 250 * time.Millisecond
)

// inLoginShell returns the arguments that run a script as E2B does.
func inLoginShell(script string) []string { return []string{"/bin/bash", "-l", "-c", script} }

// applyTemplate gives a new sandbox the settings of the template that a snapshot is of, or
// was taken from. It returns the command that tells when the sandbox is ready, if any.
func applyTemplate(spec *core.Spec, snapshot core.Snapshot) (ready string) {
	labels := labelsOf(snapshot)
	if labels == nil {
		return ""
	}
	cpus, _ := strconv.ParseUint(labels[cpusLabel], 10, 16) // With none, the server's default holds.
	memoryMB, _ := strconv.ParseUint(labels[memoryLabel], 10, 32)
	spec.Limits.CPUs = cmp.Or(spec.Limits.CPUs, float64(cpus))
	spec.Limits.Memory = cmp.Or(spec.Limits.Memory, int64(memoryMB)<<20)
	spec.Labels[userLabel], spec.Labels[workdirLabel] = snapshot.Config.User, snapshot.Config.WorkingDir
	spec.Workdir = cmp.Or(snapshot.Config.WorkingDir, homeOf(snapshot.Config.User))
	if start := labels[startLabel]; start != "" {
		spec.Entrypoint = inLoginShell(start)
	}
	return labels[readyLabel]
}

// homeOf returns where a template's user is at home, unless the image says otherwise.
func homeOf(user string) string {
	if user == "root" {
		return "/root"
	}
	return path.Join("/home", user)
}

// awaitReady repeats a command until it succeeds. It gives up if the start command, which
// may be nil, has failed.
func awaitReady(ctx context.Context, sb *core.Sandbox, ready core.Command, start *core.Process) error {
	late := fault.Unavailable.Errorf("the template's ready command did not succeed within %s", readyTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, readyTimeout, late)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer fail(nil)
	if start != nil {
		watching.Go(func() {
			if result, err := start.Wait(ctx); err == nil && result.ExitCode != 0 {
				output := safetext.Printable(strings.TrimSpace(result.Stdout + result.Stderr))
				fail(fault.Invalid.Errorf("the template's start command failed (%s): %.1000s", result.Exit, output))
			}
		})
	}
	for {
		result, err := sb.Commands.Run(ctx, ready)
		if err != nil || result.ExitCode == 0 {
			return cmp.Or(context.Cause(ctx), err)
		}
		select {
		case <-time.After(readyInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
