package batch

import (
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// superuser names a sandbox's root in any image.
	superuser = "0:0"
	// trialVariable tells a command and its verifier the number of their trial.
	trialVariable = "TIFFIN_TRIAL"
)

// An attempt is one try at a trial. It has at most one sandbox at a time, but for the
// moment of a fork.
type attempt struct {
	*runner
	task   *Task
	result *Result
	// image is that of the prepared environment.
	image string
	// sb is nil while it has no sandbox. release gives back its place in the quota.
	sb      *core.Sandbox
	release func()
}

func (r *runner) newAttempt(trial Trial, attempts int) *attempt {
	task := trial.task
	return &attempt{runner: r, task: task, result: &Result{
		Version: version, ID: task.id, Metadata: task.metadata, Trial: trial.number, Attempts: attempts,
		Times: make(map[Stage]time.Duration), Digest: task.digest, Inputs: task.inputs,
	}}
}

// run fills in the result. If there is an error, what the task did counts for nothing. Either
// way the caller must keep or kill the last sandbox.
func (a *attempt) run(ctx context.Context) error {
	if err := a.timed(ctx, stagePrepare, a.prepare); err != nil {
		return err
	}
	began := time.Now()
	err := a.runStages(ctx)
	if errors.Is(err, core.ErrOutOfMemory) && a.result.Outcome != nil {
		a.scoreOutOfMemory()
		err = nil
	}
	if err != nil {
		return a.disk.blame(err, began)
	}
	if a.result.Status != Passed && a.disk.wasFullSince(began) {
		return errDiskFull
	}
	a.result.Stage = ""
	return nil
}

func (a *attempt) runStages(ctx context.Context) error {
	stages := []Stage{stageStart, stageCommand, stageCollect}
	if a.task.verifier != nil {
		stages = append(stages, stageFork, stageVerifier)
	}
	steps := map[Stage]func(context.Context) error{
		stageStart: a.start, stageCommand: a.runCommand, stageCollect: a.collectWork,
		stageFork: a.fork, stageVerifier: a.verify,
	}
	for _, stage := range stages {
		if err := a.timed(ctx, stage, steps[stage]); err != nil {
			return err
		}
	}
	return nil
}

// timed runs a stage, and notes in the result that it was reached and how long it took.
func (a *attempt) timed(ctx context.Context, stage Stage, step func(context.Context) error) error {
	began := time.Now()
	err := step(ctx)
	a.result.Stage, a.result.Times[stage] = stage, time.Since(began)
	return err
}

// scoreOutOfMemory is for a memory limit that has taken the whole sandbox, as it does on
// Kubernetes. That is the doing of whichever command ran last.
func (a *attempt) scoreOutOfMemory() {
	last := a.result.Verifier
	if last == nil {
		last = a.result.Outcome
	}
	last.setOutOfMemory()
	a.result.score(OutOfMemory)
}

func (a *attempt) prepare(ctx context.Context) (err error) {
	a.image, err = a.task.env.image(ctx, a.runner)
	return err
}

// start makes the command's sandbox, with the task's inline files.
func (a *attempt) start(ctx context.Context) error {
	if err := a.create(ctx, a.specFrom(a.image)); err != nil {
		return a.task.env.explainMissing(ctx, a.runner, a.image, err)
	}
	if a.result.Sandbox == "" {
		a.result.Sandbox = a.sb.ID()
	}
	if err := placeCopies(ctx, a.sb.Files, a.task.unsavedCopies); err != nil || len(a.task.files) == 0 {
		return err
	}
	return a.sb.Files.WriteAll(ctx, a.task.files...)
}

// specFrom returns the task's sandbox, on an image that has its environment already.
func (a *attempt) specFrom(image string) core.Spec {
	spec := a.task.spec
	spec.Image, spec.Setup, spec.SetupFiles, spec.Repo, spec.History = image, "", nil, "", 0
	spec.Labels = merged(spec.Labels, map[string]string{trialLabel: strconv.Itoa(a.result.Trial)})
	spec.Env = merged(map[string]string{trialVariable: strconv.Itoa(a.result.Trial)}, spec.Env)
	spec.Ephemeral, spec.StopOnClose = !a.KeepFailed, a.KeepFailed
	return spec
}

// create gives the attempt a sandbox, and waits while the quota is full.
func (a *attempt) create(ctx context.Context, spec core.Spec) error {
	return a.whenThereIsRoom(ctx, func() error {
		sb, err := a.client.Create(ctx, spec)
		if err == nil {
			a.sb, a.release = sb, a.quota.acquire()
		}
		return err
	})
}

func (a *attempt) runCommand(ctx context.Context) (err error) {
	if a.result.Outcome, err = a.execute(ctx, a.task.command); err != nil {
		return err
	}
	a.result.score(a.result.status())
	if a.result.ExitCode == 0 {
		return nil
	}
	// A command that died with its sandbox, or of a full disk, looks like one that failed.
	return a.disk.probe(ctx, a.sb)
}

// collectWork adds to the result what the command has left.
func (a *attempt) collectWork(ctx context.Context) (err error) {
	if a.task.verifier != nil {
		// Whatever still runs must not make what is graded differ from what is reported.
		if err := a.sb.Pause(ctx); err != nil {
			return err
		}
	}
	if a.task.env.repo != nil {
		if a.result.Patch, err = a.patch(ctx); err != nil {
			return err
		}
	}
	return a.collectInto(ctx, a.result.Outcome, a.task.collect)
}

// collectInto adds some files, and what the network has refused, to an outcome.
func (a *attempt) collectInto(ctx context.Context, outcome *Outcome, patterns []string) (err error) {
	if outcome.Files, err = collect(ctx, a.sb, patterns, a.MaxCollect); err != nil {
		return err
	}
	outcome.Refusals, err = a.sb.Refusals()
	return err
}

// execute runs cmd. The Outcome has its output so far even with an error.
func (a *attempt) execute(ctx context.Context, cmd core.Command) (*Outcome, error) {
	limit := int(min(a.MaxOutput, math.MaxInt))
	stdout, stderr := &tail{limit: limit}, &tail{limit: limit}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	start := time.Now()
	res, err := a.sb.Commands.Run(ctx, cmd)

	outcome := &Outcome{Duration: time.Since(start)}
	outcome.Stdout, outcome.StdoutDropped = stdout.text()
	outcome.Stderr, outcome.StderrDropped = stderr.text()
	if err != nil {
		return outcome, err
	}
	outcome.ExitCode, outcome.Signal, outcome.Duration = res.ExitCode, res.Signal, res.Duration
	outcome.TimedOut, outcome.OutOfMemory = res.TimedOut, res.OutOfMemory
	return outcome, nil
}

// keepSandbox stops the attempt's sandbox, if it has one, and names that in the result.
func (a *attempt) keepSandbox(ctx context.Context) {
	if a.sb == nil {
		return
	}
	if err := errors.Join(a.sb.Stop(ctx), a.sb.Close()); err != nil {
		a.Notice("the sandbox of task %q cannot be kept: %v", a.task.id, err)
		return
	}
	a.result.Kept = a.sb.ID()
	a.release()
	a.sb = nil
}

// killSandbox ends the attempt's sandbox, if it has one.
func (a *attempt) killSandbox(ctx context.Context) {
	if a.sb != nil {
		a.kill(ctx, a.sb)
		a.release()
		a.sb = nil
	}
}

func (r *runner) kill(ctx context.Context, sb *core.Sandbox) {
	if err := sb.Kill(ctx); err != nil {
		r.Notice("%v (`tiffin prune` removes what is left)", err)
	}
}
