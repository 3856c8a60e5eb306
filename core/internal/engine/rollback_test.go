package engine

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/testing/fakedriver"
)

// interrupted returns a sandbox whose rollback stopped with the new machine half made,
// and so with no record in a runtime that keeps them. Package adapters/snapshots
// kills a real process at each step.
func interrupted(t *testing.T, f *fakedriver.Driver, c *Engine) (sb *handle, checkpoint string) {
	t.Helper()
	sb = mustCreate(t, c)
	taken, err := sb.Checkpoint(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	f.OnCreate = func(driver.Spec) error {
		runtime.Goexit()
		return nil
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		t.Errorf("Rollback returned %v", sb.Rollback(t.Context(), taken.ID))
	}()
	<-stopped
	f.OnCreate = nil
	return sb, taken.ID
}

func TestInterruptedRollback(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, f *fakedriver.Driver, c *Engine, sb *handle, checkpoint string){
		"is finished by Connect, once that can be done": func(t *testing.T, f *fakedriver.Driver, c *Engine, sb *handle, _ string) {
			f.OnCreate = func(driver.Spec) error { return errors.New("no room") }
			wantError(t, errOf(c.Connect(t.Context(), sb.id)), fault.Unavailable, "interrupted", "no room")
			wantIDs(t, "machines", f.IDs())
			wantError(t, errOf(sb.Metrics(t.Context())), fault.Unavailable, "interrupted")
			swept, err := c.Prune(t.Context())
			if listed, _ := c.List(t.Context(), nil, false); err != nil || len(swept) != 0 || len(listed) != 1 {
				t.Errorf("swept %v (%v) and listed %v", swept, err, listed)
			}
			f.OnCreate = nil
			wantFinished(t, f, sb, errOf(c.Connect(t.Context(), sb.id)))
		},
		"is finished by a renewal": func(t *testing.T, f *fakedriver.Driver, _ *Engine, sb *handle, _ string) {
			wantFinished(t, f, sb, errOf(sb.Renew(t.Context(), time.Hour)))
		},
		"can be repeated": func(t *testing.T, f *fakedriver.Driver, _ *Engine, sb *handle, checkpoint string) {
			wantFinished(t, f, sb, sb.Rollback(t.Context(), checkpoint))
		},
		"ends with a kill": func(t *testing.T, f *fakedriver.Driver, c *Engine, sb *handle, _ string) {
			wantEnded(t, f, sb, c.Kill(t.Context(), sb.id), "killed")
		},
		"keeps its checkpoint if it cannot be finished": func(t *testing.T, f *fakedriver.Driver, c *Engine, sb *handle, checkpoint string) {
			f.OnCreate = func(driver.Spec) error { return fault.NotFound }
			wantError(t, errOf(c.Connect(t.Context(), sb.id)), fault.Unavailable, "kept as snapshot "+checkpoint)
			wantEnded(t, f, sb, c.Kill(t.Context(), sb.id), "killed")
			if _, err := c.Snapshot(t.Context(), checkpoint); err != nil {
				t.Error(err)
			}
		},
		"can be finished after its checkpoint was kept": func(t *testing.T, f *fakedriver.Driver, c *Engine, sb *handle, _ string) {
			f.OnCreate = func(driver.Spec) error { return fault.NotFound }
			wantError(t, errOf(c.Connect(t.Context(), sb.id)), fault.Unavailable)
			f.OnCreate = nil
			wantFinished(t, f, sb, errOf(c.Connect(t.Context(), sb.id)))
		},
		"ends at its deadline": func(t *testing.T, f *fakedriver.Driver, c *Engine, sb *handle, _ string) {
			expire(t, c, sb.id)
			wantEnded(t, f, sb, errors.Join(f.Destroy(t.Context(), sb.id), errOf(c.Sweep(t.Context()))), "expired")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := new(fakedriver.Driver)
			c := openFake(t, f)
			sb, checkpoint := interrupted(t, f, c)
			test(t, f, c, sb, checkpoint)
		})
		t.Run(name+" on a cluster", func(t *testing.T) {
			k := new(cluster)
			c := k.machine(t)
			sb, checkpoint := interrupted(t, &k.Driver, c)
			test(t, &k.Driver, c, sb, checkpoint)
		})
	}
}

func wantFinished(t *testing.T, f *fakedriver.Driver, sb *handle, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	wantIDs(t, "machines", f.IDs(), sb.id)
	if record, err := sb.record(t.Context()); err != nil || record.RolledBackAt.IsZero() || sb.engine.dir.HasRollback(sb.id) {
		t.Errorf("the rollback is not over: %+v, %v", record, err)
	}
}

func wantEnded(t *testing.T, f *fakedriver.Driver, sb *handle, err error, reason string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, errOf(sb.engine.Connect(t.Context(), sb.id)), fault.NotFound, reason)
	wantIDs(t, "machines", f.IDs())
	if len(sb.engine.layers.Sandboxes()) > 0 || sb.engine.dir.HasRollback(sb.id) {
		t.Error("its note or its layers are left")
	}
}
