package server_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
)

func TestLifecycle(t *testing.T) {
	c, ctx := newRig(t).as(firstKey), t.Context()
	made := must(c.Create(ctx, &v1.CreateRequest{Labels: map[string]string{"job": "1"}, Env: map[string]string{"A": "b"}}))(t).Sandbox
	id := made.Id
	if !made.AutoRenew || len(made.Labels) != 1 || made.Image != "host" {
		t.Errorf("created %v", made)
	}
	equal(t, "a variable", c.sh(id, "echo $A; echo kept >f"), "b\n")
	equal(t, "listed", len(must(c.List(ctx, &v1.ListRequest{Labels: map[string]string{"job": "1"}}))(t).Sandboxes), 1)
	equal(t, "listed by another label", len(must(c.List(ctx, &v1.ListRequest{Labels: map[string]string{"job": "2"}}))(t).Sandboxes), 0)

	must(c.Pause(ctx, &v1.PauseRequest{SandboxId: id}))(t)
	equal(t, "paused", must(c.Get(ctx, &v1.GetRequest{SandboxId: id}))(t).Sandbox.Paused, true)
	wantClass(t, "Run", errOf(c.Run(ctx, &v1.RunRequest{SandboxId: id, Command: &v1.Command{Script: "true"}})), "paused")
	must(c.Resume(ctx, &v1.ResumeRequest{SandboxId: id}))(t)

	renewed := must(c.Renew(ctx, &v1.RenewRequest{SandboxId: id, Ttl: durationpb.New(2 * time.Hour)}))(t).Sandbox
	if renewed.AutoRenew || time.Until(renewed.ExpiresAt.AsTime()) < time.Hour {
		t.Errorf("renewed to %v", renewed)
	}
	// The server's lifetime bounds a run, and not for how long the files are kept.
	equal(t, "never expires", must(c.Renew(ctx, &v1.RenewRequest{SandboxId: id, NoExpiry: true}))(t).Sandbox.ExpiresAt == nil, true)
	fork := must(c.Fork(ctx, &v1.ForkRequest{SandboxId: id}))(t).Sandbox.Id
	equal(t, "in the fork", c.sh(fork, "cat f"), "kept\n")

	checkpoint := must(c.Checkpoint(ctx, &v1.CheckpointRequest{SandboxId: id}))(t).Snapshot.Id
	if listed := must(c.ListCheckpoints(ctx, &v1.ListCheckpointsRequest{SandboxId: id}))(t).Checkpoints; len(listed) != 1 ||
		listed[0].Id != checkpoint || listed[0].Backend != "local" || listed[0].Workdir != "/workspace" {
		t.Errorf("checkpoints: %v", listed)
	}
	c.sh(id, "rm f; touch g")
	must(c.Rollback(ctx, &v1.RollbackRequest{SandboxId: id, Snapshot: checkpoint}))(t)
	changes := must(c.Diff(ctx, &v1.DiffRequest{SandboxId: id}))(t).Changes
	if len(changes) != 1 || changes[0].Path != "/workspace/f" || changes[0].Kind != "added" || changes[0].Mode != 0o644 {
		t.Errorf("changes after a rollback: %v", changes)
	}
	equal(t, "the first event", must(c.GetAudit(ctx, &v1.GetAuditRequest{SandboxId: id}))(t).Events[0].Kind, "create")

	must(c.Kill(ctx, &v1.KillRequest{SandboxId: id}))(t)
	must(c.Kill(ctx, &v1.KillRequest{SandboxId: id}))(t)
	wantClass(t, "Get after Kill", errOf(c.Get(ctx, &v1.GetRequest{SandboxId: id})), "lost")
}

// withShortTTL gives try a server whose sandboxes soon stop, and a script that outlasts
// them. No sandbox can be renewed during a stall as long as its TTL, so a failure
// means another try, with a TTL that is at last longer than any stall.
func withShortTTL(t *testing.T, try func(c tenant, ttl time.Duration, outlast string) error) {
	t.Helper()
	var err error
	for _, ttl := range []time.Duration{2 * time.Second, 8 * time.Second, 40 * time.Second} {
		r := newRig(t, func(cfg *server.Config) { cfg.Limits.DefaultTTL.Duration = ttl })
		if err = try(r.as(firstKey), ttl, fmt.Sprint("sleep ", ttl.Seconds()+1)); err == nil {
			return
		}
		t.Logf("with a TTL of %s: %v", ttl, err)
	}
	t.Fatal(err)
}

