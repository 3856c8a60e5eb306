package core

import (
	"errors"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
)

// interrupted returns a sandbox whose rollback stopped with the new machine half made,
// and so with no record in a runtime that keeps them. Package adapters/snapshots
// kills a real process at each step.
func interrupted(t *testing.T, f *fake, c *Client) (sb *Sandbox, checkpoint string) {
	t.Helper()
	sb = mustCreate(t, c)
	taken, err := sb.Checkpoint(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	f.onCreate = func(driver.Spec) error {
		runtime.Goexit()
		return nil
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		t.Errorf("Rollback returned %v", sb.Rollback(t.Context(), taken.ID))
	}()
	<-stopped
	f.onCreate = nil
	return sb, taken.ID
}

func TestInterruptedRollback(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, f *fake, c *Client, sb *Sandbox, checkpoint string){
		"is finished by Connect, once that can be done": func(t *testing.T, f *fake, c *Client, sb *Sandbox, _ string) {
			f.onCreate = func(driver.Spec) error { return errors.New("no room") }
			wantError(t, errOf(c.Connect(t.Context(), sb.id)), ErrUnavailable, "interrupted", "no room")
			wantIDs(t, "machines", f.ids())
			wantError(t, errOf(sb.Metrics(t.Context())), ErrLost, "connect to it again")
			swept, err := c.Prune(t.Context())
			if listed, _ := c.List(t.Context(), nil); err != nil || len(swept) != 0 || len(listed) != 1 {
				t.Errorf("swept %v (%v) and listed %v", swept, err, listed)
			}
			f.onCreate = nil
			wantFinished(t, f, sb, errOf(c.Connect(t.Context(), sb.id)))
		},
		"is finished by a renewal": func(t *testing.T, f *fake, _ *Client, sb *Sandbox, _ string) {
			wantFinished(t, f, sb, errOf(sb.Renew(t.Context(), time.Hour)))
		},
		"can be repeated": func(t *testing.T, f *fake, _ *Client, sb *Sandbox, checkpoint string) {
			wantFinished(t, f, sb, sb.Rollback(t.Context(), checkpoint))
		},
		"ends with a kill": func(t *testing.T, f *fake, c *Client, sb *Sandbox, _ string) {
			wantEnded(t, f, sb, c.Kill(t.Context(), sb.id), "killed")
		},
		"keeps its checkpoint if it cannot be finished": func(t *testing.T, f *fake, c *Client, sb *Sandbox, checkpoint string) {
			f.onCreate = func(driver.Spec) error { return ErrNotFound }
			wantError(t, errOf(c.Connect(t.Context(), sb.id)), ErrUnavailable, "kept as snapshot "+checkpoint)
			wantEnded(t, f, sb, c.Kill(t.Context(), sb.id), "killed")
			if _, err := c.Snapshot(t.Context(), checkpoint); err != nil {
				t.Error(err)
			}
		},
		"can be finished after its checkpoint was kept": func(t *testing.T, f *fake, c *Client, sb *Sandbox, _ string) {
			f.onCreate = func(driver.Spec) error { return ErrNotFound }
			wantError(t, errOf(c.Connect(t.Context(), sb.id)), ErrUnavailable)
			f.onCreate = nil
			wantFinished(t, f, sb, errOf(c.Connect(t.Context(), sb.id)))
		},
		"ends at its deadline": func(t *testing.T, f *fake, c *Client, sb *Sandbox, _ string) {
			record, err := c.store.Read(sb.id)
			if err != nil {
				t.Fatal(err)
			}
			record.ExpiresAt = time.Now().Add(-time.Second)
			wantEnded(t, f, sb, errors.Join(c.store.Write(record), f.Destroy(t.Context(), sb.id), errOf(c.Sweep(t.Context()))), "expired")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := new(fake)
			c := f.client(t)
			sb, checkpoint := interrupted(t, f, c)
			test(t, f, c, sb, checkpoint)
		})
		t.Run(name+" on a cluster", func(t *testing.T) {
			k := new(keeping)
			c := k.machine(t)
			sb, checkpoint := interrupted(t, &k.fake, c)
			test(t, &k.fake, c, sb, checkpoint)
		})
	}
}

func wantFinished(t *testing.T, f *fake, sb *Sandbox, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	wantIDs(t, "machines", f.ids(), sb.id)
	if record, err := sb.record(t.Context()); err != nil || record.RolledBackAt.IsZero() || sb.client.store.HasRollback(sb.id) {
		t.Errorf("the rollback is not over: %+v, %v", record, err)
	}
}

func wantEnded(t *testing.T, f *fake, sb *Sandbox, err error, reason string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, errOf(sb.client.Connect(t.Context(), sb.id)), ErrNotFound, reason)
	wantIDs(t, "machines", f.ids())
	if _, err := os.Stat(sb.client.shelf().Held(sb.id)); err == nil || sb.client.store.HasRollback(sb.id) {
		t.Error("its note or its layers are left")
	}
}
