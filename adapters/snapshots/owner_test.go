//go:build linux

package snapshots_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// ownerVariable holds a state folder and a step, one a line, in a copy of the test program
// that makes an ephemeral sandbox and is killed at that step.
const ownerVariable = "TIFFIN_TEST_OWNER"

// A mortalRestarter is a mortal that keeps its disks, and can also be killed in a stop.
type mortalRestarter struct{ mortal }

func (m *mortalRestarter) Open(ctx context.Context, host driver.Host) (driver.Driver, error) {
	_, err := m.mortal.Open(ctx, host)
	return m, err
}

func (m *mortalRestarter) Stop(ctx context.Context, id string) error {
	m.reach("stopped")
	return m.Driver.(driver.Restarter).Stop(ctx, id)
}

func (m *mortalRestarter) Start(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	return m.Driver.(driver.Restarter).Start(ctx, spec)
}

// The guest has ended its workload at these steps, and waits for its owner to switch it off.
func TestKilledOwner(t *testing.T) {
	if home, step, ok := strings.Cut(os.Getenv(ownerVariable), "\n"); ok {
		ctx := t.Context()
		client := must(core.Open(ctx, core.Options{Adapter: &mortalRestarter{mortal{last: step}}, Home: home}))(t)
		sb := must(client.Create(ctx, core.Spec{Ephemeral: true}))(t)
		if step == "stopped" {
			t.Fatal(sb.Stop(ctx))
		}
		t.Fatal(sb.Rollback(ctx, must(sb.Checkpoint(ctx))(t).ID))
	}
	t.Parallel()
	for _, step := range []string{"halted", "stopped"} {
		t.Run(step, func(t *testing.T) {
			client := testrig.Client(t)
			owner := exec.CommandContext(t.Context(), must(os.Executable())(t), "-test.run=^TestKilledOwner$")
			owner.Env = append(os.Environ(), ownerVariable+"="+client.Home()+"\n"+step)
			if output, err := owner.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
				t.Fatalf("the owner was to be killed, and gave %v:\n%s", err, output)
			}

			deadline := time.Now().Add(time.Minute)
			for len(must(client.ListAll(t.Context(), nil))(t)) > 0 {
				if time.Now().After(deadline) {
					t.Fatal("the sandbox outlived its owner")
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
}
