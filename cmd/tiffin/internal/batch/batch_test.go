//go:build linux

package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/batch/frozen"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// A cluster is the local backend with a cluster's troubles: a quota, and its own
// account of why a sandbox ended.
type cluster struct {
	local.Adapter
	driver.Driver
	quota int   // zero is none, and below that there is never room
	cause error // of each loss

	creates, refusals atomic.Int32
	mu                sync.Mutex // guards live and peak
	live              map[string]bool
	peak              int
}

func (c *cluster) Open(ctx context.Context, host driver.Host) (_ driver.Driver, err error) {
	c.live = make(map[string]bool)
	c.Driver, err = c.Adapter.Open(ctx, host)
	return c, err
}

func (c *cluster) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	c.mu.Lock()
	full := c.quota != 0 && len(c.live) >= c.quota
	if !full {
		c.live[spec.ID] = true
		c.peak = max(c.peak, len(c.live))
	}
	c.mu.Unlock()
	if full {
		c.refusals.Add(1)
		return nil, fault.Limit.Errorf("exceeded quota")
	}
	c.creates.Add(1)
	return c.Driver.Create(ctx, spec)
}

func (c *cluster) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	conn, err := c.Driver.Dial(ctx, id)
	if err != nil && c.cause != nil {
		err = fault.Mark(fault.Lost, c.cause)
	}
	return conn, err
}

func (c *cluster) Destroy(ctx context.Context, id string) error {
	err := c.Driver.Destroy(ctx, id)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.live, id)
	return err
}

// A rig runs tasks on a cluster. Each sees the folder signals as /signals.
type rig struct {
	*testing.T
	*cluster
	Options
	client   *core.Client
	defaults Defaults
	signals  string
	repeat   int
	// cached is how many snapshots a run must leave.
	cached int
}

func newRig(t *testing.T, c *cluster) *rig {
	t.Parallel()
	client, err := core.Open(t.Context(), core.Options{Adapter: c, Home: testrig.Client(t).Home(), Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { check(t, client.Close()) })
	r := &rig{T: t, cluster: c, client: client, signals: t.TempDir(), repeat: 1, Options: Options{
		Jobs: 3, Retries: 1, Backoff: time.Millisecond, QuotaWait: time.Minute, PrepareTimeout: time.Minute,
		MaxOutput: 100, MaxCollect: 100,
		OnResult: func(*Result) {}, Notice: t.Logf,
	}}
	check(t, os.Chmod(r.signals, 0o755))
	r.defaults = Defaults{Timeout: time.Minute, Spec: core.Spec{Mounts: []core.Mount{{Source: r.signals, Target: "/signals"}}}}
	r.defaults.Dir = t.TempDir()
	r.defaults.AllowedPaths = []string{r.defaults.Dir}
	return r
}

const awaitSignal = "until test -e /signals/go; do sleep 0.02; done"

func (r *rig) signal() { check(r.T, os.WriteFile(r.signals+"/go", nil, 0o644)) }

// freeze takes lines that must parse.
func (r *rig) freeze(lines ...string) ([]*Task, []LineError) {
	store := frozen.NewStore(frozen.Options{Dir: r.TempDir()})
	r.Cleanup(func() { check(r.T, store.Close()) })
	tasks, bad, err := Freeze(r.Context(), r.client, store, r.defaults, tasksOf(r.T, r.defaults, lines...))
	check(r.T, err)
	return tasks, bad
}

func (r *rig) trials(lines ...string) []Trial {
	tasks, bad := r.freeze(lines...)
	if len(bad) > 0 {
		r.Fatal(bad)
	}
	return Trials(tasks, r.repeat, r.Jobs)
}

// start runs tasks, and returns a function that waits for their results. Those of later
// trials have names such as "id#2".
func (r *rig) start(lines ...string) (wait func() map[string]Result) {
	var out bytes.Buffer
	trials, done := r.trials(lines...), make(chan error, 1)
	go func() { done <- Run(r.Context(), r.client, trials, &out, r.Options) }()
	return func() map[string]Result {
		check(r.T, <-done)
		results := make(map[string]Result)
		for text := range bytes.Lines(out.Bytes()) {
			var result Result
			check(r.T, json.Unmarshal(text, &result))
			results[strings.TrimSuffix(fmt.Sprint(result.ID, "#", result.Trial), "#1")] = result
		}
		if n := bytes.Count(out.Bytes(), []byte("\n")); n != len(trials) || len(results) != n || len(r.live) > 0 && !r.KeepFailed {
			r.Fatalf("%d sandboxes are left, and the output is:\n%s", len(r.live), &out)
		}
		snapshots, err := r.client.Snapshots(r.Context())
		check(r.T, err)
		if len(snapshots) != r.cached {
			r.Errorf("the snapshots are %+v, want %d", snapshots, r.cached)
		}
		return results
	}
}

func (r *rig) eventually(done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("gave up waiting")
		}
	}
}

