package core

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
)

func overwriteRecord(t *testing.T, c *Client, id, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(c.Home(), "sandboxes", id+".json"), []byte(text), 0o600); err != nil {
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
	f := new(fake)
	c, ctx := f.client(t), t.Context()
	create := func() string { return mustCreate(t, c).ID() }
	live, dead, vanished, expired, damaged, future, orphan := create(), create(), create(), create(), create(), create(), newID()
	f.set(dead, false)
	f.set(orphan, true)
	overwriteRecord(t, c, damaged, `{"version":1,"id":`)
	overwriteRecord(t, c, future, `{"version":99,"backend":{"a":"new shape"}}`)
	record, err := c.store.Read(expired)
	if err != nil {
		t.Fatal(err)
	}
	record.ExpiresAt = time.Now().Add(-time.Second)
	if err := errors.Join(c.store.Write(record), f.Destroy(ctx, vanished)); err != nil {
		t.Fatal(err)
	}

	if infos, err := c.List(ctx, nil); err != nil || len(infos) != 1 || infos[0].ID != live {
		t.Errorf("List: %+v, %v", infos, err)
	}
	wantError(t, errOf(c.Connect(ctx, dead)), ErrLost)
	wantError(t, errOf(c.Connect(ctx, expired)), ErrLost, "expired")
	wantError(t, errOf(c.Connect(ctx, damaged)), ErrInvalid, "tiffin prune")
	wantError(t, errOf(c.Connect(ctx, future)), ErrUnsupported, "upgrade")

	swept, err := c.Sweep(ctx)
	if err != nil {
		t.Fatal(err)
	}
	wantIDs(t, "swept", swept, dead, vanished, expired, damaged, orphan)
	wantIDs(t, "machines", f.ids(), live, future)
	wantError(t, errOf(c.Connect(ctx, expired)), ErrNotFound, "expired")

	if swept, err = c.Prune(ctx); err != nil || len(swept) != 0 {
		t.Errorf("Prune: %v, %v", swept, err)
	}
	wantError(t, errOf(c.Audit(ctx, expired)), ErrNotFound)
	if err := errors.Join(errOf(c.Audit(ctx, live)), errOf(c.Audit(ctx, future))); err != nil {
		t.Errorf("Prune took the trail of a sandbox that lives: %v", err)
	}
}

func TestSweepWaitsOutABriefLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := new(fake)
		c := f.client(t)
		brief, long := mustCreate(t, c).ID(), mustCreate(t, c).ID()
		synctest.Wait() // for the sweeps that the bubble's clock makes due
		for id, held := range map[string]time.Duration{brief: lockGrace / 2, long: time.Minute} {
			unlock, err := c.store.TryLock(id)
			if err != nil {
				t.Fatal(err)
			}
			time.AfterFunc(held, unlock)
			f.set(id, false)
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
	f := new(fake)
	c := f.client(t)
	f.onCreate = func(driver.Spec) error {
		swept, err := c.Prune(t.Context())
		wantIDs(t, "swept", swept)
		return err
	}
	id := mustCreate(t, c).ID()
	wantIDs(t, "machines", f.ids(), id)
}

// A client died in Create, and the next one has another backend.
func TestSweepFindsAnAbandonedCreateElsewhere(t *testing.T) {
	other := &fake{name: "abandoned-" + newID()}
	driver.Register(other)
	c := new(fake).client(t)
	maker, err := Open(t.Context(), Options{Backend: other.name, Home: c.Home()})
	if err != nil {
		t.Fatal(err)
	}
	defer maker.Close()
	id := mustCreate(t, maker).ID()
	if err := os.Remove(filepath.Join(c.Home(), "sandboxes", id+".json")); err != nil {
		t.Fatal(err)
	}

	swept, err := c.Prune(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	wantIDs(t, "swept", swept, id)
	wantIDs(t, "machines", other.ids())
	if left, _ := c.store.IDs(); len(left) > 0 {
		t.Errorf("the state folder still has %v", left)
	}
}

func TestSilentRuntimeLosesNothing(t *testing.T) {
	f := new(fake)
	c := f.client(t)
	id := mustCreate(t, c).ID()
	f.listErr = ErrUnavailable
	wantError(t, errOf(c.Prune(t.Context())), ErrUnavailable)
	wantIDs(t, "machines", f.ids(), id)
	if infos, err := c.List(t.Context(), nil); err != nil || len(infos) != 1 {
		t.Errorf("List: %+v, %v", infos, err)
	}
}

func TestCreateSweepsWhenDue(t *testing.T) {
	f := new(fake)
	c := f.client(t)
	f.set(newID(), true)
	long := time.Now().Add(-2 * sweepInterval)
	if err := os.Chtimes(filepath.Join(c.Home(), "swept"), long, long); err != nil {
		t.Fatal(err)
	}
	id := mustCreate(t, c).ID()
	c.sweeps.Wait()
	wantIDs(t, "machines", f.ids(), id)
}
