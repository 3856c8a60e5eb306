package fleet_test

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/dockerfile"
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
	check(t, tenant.Stop(ctx, "first", ""))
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

func TestForksAndBuildsKeepToTheBounds(t *testing.T) {
	ctx, client := t.Context(), testrig.Client(t)
	f := open(t, client, fleet.Bounds{MaxSandboxesPerKey: 3, MaxSnapshots: 1})
	tenant := f.Tenant("one")
	build := func(tenant *fleet.Tenant, tag string, request dockerfile.Request) error {
		_, err := tenant.BuildDockerfile(ctx, fleet.DockerfileBuild{BuildOptions: fleet.BuildOptions{Log: func(string) {}}, Request: request, Tag: tag})
		return err
	}
	plain := dockerfile.Request{Text: "FROM host\nRUN touch /built"}
	check(t, errors.Join(build(tenant, "app", plain), build(tenant, "app", plain)))
	for name, c := range map[string]struct{ got, want error }{
		"a second snapshot":         {build(tenant, "other", plain), core.ErrLimit},
		"a folder of the host":      {build(tenant, "app", dockerfile.Request{Dir: "/etc", Text: plain.Text}), core.ErrPermission},
		"an image":                  {build(tenant, "app", dockerfile.Request{Text: "FROM host\nCOPY --from=debian / /"}), core.ErrPermission},
		"another tenant's snapshot": {build(f.Tenant("two"), "", dockerfile.Request{Text: "FROM app"}), core.ErrPermission},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
	if _, err := tenant.Create(ctx, core.Spec{Setup: "true", SetupFiles: []string{"/etc/passwd"}}); err == nil || !strings.Contains(err.Error(), "host_paths") {
		t.Errorf("a set-up file of the host: %v", err)
	}

	source, err := tenant.Create(ctx, core.Spec{Image: "app"})
	check(t, err)
	if _, err := tenant.ForkMany(ctx, source.ID(), 3, core.ForkOptions{}); !errors.Is(err, core.ErrLimit) {
		t.Errorf("forks over the limit: %v", err)
	}
	_, err = tenant.ForkMany(ctx, source.ID(), 2, core.ForkOptions{})
	check(t, err)
	if err := build(tenant, "app", plain); !errors.Is(err, core.ErrLimit) {
		t.Errorf("a build with no slot: %v", err)
	}
}