// evict destroys a sandbox behind core's back, once its command runs.
func (r *rig) evict() {
	r.Helper()
	r.eventually(func() bool {
		infos, err := r.client.List(r.Context(), nil)
		if err != nil || len(infos) == 0 {
			return false
		}
		events, _ := r.client.Audit(r.Context(), infos[0].ID)
		return len(events) > 0 && events[len(events)-1].Kind == core.EventCommand && r.Driver.Destroy(r.Context(), infos[0].ID) == nil
	})
}

func (r *rig) expect(got Result, status Status, attempts int, text string) {
	r.Helper()
	said := got.Error + got.VerifierError
	if got.Verifier != nil {
		said += got.Verifier.Stdout + got.Verifier.Stderr
	}
	if got.Outcome != nil {
		said += got.Stdout + got.Stderr
	}
	if got.Status != status || got.Attempts != attempts || !strings.Contains(said, text) ||
		(got.Outcome == nil) != (status == Unscored) || (got.Reward == nil) != (status == Unscored) {
		r.Errorf("got %+v, %+v, %+v; want %s after %d attempts, with %q", got, got.Outcome, got.Verifier, status, attempts, text)
	}
}

func TestStatuses(t *testing.T) {
	r := newRig(t, &cluster{})
	r.defaults.AllowedPaths = nil
	got := r.start(
		`{"id": "pass", "command": ["./t"], "env": {"A": "é"}, "files": {"t": {"text": "#!/bin/sh\necho $A", "executable": true}}, "metadata": [1]}`,
		`{"id": "fail", "command": "echo no >&2; exit 124"}`,
		`{"id": "slow", "command": "sleep 600", "timeout": 0.05}`,
		`{"id": "loud", "command": "yes é | head -n 100000; printf ab"}`,
		`{"id": "no image", "command": "true", "image": "dir:/tiffin-test-missing"}`,
		`{"id": "clash", "command": "true", "files": {"a": "", "a/b": ""}}`,
		`{"id": "fresh", "command": "test -z \"$A$(ls)\""}`,
	)()
	r.expect(got["pass"], Passed, 1, "é\n")
	r.expect(got["fail"], Failed, 1, "no\n")
	r.expect(got["slow"], TimedOut, 1, "")
	r.expect(got["no image"], Unscored, 1, "tiffin-test-missing")
	r.expect(got["clash"], Unscored, 1, "a/b")
	r.expect(got["fresh"], Passed, 1, "")
	if loud := got["loud"]; loud.Stdout != "\n"+strings.Repeat("é\n", 32)+"ab" || loud.StdoutDropped != 300_002-99 {
		t.Errorf("got %+v, want the end of the output from a whole character on", loud.Outcome)
	}
	if metadata := string(got["pass"].Metadata); metadata != "[1]" || got["fail"].ExitCode != 124 || r.peak > r.Jobs {
		t.Errorf("metadata %s, exit code %d, %d at once", metadata, got["fail"].ExitCode, r.peak)
	}
}

func TestOutOfMemoryIsTheTasks(t *testing.T) {
	r := newRig(t, &cluster{})
	got := r.start(`{"id": "hog", "command": "tail /dev/zero", "resources": {"memory": "16M"}}`)()["hog"]
	if strings.Contains(got.Error, "resources.memory") {
		testrig.Missing(t, "%s", got.Error)
	}
	r.expect(got, OutOfMemory, 1, "")
}

