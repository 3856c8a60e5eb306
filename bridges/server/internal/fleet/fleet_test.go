package fleet_test

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// open returns a fleet on the state folder of a client, which kills its sandboxes.
func open(t *testing.T, client *core.Client, bounds fleet.Bounds) *fleet.Fleet {
	t.Helper()
	bounds.Images = []string{"host"}
	opts := core.Options{Backend: client.Backend(), Home: client.Home(), Logger: slog.New(slog.DiscardHandler)}
	f, err := fleet.Open(t.Context(), opts, bounds)
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheLimitHoldsBeforeRunHasCounted(t *testing.T) {
	client := testrig.Client(t)
	_, err := client.Create(t.Context(), core.Spec{Labels: map[string]string{"tiffin.tenant": "one"}})
	check(t, err)
	f := open(t, client, fleet.Bounds{MaxSandboxes: 1})
	if _, err := f.Tenant("one").Create(t.Context(), core.Spec{}); !errors.Is(err, core.ErrLimit) {
		t.Fatalf("got %v, want the limit", err)
	}
}

func TestServersOnOneStateFolderShareTheLimit(t *testing.T) {
	client := testrig.Client(t)
	bounds := fleet.Bounds{MaxSandboxes: 3}
	fleets := []*fleet.Fleet{open(t, client, bounds), open(t, client, bounds)}
	var created atomic.Int32
	var creates sync.WaitGroup
	for i := range 12 {
		creates.Go(func() {
			_, err := fleets[i%2].Tenant("one").Create(t.Context(), core.Spec{})
			if err == nil {
				created.Add(1)
			} else if !errors.Is(err, core.ErrLimit) {
				t.Error(err)
			}
		})
	}
	creates.Wait()
	if created.Load() != 3 {
		t.Errorf("%d sandboxes were created, want 3", created.Load())
	}
}

func TestAStoppedSandboxNeedsASlotOnlyToWake(t *testing.T) {
	ctx := t.Context()
	tenant := open(t, testrig.Client(t), fleet.Bounds{MaxSandboxesPerKey: 1}).Tenant("one")
	first, err := tenant.Create(ctx, core.Spec{Name: "first"})
	check(t, err)
	check(t, tenant.Stop(ctx, "first"))
	second, err := tenant.Create(ctx, core.Spec{})
	check(t, err)
	if err := first.Start(ctx); !errors.Is(err, core.ErrLimit) {
		t.Fatalf("a wake over the limit: %v", err)
	}
	check(t, tenant.Kill(ctx, second.ID()[:6]))
	check(t, first.Start(ctx))
}

func TestNamesAreForEachTenant(t *testing.T) {
	ctx := t.Context()
	f := open(t, testrig.Client(t), fleet.Bounds{})
	for _, name := range []string{"one", "two"} {
		created, err := f.Tenant(name).Create(ctx, core.Spec{Name: "api"})
		check(t, err)
		found, err := f.Tenant(name).Peek(ctx, "api")
		check(t, err)
		if found.ID() != created.ID() {
			t.Errorf("%s found %s, want %s", name, found.ID(), created.ID())
		}
		if _, err := f.Tenant(name).ForkMany(ctx, "api", 1, core.ForkOptions{Name: "api"}); !errors.Is(err, core.ErrExists) {
			t.Errorf("a fork with a name that is taken: %v", err)
		}
		for _, ref := range []string{"api", created.ID(), created.ID()[:4], ""} {
			if _, err := f.Tenant("three").Peek(ctx, ref); !errors.Is(err, core.ErrNotFound) {
				t.Errorf("another tenant asked for %q: %v", ref, err)
			}
		}
	}
}