func TestUseKeepsASandboxAlive(t *testing.T) {
	ctx := t.Context()
	withShortTTL(t, func(c tenant, ttl time.Duration, outlast string) error {
		abandoned, abandonedErr := c.Create(ctx, &v1.CreateRequest{})
		used, usedErr := c.Create(ctx, &v1.CreateRequest{})
		if err := errors.Join(abandonedErr, usedErr); err != nil {
			return err
		}
		res, err := c.Run(ctx, &v1.RunRequest{SandboxId: used.Sandbox.Id, Command: &v1.Command{Script: outlast + "; echo ok"}})
		if err != nil || res.Stdout != "ok\n" {
			return errors.Join(fmt.Errorf("a command longer than the TTL gave %v", res), err)
		}
		kept, err := c.KeepAlive(ctx, &v1.KeepAliveRequest{SandboxId: used.Sandbox.Id})
		if next := kept.GetNext().AsDuration(); next <= 0 || next > ttl/2 {
			return errors.Join(fmt.Errorf("KeepAlive is next due in %s", next), err)
		}
		found, err := c.Get(ctx, &v1.GetRequest{SandboxId: abandoned.Sandbox.Id})
		if !found.GetSandbox().GetStopped() {
			return errors.Join(errors.New("a sandbox that nobody used has not stopped"), err)
		}
		return nil
	})
}

func TestTheLifetimeBoundsARun(t *testing.T) {
	ctx := t.Context()
	c := newRig(t, func(cfg *server.Config) { cfg.Limits.Lifetime.Duration = 3 * time.Second }).as(firstKey)
	id := c.create(&v1.CreateRequest{NoExpiry: true})
	_, err := c.Run(ctx, &v1.RunRequest{SandboxId: id, Command: &v1.Command{Script: "echo kept >f; sleep 600"}})
	wantClass(t, "a command that outlasts it", err, "stopped")
	equal(t, "in the next run", c.sh(id, "cat f"), "kept\n")
}

// exec reads a command's output from offset, until it has at least limit bytes or the exit.
func (c tenant) exec(id string, cmd *v1.Command, offset, limit int) (output []byte, exit *v1.Exit) {
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	stream := must(c.Exec(ctx, &v1.ExecRequest{SandboxId: id, Command: cmd, Offset: int64(offset)}))(c.t)
	defer stream.Close()
	for len(output) < limit && stream.Receive() {
		if chunk := stream.Msg().Event.GetOutput(); chunk != nil {
			equal(c.t, "a chunk's offset", chunk.Offset, int64(offset+len(output)))
			output = append(output, chunk.Data...)
		}
		exit = stream.Msg().Event.GetExit()
	}
	return output, must(exit, stream.Err())(c.t)
}

func TestCommandRunsOnceAcrossDropsAndRestarts(t *testing.T) {
	r := newRig(t)
	c := r.as(firstKey)
	id := c.create(&v1.CreateRequest{})
	cmd := &v1.Command{Id: "once", Stdin: []byte("input\n"), Script: `cat >>n; echo one; until [ -e go ]; do sleep 0.02; done; echo two; exit 3`}
	first, _ := c.exec(id, cmd, 0, 4)
	equal(t, "before the drop", string(first), "one\n")

	r.Stop()
	r.Start()
	c = r.as(firstKey)
	c.sh(id, "touch go")
	rest, exit := c.exec(id, cmd, len(first), 1<<20)
	equal(t, "after the restart", string(rest), "two\n")
	equal(t, "the exit code", exit.GetExitCode(), 3)
	equal(t, "a late repeat", must(c.Run(t.Context(), &v1.RunRequest{SandboxId: id, Command: cmd}))(t).Stdout, "one\ntwo\n")
	equal(t, "its effect", c.sh(id, "cat n"), "input\n")
}

