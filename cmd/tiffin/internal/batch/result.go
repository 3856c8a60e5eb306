package batch

import (
	"bytes"
	"encoding/json"
	"io"
	"time"
	"unicode/utf8"

	"github.com/tiffin-sandbox/tiffin/core"
)

// version is the format of a Result.
const version = 1

// A Status is how a task ended.
type Status string

// The statuses. All but Unscored are the task's own doing.
const (
	Passed      Status = "passed"
	Failed      Status = "failed"
	TimedOut    Status = "timeout"
	OutOfMemory Status = "out_of_memory"
	Unscored    Status = "error"
)

var statuses = []Status{Passed, Failed, TimedOut, OutOfMemory, Unscored}

// A Stage is a part of a trial.
type Stage string

// The stages, in their order. The last two are only for a task with a verifier.
const (
	stagePrepare  Stage = "prepare"
	stageStart    Stage = "start"
	stageCommand  Stage = "command"
	stageCollect  Stage = "collect"
	stageFork     Stage = "fork"
	stageVerifier Stage = "verifier"
)

// A Result is one line of the output. docs/batch.md describes its fields.
type Result struct {
	Version int    `json:"version"` // first: see resultPrefix
	ID      string `json:"id"`
	Status  Status `json:"status"`
	Error   string `json:"error,omitempty"`
	// Stage is the one in which the Error came.
	Stage Stage `json:"stage,omitempty"`
	// Outcome and Reward are nil for a trial that is Unscored.
	*Outcome
	Reward *float64 `json:"reward,omitempty"`
	Patch  *File    `json:"patch,omitempty"`
	// Verifier is nil if none ran. VerifierError then says how the command kept it from that.
	Verifier      *Outcome                `json:"verifier,omitempty"`
	VerifierError string                  `json:"verifier_error,omitempty"`
	Times         map[Stage]time.Duration `json:"times_ns,omitempty"`

	Metadata        json.RawMessage `json:"metadata,omitempty"`
	Trial           int             `json:"trial"`
	Attempts        int             `json:"attempts"`
	Sandbox         string          `json:"sandbox,omitempty"`
	VerifierSandbox string          `json:"verifier_sandbox,omitempty"`
	Kept            string          `json:"kept,omitempty"`
	Digest          string          `json:"digest"`
	Inputs          string          `json:"inputs,omitempty"`
}

// An Outcome is what a task's command or its verifier did.
type Outcome struct {
	ExitCode      int             `json:"exit_code"`
	Signal        core.Signal     `json:"signal,omitempty"`
	TimedOut      bool            `json:"timed_out,omitempty"`
	OutOfMemory   bool            `json:"out_of_memory,omitempty"`
	Duration      time.Duration   `json:"duration_ns"`
	Stdout        string          `json:"stdout"`
	Stderr        string          `json:"stderr"`
	StdoutDropped int64           `json:"stdout_dropped,omitempty"`
	StderrDropped int64           `json:"stderr_dropped,omitempty"`
	Files         map[string]File `json:"files,omitempty"`
	Refusals      []core.Refusal  `json:"refusals,omitempty"`
}

// status returns how the command ended.
func (o *Outcome) status() Status {
	switch {
	case o.TimedOut:
		return TimedOut
	case o.OutOfMemory:
		return OutOfMemory
	case o.ExitCode != 0:
		return Failed
	}
	return Passed
}

// setOutOfMemory records that the memory limit took the whole sandbox.
func (o *Outcome) setOutOfMemory() {
	o.ExitCode, o.Signal = 128+int(core.SIGKILL), core.SIGKILL
	o.TimedOut, o.OutOfMemory = false, true
}

// score gives r a status, and the reward that goes with it if no verifier names one.
func (r *Result) score(status Status) {
	r.Status, r.Reward = status, new(rewardOf(status))
}

func rewardOf(status Status) float64 {
	if status == Passed {
		return 1
	}
	return 0
}

// void takes back all that r says of the task, and gives the cause.
func (r *Result) void(cause string) {
	r.Status, r.Error = Unscored, cause
	r.Outcome, r.Reward, r.Patch, r.Verifier, r.VerifierError = nil, nil, nil, nil, ""
}

// write writes r as a line, with one call.
func (r *Result) write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// A tail keeps the end of a stream, which is where tests sum up and errors come.
type tail struct {
	limit int
	kept  bytes.Buffer
	total int64
}

func (t *tail) Write(p []byte) (int, error) {
	t.total += int64(len(p))
	t.kept.Write(p)
	t.kept.Next(max(t.kept.Len()-t.limit, 0))
	return len(p), nil
}

// text returns what was kept, from a whole character on, and how much came before.
func (t *tail) text() (text string, dropped int64) {
	kept := t.kept.Bytes()
	if int64(len(kept)) < t.total {
		for range utf8.UTFMax - 1 {
			if len(kept) > 0 && !utf8.RuneStart(kept[0]) {
				kept = kept[1:]
			}
		}
	}
	return string(kept), t.total - int64(len(kept))
}
