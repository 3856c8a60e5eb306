package engine

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/network/policy"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// rewrite changes a record as anyone with rights in the runtime can.
func (k *cluster) rewrite(t *testing.T, id string, change func(*state.Record)) {
	t.Helper()
	data, _ := k.ReadRecord(t.Context(), id)
	record, err := state.DecodeRecord(data)
	if err != nil {
		t.Fatal(err)
	}
	change(record)
	data, _ = state.EncodeRecord(record)
	k.records.Store(id, string(data))
}

// wantAllowed compares what sb's gateway would let through, of a few destinations.
func wantAllowed(t *testing.T, when string, sb control.Sandbox, want string) {
	t.Helper()
	// A handle that has cached nothing yet reads the record as it is now.
	fresh, _, err := sb.(*handle).engine.openHandle(t.Context(), sb.ID())
	if err != nil {
		t.Fatal(err)
	}
	defer fresh.Close()
	rules, err := fresh.network.Policy(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var allowed []string
	for _, name := range []string{"a.test", "b.test", "denied.test", policy.HostName} {
		if rules.Name(name, 80) == nil {
			allowed = append(allowed, name)
		}
	}
	if rules.Address(netip.MustParseAddrPort("10.0.0.1:80"), true, nil) == nil {
		allowed = append(allowed, "10.0.0.1")
	}
	if got := strings.Join(allowed, " "); got != want {
		t.Errorf("%s: allowed %q, want %q", when, got, want)
	}
}

// gatewayCalls is a guest that takes a gateway, and sends it no traffic.
var gatewayCalls = map[string]func(*wire.Stream){
	wire.Gateway.Name: func(s *wire.Stream) {
		_ = s.Send(wire.Attached{})
		_, _, _ = s.Next()
	},
	wire.Accept.Name: func(s *wire.Stream) { _, _, _ = s.Next() },
}

func TestKeptRecordCannotWidenTheNetwork(t *testing.T) {
	k, ctx := new(cluster), t.Context()
	k.Calls = gatewayCalls
	sb, err := k.machine(t).Create(ctx, control.Spec{Network: control.Network{Allow: []string{"a.test", "denied.test"}, Deny: []string{"denied.test"}}})
	if err != nil {
		t.Fatal(err)
	}
	wantAllowed(t, "at first", sb, "a.test")

	k.rewrite(t, sb.ID(), func(r *state.Record) {
		wide := control.Network{Public: true, Allow: []string{policy.HostName + ":80", "10.0.0.0/8"}}
		r.Network = state.Network{Network: wide, Revision: 7}
	})
	wantAllowed(t, "rewritten", sb, "a.test")
	if _, err := sb.Renew(ctx, time.Hour); err != nil {
		t.Fatal(err)
	}
	if err := sb.UpdateNetwork(ctx, func(n *control.Network) { n.Allow = append(n.Allow, "b.test") }); err != nil {
		t.Fatal(err)
	}
	wantAllowed(t, "added to here", sb, "a.test b.test")

	fork, err := sb.Fork(ctx, 1, control.ForkOptions{})
	if err != nil {
		t.Fatal(err)
	}
	wantAllowed(t, "forked", fork[0], "a.test b.test")

	other, err := k.machine(t).Connect(ctx, sb.ID())
	if err != nil {
		t.Fatal(err)
	}
	wantAllowed(t, "on a machine that only connected", other, "")
	if err := other.UpdateNetwork(ctx, func(n *control.Network) { *n = control.Network{Allow: []string{"b.test", "10.0.0.1"}} }); err != nil {
		t.Fatal(err)
	}
	wantAllowed(t, "on the machine that set it", other, "b.test 10.0.0.1")
	wantAllowed(t, "set elsewhere", sb, "b.test")
}

func TestKeptRecordCannotNameHostFiles(t *testing.T) {
	k := new(cluster)
	sb := mustCreate(t, k.machine(t))
	for image, toolchains := range map[string]bool{"dir:/": false, "archive:/x.tar": false, "host": false, "fake": true} {
		k.rewrite(t, sb.ID(), func(r *state.Record) { r.Image, r.Toolchains = driver.ParseImage(image), toolchains })
		wantError(t, errOf(sb.Checkpoint(t.Context())), fault.Permission, "altered")
	}
}

// A gateway caches a shared record, and must still see at once what this machine sets.
func TestGatewaySeesALocalChangeAtOnce(t *testing.T) {
	k := new(cluster)
	k.Calls = gatewayCalls
	e := k.machine(t)
	sb, err := e.create(t.Context(), control.Spec{Network: control.Network{Allow: []string{"a.test"}}})
	if err != nil {
		t.Fatal(err)
	}
	if rules, err := sb.network.Policy(t.Context()); err != nil || rules.Name("a.test", 80) != nil {
		t.Fatalf("a.test is refused at first (%v)", err)
	}
	if err := sb.UpdateNetwork(t.Context(), func(n *control.Network) { n.Allow = nil }); err != nil {
		t.Fatal(err)
	}
	if rules, err := sb.network.Policy(t.Context()); err != nil || rules.Name("a.test", 80) == nil {
		t.Errorf("a.test is still allowed (%v)", err)
	}
}