func TestExecMissesNothing(t *testing.T) {
	c := newRig(t).as(firstKey)
	output, exit := c.exec(c.create(&v1.CreateRequest{}), &v1.Command{Args: []string{"head", "-c", "20000000", "/dev/zero"}}, 0, 1<<30)
	if len(output) != 20_000_000 || exit == nil {
		t.Errorf("got %d bytes and the exit %v", len(output), exit)
	}
}

func TestTerminal(t *testing.T) {
	c, ctx := newRig(t).as(firstKey), t.Context()
	id := c.create(&v1.CreateRequest{})
	cmd := &v1.Command{Script: "read x; stty size; sleep 600", Terminal: &v1.TerminalSize{}}
	p := must(c.Start(ctx, &v1.StartRequest{SandboxId: id, Command: cmd}))(t).ProcessId
	must(c.Resize(ctx, &v1.ResizeRequest{SandboxId: id, ProcessId: p, Size: &v1.TerminalSize{Cols: 101, Rows: 33}}))(t)
	must(c.WriteInput(ctx, &v1.WriteInputRequest{SandboxId: id, ProcessId: p, Data: []byte("\n")}))(t)
	stream := must(c.Attach(ctx, &v1.AttachRequest{SandboxId: id, ProcessId: p}))(t)
	defer stream.Close()
	for output := ""; !strings.Contains(output, "33 101"); output += string(stream.Msg().Event.GetOutput().GetData()) {
		if !stream.Receive() {
			t.Fatalf("the output ended as %q: %v", output, stream.Err())
		}
	}
	equal(t, "listed", must(c.ListProcesses(ctx, &v1.ListProcessesRequest{SandboxId: id}))(t).Processes[0].Id, p)
	must(c.Signal(ctx, &v1.SignalRequest{SandboxId: id, ProcessId: p, Signal: "TERM"}))(t)
	for stream.Receive() && stream.Msg().Event.GetExit() == nil {
		continue
	}
	equal(t, "the signal", must(c.GetOutput(ctx, &v1.GetOutputRequest{SandboxId: id, ProcessId: p}))(t).Exit.GetSignal(), "SIGTERM")
}

func TestFiles(t *testing.T) {
	c, ctx := newRig(t, func(cfg *server.Config) { cfg.Limits.Request = 1 << 20 }).as(firstKey), t.Context()
	id := c.create(&v1.CreateRequest{})
	watch := must(c.Watch(ctx, &v1.WatchRequest{SandboxId: id, Path: "."}))(t)
	defer watch.Close()
	watch.Receive()

	must(c.WriteFiles(ctx, &v1.WriteFilesRequest{SandboxId: id, Files: []*v1.File{{Path: "d/a", Data: []byte("x x\n"), Mode: 0o600}}}))(t)
	if watch.Receive(); watch.Msg().GetPath() != "/workspace/d" {
		t.Errorf("watched %v, %v", watch.Msg(), watch.Err())
	}
	equal(t, "the mode", must(c.Stat(ctx, &v1.StatRequest{SandboxId: id, Path: "d/a"}))(t).Info.Mode, 0o600)
	wantClass(t, "Edit", errOf(c.Edit(ctx, &v1.EditRequest{SandboxId: id, Path: "d/a", OldText: "x"})), "ambiguous")
	wantClass(t, "Remove", errOf(c.Remove(ctx, &v1.RemoveRequest{SandboxId: id, Path: "d"})), "not_empty")
	wantClass(t, "Stat", errOf(c.Stat(ctx, &v1.StatRequest{SandboxId: id, Path: "none"})), "not_found")
	c.sh(id, `printf 'bad \377 byte\n' >"$(printf 'd/odd\377')"`)
	equal(t, "a name that is not UTF-8", must(c.Glob(ctx, &v1.GlobRequest{SandboxId: id, Pattern: "d/o*"}))(t).Files[0].Path, "/workspace/d/odd\ufffd")
	equal(t, "a line that is not", must(c.Search(ctx, &v1.SearchRequest{SandboxId: id, Pattern: "bad"}))(t).Matches[0].Text, "bad \ufffd byte")

	chunk := bytes.Repeat([]byte("0123456789"), 50_000)
	large := &v1.WriteFilesRequest{SandboxId: id, Files: []*v1.File{{Path: "big", Data: bytes.Repeat(chunk, 5)}}}
	wantClass(t, "a large request", errOf(c.WriteFiles(ctx, large)), "limit")
	upload := must(c.Upload(ctx))(t)
	for range 5 {
		must(0, upload.Send(&v1.UploadRequest{SandboxId: id, Path: "big", Data: chunk}))(t)
	}
	must(upload.CloseAndReceive())(t)
	var part []byte
	for read := must(c.ReadFile(ctx, &v1.ReadFileRequest{SandboxId: id, Path: "big", Offset: 2_499_997}))(t); read.Receive(); {
		part = append(part, read.Msg().Data...)
	}
	equal(t, "the end of the upload", string(part), "789")

	unpack := must(c.WriteArchive(ctx))(t)
	for read := must(c.ReadArchive(ctx, &v1.ReadArchiveRequest{SandboxId: id, Path: "d"}))(t); read.Receive(); {
		must(0, unpack.Send(&v1.WriteArchiveRequest{SandboxId: id, Path: "copy", Data: read.Msg().Data}))(t)
	}
	must(unpack.CloseAndReceive())(t)
	c.sh(id, "diff -r d copy")
}

