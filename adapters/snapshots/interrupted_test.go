//go:build linux

package snapshots_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// victimVariable holds a state folder, a sandbox, a checkpoint and a step, one a line,
// in a copy of the test program that is there to be killed.
const victimVariable = "TIFFIN_TEST_VICTIM"

// A mortal is the local backend in a process that is killed at one step of a rollback.
type mortal struct {
	local.Adapter
	driver.Driver
	last string
}

func (m *mortal) reach(step string) {
	if step == m.last {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}

func (m *mortal) Open(ctx context.Context, host driver.Host) (_ driver.Driver, err error) {
	m.Driver, err = m.Adapter.Open(ctx, host)
	return m, err
}

func (m *mortal) Destroy(ctx context.Context, id string) error {
	m.reach("halted")
	defer m.reach("destroyed")
	return m.Driver.Destroy(ctx, id)
}

func (m *mortal) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	machine, err := m.Driver.Create(ctx, spec)
	if m.reach("booted"); err == nil {
		machine.Conn = mortalStream{machine.Conn, m}
	}
	return machine, err
}

type mortalStream struct {
	io.ReadWriteCloser
	mortal *mortal
}

func (s mortalStream) Write(p []byte) (int, error) {
	for step, sign := range map[string]string{"restoring": "ustar", "restored": "GREETING="} {
		if strings.Contains(string(p), sign) {
			s.mortal.reach(step)
		}
	}
	return s.ReadWriteCloser.Write(p)
}

func (s mortalStream) Close() error {
	s.mortal.reach("set up")
	return s.ReadWriteCloser.Close()
}

// dieInRollback has another process start a rollback, and be killed at a step.
func dieInRollback(t *testing.T, home, id, checkpoint, step string) {
	t.Helper()
	victim := exec.CommandContext(t.Context(), must(os.Executable())(t), "-test.run=^TestKilledRollback$")
	victim.Env = append(os.Environ(), victimVariable+"="+strings.Join([]string{home, id, checkpoint, step}, "\n"))
	if output, err := victim.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
		t.Fatalf("the process was to be killed once it had %s, and gave %v:\n%s", step, err, output)
	}
}

func TestKilledRollback(t *testing.T) {
	if order := strings.Split(os.Getenv(victimVariable), "\n"); len(order) == 4 {
		client := must(core.Open(t.Context(), core.Options{Adapter: &mortal{last: order[3]}, Home: order[0]}))(t)
		t.Fatal(must(client.Connect(t.Context(), order[1]))(t).Rollback(t.Context(), order[2]))
	}
	t.Parallel()
	// Each step is that of one killed process.
	for name, steps := range map[string][]string{
		"halted":     {"halted"},
		"destroyed":  {"destroyed"},
		"booted":     {"booted"},
		"restoring":  {"restoring"},
		"restored":   {"restored"},
		"set up":     {"set up"},
		"repeatedly": {"destroyed", "restored", "halted", "booted"},
	} {
		t.Run(name, func(t *testing.T) {
			client, ctx := testrig.Client(t), t.Context()
			first := start(t, client, core.Spec{Env: map[string]string{"GREETING": "hello"}})
			sh(t, first, "printf early >f")
			id, checkpoint := first.ID(), must(first.Checkpoint(ctx))(t).ID
			sh(t, first, "printf late >f")
			for _, step := range steps {
				dieInRollback(t, client.Home(), id, checkpoint, step)
			}
			if swept, listed := must(client.Prune(ctx))(t), must(client.List(ctx, nil))(t); len(swept) != 0 || len(listed) != 1 {
				t.Fatalf("swept %v and listed %v", swept, listed)
			}
			note := filepath.Join(client.Home(), "sandboxes", id+".rollback")
			if _, err := os.Stat(note); (err != nil) != (name == "set up") {
				t.Errorf("the note after a sweep, which boots no machine: %v", err)
			}
			// An open handle finishes the rollback, and what it is told has been written must stay.
			must(0, first.Files.Write(ctx, "since", nil))(t)
			sb := must(client.Connect(ctx, id))(t)
			if _, err := os.Stat(note); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("the note after Connect: %v", err)
			}
			if got := string(must(first.Files.Read(ctx, "f"))(t)); got != "early" {
				t.Errorf("the file holds %q", got)
			}
			if _, err := sb.Files.Stat(ctx, "since"); err != nil {
				t.Errorf("the open handle's file: %v", err)
			}
			events := slices.DeleteFunc(must(client.Audit(ctx, id))(t), func(e core.Event) bool { return e.Kind != core.EventRollback })
			if len(events) != 1 {
				t.Errorf("the trail has %d rollbacks", len(events))
			}

			must(0, sb.Rollback(ctx, checkpoint))(t)
			if got := sh(t, sb, `echo "$GREETING $(cat f)"`); got != "hello early\n" {
				t.Errorf("after another rollback: %q", got)
			}
			must(0, sb.Kill(ctx))(t)
			for _, pattern := range []string{"sandboxes/*", "snapshots/*/*", "local/sandboxes/*"} {
				if left := must(filepath.Glob(filepath.Join(client.Home(), pattern)))(t); len(left) > 0 {
					t.Errorf("left behind: %v", left)
				}
			}
		})
	}
}
