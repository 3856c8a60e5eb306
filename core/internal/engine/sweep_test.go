package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/testing/fakedriver"
)

func overwriteRecord(t *testing.T, c *Engine, id, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(c.opts.Home, "sandboxes", id+".json"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func wantIDs(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestSweep(t *testing.T) {
	f := new(fakedriver.Driver)
	c, ctx := openFake(t, f), t.Context()
	create := func() string { return mustCreate(t, c).ID() }
	live, dead, vanished, expired, damaged, future, orphan := create(), create(), create(), create(), create(), create(), state.NewSandboxID()
	f.SetMachine(dead, false)
	f.SetMachine(orphan, true)
	overwriteRecord(t, c, damaged, `{"version":1,"id":`)
	overwriteRecord(t, c, future, `{"version":99,"backend":{"a":"new shape"}}`)
	expire(t, c, expired)
	if err := f.Destroy(ctx, vanished); err != nil {
		t.Fatal(err)
	}

	if infos, err := c.List(ctx, nil, false); err != nil || len(infos) != 1 || infos[0].ID != live {
		t.Errorf("List: %+v, %v", infos, err)
	}
	wantError(t, errOf(c.Connect(ctx, dead)), fault.Lost)
	wantError(t, errOf(c.Connect(ctx, expired)), fault.Lost, "expired")
	wantError(t, errOf(c.Connect(ctx, damaged)), fault.Invalid, damaged, "files are kept")
	wantError(t, errOf(c.Connect(ctx, future)), fault.Unsupported, "upgrade")

	swept, err := c.Sweep(ctx)
	if err != nil {
		t.Fatal(err)
	}
	wantIDs(t, "swept", swept, dead, vanished, expired, orphan)
	wantIDs(t, "machines", f.IDs(), live, damaged, future)
	wantError(t, errOf(c.Connect(ctx, expired)), fault.NotFound, "expired")

	if swept, err = c.Prune(ctx); err != nil || len(swept) != 0 {
		t.Errorf("Prune: %v, %v", swept, err)
	}
	wantError(t, trailError(ctx, c, expired), fault.NotFound)
	if err := errors.Join(trailError(ctx, c, live), trailError(ctx, c, future)); err != nil {
		t.Errorf("Prune took the trail of a sandbox that lives: %v", err)
	}
}

func TestSweepWaitsOutABriefLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := new(fakedriver.Driver)
		c := openFake(t, f)
		brief, long := mustCreate(t, c).ID(), mustCreate(t, c).ID()
		synctest.Wait() // for the sweeps that the bubble's clock makes due
		for id, held := range map[string]time.Duration{brief: lockGrace / 2, long: time.Minute} {
			unlock, err := c.dir.TryLock(id)
			if err != nil {
				t.Fatal(err)
			}
			time.AfterFunc(held, unlock)
			f.SetMachine(id, false)
		}
		swept, err := c.Sweep(t.Context())
		if err != nil {
			t.Error(err)
		}
		wantIDs(t, "swept", swept, brief)
		time.Sleep(time.Minute)
	})
}

func TestSweepSparesASlowCreate(t *testing.T) {
	f := new(fakedriver.Driver)
	c := openFake(t, f)
	f.OnCreate = func(driver.Spec) error {
		swept, err := c.Prune(t.Context())
		wantIDs(t, "swept", swept)
		return err
	}
	id := mustCreate(t, c).ID()
	wantIDs(t, "machines", f.IDs(), id)
}

// A client died in Create, and the next one has another backend.
func TestSweepFindsAnAbandonedCreateElsewhere(t *testing.T) {
	other := &fakedriver.Driver{Backend: "abandoned-" + state.NewSandboxID()}
	driver.Register(other)
	c := openFake(t, new(fakedriver.Driver))
	maker := open(t, Options{Backend: other.Backend, Home: c.opts.Home})
	id := mustCreate(t, maker).ID()
	if err := os.Remove(filepath.Join(c.opts.Home, "sandboxes", id+".json")); err != nil {
		t.Fatal(err)
	}

	swept, err := c.Prune(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	wantIDs(t, "swept", swept, id)
	wantIDs(t, "machines", other.IDs())
	if left, _ := c.dir.IDs(); len(left) > 0 {
		t.Errorf("the state folder still has %v", left)
	}
}

func TestSilentRuntimeLosesNothing(t *testing.T) {
	f := new(fakedriver.Driver)
	c := openFake(t, f)
	id := mustCreate(t, c).ID()
	f.ListErr = fault.Unavailable
	wantError(t, errOf(c.Prune(t.Context())), fault.Unavailable)
	wantIDs(t, "machines", f.IDs(), id)
	if infos, err := c.List(t.Context(), nil, false); err != nil || len(infos) != 1 {
		t.Errorf("List: %+v, %v", infos, err)
	}
}

func TestCreateSweepsWhenDue(t *testing.T) {
	f := new(fakedriver.Driver)
	c := openFake(t, f)
	f.SetMachine(state.NewSandboxID(), true)
	long := time.Now().Add(-2 * sweepInterval)
	if err := os.Chtimes(filepath.Join(c.opts.Home, "swept"), long, long); err != nil {
		t.Fatal(err)
	}
	id := mustCreate(t, c).ID()
	c.sweeps.Wait()
	wantIDs(t, "machines", f.IDs(), id)
}

// trailError returns the error of reading a sandbox's trail.
func trailError(ctx context.Context, e *Engine, id string) error {
	for _, err := range e.Audit(ctx, id, 0) {
		if err != nil {
			return err
		}
	}
	return nil
}