func TestPatch(t *testing.T) {
	repo := t.TempDir()
	c := newRig(t, func(cfg *server.Config) { cfg.Allow.HostPaths = []server.HostPath{{Path: repo}} }).as(firstKey)
	id := c.create(&v1.CreateRequest{Repo: repo})
	c.sh(id, `printf '\0' >blob`)
	for noBinary, want := range map[bool]string{false: "GIT binary patch", true: "Binary files"} {
		var patch []byte
		for stream := must(c.GetPatch(t.Context(), &v1.GetPatchRequest{SandboxId: id, NoBinary: noBinary}))(t); stream.Receive(); {
			patch = append(patch, stream.Msg().Data...)
		}
		if !bytes.Contains(patch, []byte(want)) {
			t.Errorf("got %q, want %q in it", patch, want)
		}
	}
}

func TestCode(t *testing.T) {
	c, ctx := newRig(t).as(firstKey), t.Context()
	id := c.create(&v1.CreateRequest{})
	run := func(code string) (stdout string, end *v1.Execution) {
		stream := must(c.RunCode(ctx, &v1.RunCodeRequest{SandboxId: id, Language: "shell", Code: code}))(t)
		for stream.Receive() {
			stdout, end = stdout+stream.Msg().GetStdout(), stream.Msg().GetEnd()
		}
		return stdout, must(end, stream.Err())(t)
	}
	run("n=5")
	if stdout, end := run("echo $n; false"); stdout != "5\n" || end.GetExitCode() != 1 || end.GetCount() != 2 {
		t.Errorf("got %q and %v", stdout, end)
	}
	name := must(c.ListContexts(ctx, &v1.ListContextsRequest{SandboxId: id}))(t).Contexts[0].Name
	must(c.RestartContext(ctx, &v1.RestartContextRequest{SandboxId: id, Name: name}))(t)
	if stdout, _ := run("echo $n"); stdout != "\n" {
		t.Errorf("after a restart, got %q", stdout)
	}
}

func TestPool(t *testing.T) {
	r := newRig(t, func(cfg *server.Config) { cfg.Pools = []server.Pool{{Size: 1}} })
	c, ctx := r.as(firstKey), t.Context()
	waiting := must(r.Host.List(ctx, nil))(t)[0].ID
	wantClass(t, "one that waits", errOf(c.Get(ctx, &v1.GetRequest{SandboxId: waiting})), "not_found")
	if c.create(&v1.CreateRequest{Env: map[string]string{"A": "b"}}) == waiting {
		t.Error("the pool served a request with settings of its own")
	}
	taken := must(c.Create(ctx, &v1.CreateRequest{Labels: map[string]string{"a": "b"}, Ttl: durationpb.New(time.Hour)}))(t).Sandbox
	if taken.Id != waiting || taken.Labels["a"] != "b" || taken.AutoRenew {
		t.Errorf("got %v, want %s with a label and a TTL", taken, waiting)
	}
	r.Stop()
	equal(t, "sandboxes after the server", len(must(r.Host.List(ctx, nil))(t)), 2)
}
