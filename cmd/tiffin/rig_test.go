//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/guestbin"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// patience bounds every wait. No passing test comes near it.
const patience = 3 * time.Minute

// binary is the tiffin that the end-to-end tests run.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "tiffin-cli-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if binary, err = testrig.BuildTiffin(dir); err != nil {
		panic(err)
	}
	m.Run()
}

// A cli runs tiffin with a state folder and a working directory of its own.
type cli struct {
	*testing.T
	home, dir string
	env       []string
	client    *core.Client // on the same state folder; nil from newBareCLI
}

// newBareCLI returns a cli for commands that need no backend.
func newBareCLI(t *testing.T) *cli {
	t.Parallel()
	return &cli{T: t, home: filepath.Join(t.TempDir(), "home"), dir: t.TempDir()}
}

// newCLI returns a cli on the local backend, whose sandboxes end with the test.
func newCLI(t *testing.T) *cli {
	c := newBareCLI(t)
	c.client = testrig.Client(t)
	c.home = c.client.Home()
	// Build the guest now, or one test would get the notice of that.
	_, err := guestbin.NewLocator(c.home, slog.Default()).Path(t.Context(), runtime.GOARCH)
	c.check(err)
	return c
}

func (c *cli) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	c.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir = c.dir
	cmd.Env = append(append(os.Environ(), "TIFFIN_HOME="+c.home, "TIFFIN_BACKEND=local"), c.env...)
	return cmd
}

// An outcome is a tiffin that has exited.
type outcome struct {
	stdout, stderr string
	code           int
}

func (c *cli) run(args ...string) outcome { return c.runWithInput("", args...) }

func (c *cli) runWithInput(input string, args ...string) outcome {
	c.Helper()
	var stdout, stderr bytes.Buffer
	cmd := c.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	c.start(cmd)
	code := c.wait(cmd)
	return outcome{stdout.String(), stderr.String(), code}
}

func (c *cli) start(cmd *exec.Cmd) {
	c.Helper()
	c.check(cmd.Start())
}

// wait returns cmd's exit code, or -1 if a signal ended it.
func (c *cli) wait(cmd *exec.Cmd) int {
	c.Helper()
	if err := cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		c.Fatalf("%q: %v", cmd.Args, err)
	}
	return cmd.ProcessState.ExitCode()
}

// ok returns the output of a tiffin that must succeed with nothing to remark.
func (c *cli) ok(args ...string) string {
	c.Helper()
	got := c.run(args...)
	if got.code != 0 || got.stderr != "" {
		c.Fatalf("tiffin %q: %+v", args, got)
	}
	return got.stdout
}

// prints checks the output of a tiffin that must succeed.
func (c *cli) prints(want string, args ...string) {
	c.Helper()
	if got := c.ok(args...); got != want {
		c.Errorf("tiffin %q printed %q, want %q", args, got, want)
	}
}

// fails checks the exit code and the message of a tiffin that prints no result.
func (c *cli) fails(code int, message string, args ...string) {
	c.Helper()
	if got := c.run(args...); got.code != code || got.stdout != "" || !strings.Contains(got.stderr, message) {
		c.Errorf("tiffin %q: %+v, want code %d and %q on stderr", args, got, code, message)
	}
}

func (c *cli) decode(v any, args ...string) {
	c.Helper()
	c.check(json.Unmarshal([]byte(c.ok(args...)), v))
}

func (c *cli) create(flags ...string) string {
	c.Helper()
	return strings.TrimSuffix(c.ok(append([]string{"create"}, flags...)...), "\n")
}

func (c *cli) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// write makes a file, and its parents, in the working directory.
func (c *cli) write(name, content string) {
	c.Helper()
	name = filepath.Join(c.dir, name)
	c.check(os.MkdirAll(filepath.Dir(name), 0o755))
	c.check(os.WriteFile(name, []byte(content), 0o644))
}

// holds checks a file in the working directory.
func (c *cli) holds(name, want string) {
	c.Helper()
	if got, err := os.ReadFile(filepath.Join(c.dir, name)); err != nil || string(got) != want {
		c.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func (c *cli) eventually(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

// leftNothing checks that no sandbox lives, and that none awaits a sweep.
func (c *cli) leftNothing() {
	c.Helper()
	c.prints("", "ls", "-q", "--all")
	c.prints("", "prune")
}

// A transcript is output that a test reads while it is written.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	return len(p), nil
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}

func (c *cli) await(out *transcript, text string) {
	c.Helper()
	defer func() {
		if c.Failed() {
			c.Logf("the output so far: %q", out)
		}
	}()
	c.eventually(fmt.Sprintf("%q is printed", text), func() bool { return strings.Contains(out.String(), text) })
}

// background starts a tiffin, and waits until its command prints "ready".
func (c *cli) background(args ...string) (*exec.Cmd, *transcript) {
	c.Helper()
	cmd, out := c.command(args...), new(transcript)
	cmd.Stdout, cmd.Stderr = out, out
	c.start(cmd)
	c.await(out, "ready")
	return cmd, out
}

// piped starts a tiffin, and reads only the first byte of its output.
func (c *cli) piped(args ...string) (cmd *exec.Cmd, stdout io.Closer, stderr *transcript) {
	c.Helper()
	cmd, stderr = c.command(args...), new(transcript)
	cmd.Stderr = stderr
	pipe, err := cmd.StdoutPipe()
	c.check(err)
	c.start(cmd)
	_, err = pipe.Read(make([]byte, 1))
	c.check(err)
	return cmd, pipe, stderr
}
