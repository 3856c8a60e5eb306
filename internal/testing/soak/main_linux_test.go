package soak

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var (
	full = flag.Bool("full", false, "run the full form")
	seed = flag.Uint64("seed", 1, "seed of the random moments")
)

// roleVariable holds a role, in a copy of the test program that is there to be killed.
const roleVariable = "TIFFIN_SOAK_ROLE"

// A role is a server if it has a Socket, and otherwise a program that uses core.
type role struct {
	Home, Socket string
	// Docker and Image are for a server of the docker backend.
	Docker, Image string
	// Drops makes a server's streams to its guests break.
	Drops bool
	// Quota is a server's for each key, or zero for none.
	Quota int64
	// Sandbox is one that a program stops, wakes and rolls back, in place of making its own.
	// Written is how many files that has so far.
	Sandbox string
	Written int
	Seed    uint64
}

func TestMain(m *testing.M) {
	if text := os.Getenv(roleVariable); text != "" {
		fmt.Fprintln(os.Stderr, play(text))
		os.Exit(1)
	}
	// What a killed child leaves behind stays among this process's descendants,
	// apart from any other program's sandboxes.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func play(text string) error {
	var r role
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return err
	}
	if r.Socket != "" {
		return r.serve(context.Background())
	}
	return r.work(context.Background())
}

// A child is a process that plays a role, and has said that it is ready.
type child struct {
	pid   int
	lines *bufio.Scanner // the rest of its output
	kill  func()         // returns once it is dead
}

func startChild(t *testing.T, r role) *child {
	t.Helper()
	output, input, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _ = output.Close() })
	cmd := exec.Command(get(os.Executable())(t))
	cmd.Env = append(os.Environ(), roleVariable+"="+string(get(json.Marshal(r))(t)), "GORACE=halt_on_error=1")
	cmd.Stdout, cmd.Stderr = input, t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	err = cmd.Start()
	_ = input.Close()
	must(t, err)

	c := &child{pid: cmd.Process.Pid, lines: bufio.NewScanner(output)}
	c.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			t.Errorf("a child ended by itself: %v", err)
		}
	})
	t.Cleanup(c.kill)
	if !c.lines.Scan() {
		t.Fatal("a child did not start")
	}
	return c
}

// size returns a count for the form that is being run.
func size(short, long int) int {
	if *full {
		return long
	}
	return short
}

// bounded returns a context that ends a test which hangs.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(size(5, 20))*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func newRandom(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, stream)) }

// upTo returns a random time under limit.
func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

// eventually waits for check to pass, and fails the test with its last complaint.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	err := check()
	for deadline := time.Now().Add(3 * time.Minute); err != nil && time.Now().Before(deadline); err = check() {
		time.Sleep(50 * time.Millisecond)
	}
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func get[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func errOf[T any](_ T, err error) error { return err }