func TestLostSandbox(t *testing.T) {
	evicted := errors.New("the pod was Evicted")
	for name, tt := range map[string]struct {
		cause     error
		evictions int
		status    Status
		attempts  int
		text      string
	}{
		"once":      {evicted, 1, Passed, 2, "done"},
		"each time": {evicted, 2, Unscored, 2, "Evicted"},
		"to memory": {driver.ErrOutOfMemory, 1, OutOfMemory, 1, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, &cluster{cause: tt.cause})
			wait := r.start(`{"id": "t", "command": "` + awaitSignal + `; echo done"}`)
			for n := range tt.evictions {
				r.eventually(func() bool { return int(r.creates.Load()) > n })
				r.evict()
			}
			r.signal()
			r.expect(wait()["t"], tt.status, tt.attempts, tt.text)
		})
	}
}

func TestFullQuotaWaits(t *testing.T) {
	r := newRig(t, &cluster{quota: 2})
	r.Jobs, r.Retries = 4, 0
	var lines []string
	for id := range 5 {
		lines = append(lines, fmt.Sprintf(`{"id": %d, "command": %q}`, id, awaitSignal))
	}
	wait := r.start(lines...)
	r.eventually(func() bool { return r.creates.Load() == 2 && r.refusals.Load() > 10 })
	r.signal()
	for _, result := range wait() {
		r.expect(result, Passed, 1, "")
	}
}

func TestQuotaThatNeverFrees(t *testing.T) {
	r := newRig(t, &cluster{quota: -1})
	r.QuotaWait = 20 * time.Millisecond
	r.expect(r.start(`{"id": "t", "command": "true"}`)()["t"], Unscored, 1, "exceeded quota")
}

func TestFailedSetupRunsOnce(t *testing.T) {
	r := newRig(t, &cluster{})
	r.Jobs, r.defaults.Spec.Setup = 1, "echo broken; false"
	for _, result := range r.start(`{"id": 1, "command": "true"}`, `{"id": 2, "command": "true"}`)() {
		r.expect(result, Unscored, 1, "--setup: the script failed")
	}
	if n := r.creates.Load(); n != 1 {
		t.Errorf("the script ran %d times", n)
	}
}

func TestCollect(t *testing.T) {
	r := newRig(t, &cluster{})
	const script = `mkdir -p out/deep many; cd out; : >empty; printf '\377\0' >deep/binary; printf é >'a[1]'; printf x >$(printf '\351')
		truncate -s 1G huge; mkfifo pipe; ln -s 'a[1]' link; ln -s nowhere dangling; ln -s /dev/zero device
		cd ../many; touch $(seq 1001); seq 30 >../1.log; seq 30 >../2.log; exit 1`
	line, err := json.Marshal(map[string]any{"id": "t", "command": script, "collect": []string{"out/a[1]", "out", "*.log", "missing", "many/*"}})
	check(t, err)
	got := r.start(string(line))()["t"]
	r.expect(got, Failed, 1, "")

	for name, want := range map[string]File{
		"out/empty": {Text: new("")}, "out/a[1]": {Text: new("é")}, "out/link": {Text: new("é")}, `"out/\xe9"`: {Text: new("x")},
		"out/deep/binary": {Base64: []byte{255, 0}}, "out/dangling": {Error: "not found"}, "missing": {Error: "not found"},
	} {
		if !reflect.DeepEqual(got.Files[name], want) {
			t.Errorf("%s: got %+v, want %+v", name, got.Files[name], want)
		}
	}
	for name, want := range map[string]string{
		"out/huge": "1073741824 bytes", "2.log": "--max-collect", "out/pipe": "regular", "out/device": "regular", "many/*": "first 1000",
	} {
		if !strings.Contains(got.Files[name].Error, want) {
			t.Errorf("%s: got %+v, want an error with %q", name, got.Files[name], want)
		}
	}
	if got.Files["1.log"].Text == nil {
		t.Errorf("1.log fits, and got %+v", got.Files["1.log"])
	}
}

func TestStopsWhenResultsCannotBeWritten(t *testing.T) {
	r := newRig(t, &cluster{})
	reader, full := io.Pipe()
	noSpace := errors.New("no space")
	reader.CloseWithError(noSpace)
	trials := r.trials(`{"id": 1, "command": "sleep 600"}`, `{"id": 2, "command": "true"}`)
	if err := Run(t.Context(), r.client, trials, full, r.Options); !errors.Is(err, noSpace) || len(r.live) > 0 {
		t.Errorf("got %v, with %d sandboxes left", err, len(r.live))
	}
}
