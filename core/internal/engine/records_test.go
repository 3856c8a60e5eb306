package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/testing/fakedriver"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A cluster is a fake that keeps records, for races that a real cluster cannot be
// made to lose on demand. It claims every sandbox that has no record.
type cluster struct {
	fakedriver.Driver
	records sync.Map // id to string
	// beforeSwap, if set, runs once, between a client's read and its write.
	beforeSwap atomic.Pointer[func()]
}

func (k *cluster) Open(context.Context, driver.Host) (driver.Driver, error) { return k, nil }

func (k *cluster) List(ctx context.Context) ([]driver.Status, error) {
	list, err := k.Driver.List(ctx)
	for i := range list {
		list[i].Record, _ = k.ReadRecord(ctx, list[i].ID)
		list[i].Claimed = list[i].Record == nil
	}
	return list, err
}

func (k *cluster) Destroy(ctx context.Context, id string) error {
	k.records.Delete(id)
	return k.Driver.Destroy(ctx, id)
}

func (k *cluster) ReadRecord(_ context.Context, id string) ([]byte, error) {
	if data, ok := k.records.Load(id); ok {
		return []byte(data.(string)), nil
	}
	return nil, driver.ErrNotFound
}

func (k *cluster) SwapRecord(_ context.Context, id string, prev, next []byte) (bool, error) {
	if hook := k.beforeSwap.Swap(nil); hook != nil {
		(*hook)()
	}
	if len(prev) == 0 {
		_, taken := k.records.LoadOrStore(id, string(next))
		return !taken, nil
	}
	return k.records.CompareAndSwap(id, string(prev), string(next)), nil
}

// machine opens a client with a state folder of its own.
func (k *cluster) machine(t *testing.T) *Engine {
	t.Helper()
	return open(t, Options{Adapter: k})
}

func TestKeptRecordsAreShared(t *testing.T) {
	k, ctx := new(cluster), t.Context()
	here, there := k.machine(t), k.machine(t)
	k.OnCreate = func(driver.Spec) error {
		swept, err := there.Prune(ctx)
		wantIDs(t, "swept while it was being made", swept)
		return err
	}
	made := mustCreate(t, here)
	found, err := there.Connect(ctx, made.ID())
	if err != nil {
		t.Fatal(err)
	}
	if err := found.Pause(ctx); err != nil {
		t.Fatal(err)
	}
	for _, c := range []*Engine{here, there, k.machine(t)} {
		if infos, err := c.List(ctx, nil, false); err != nil || len(infos) != 1 || !infos[0].Paused {
			t.Errorf("List: %+v, %v", infos, err)
		}
	}
	if err := there.Kill(ctx, made.ID()); err != nil {
		t.Fatal(err)
	}
	wantError(t, errOf(here.Connect(ctx, made.ID())), fault.NotFound, "removed")
	wantError(t, errOf(made.Renew(ctx, time.Hour)), fault.Lost)
}

func TestOvertakenRenewalYields(t *testing.T) {
	var guestTTL atomic.Int64
	k, ctx := new(cluster), t.Context()
	k.OnRequest = func(op string, request []byte) {
		if renew := new(wire.RenewRequest); op == wire.Renew.Name && json.Unmarshal(request, renew) == nil {
			guestTTL.Store(int64(renew.TTL))
		}
	}
	holder := mustCreate(t, k.machine(t))
	other, err := k.machine(t).Connect(ctx, holder.ID())
	if err != nil {
		t.Fatal(err)
	}
	k.beforeSwap.Store(new(func() {
		if _, err := other.Renew(ctx, 10*time.Hour); err != nil {
			t.Error(err)
		}
		guestTTL.Store(int64(testTTL)) // as if the holder's call had arrived second
	}))
	if _, err := holder.Renew(ctx, 0); err != nil {
		t.Error(err)
	}
	record, err := holder.record(ctx)
	if err != nil || record.TTL != 10*time.Hour {
		t.Errorf("the record is %+v (%v), want the other machine's TTL", record, err)
	}
	if ttl := time.Duration(guestTTL.Load()); ttl < 9*time.Hour {
		t.Errorf("the guest ends in %s, want the acknowledged 10 hours", ttl)
	}
}

func TestSweepYieldsToALateRenewal(t *testing.T) {
	k, ctx := new(cluster), t.Context()
	sb, sweeper := mustCreate(t, k.machine(t)), k.machine(t)
	if _, err := sb.Renew(ctx, time.Hour); err != nil {
		t.Fatal(err)
	}
	id := sb.ID()
	renewed, _ := k.ReadRecord(ctx, id)
	expired := string(bytes.Replace(renewed, []byte(`"expires_at":"2`), []byte(`"expires_at":"1`), 1))

	k.records.Store(id, expired)
	k.beforeSwap.Store(new(func() { k.records.Store(id, string(renewed)) }))
	if swept, err := sweeper.Sweep(ctx); err != nil || len(swept) != 0 {
		t.Errorf("swept %v (%v) in spite of a renewal", swept, err)
	}
	k.records.Store(id, expired)
	if swept, err := sweeper.Sweep(ctx); err != nil || len(swept) != 1 {
		t.Errorf("swept %v (%v), want the expired sandbox", swept, err)
	}
}

// A sweep saw the old machine end, and a rollback has since made a new one.
func TestSweepSparesARollbackElsewhere(t *testing.T) {
	k := new(cluster)
	id, sweeper := mustCreate(t, k.machine(t)).ID(), k.machine(t)
	k.records.Delete(id)
	if reaped, err := sweeper.reap(t.Context(), sweeper.primary, id, true); reaped || err != nil {
		t.Errorf("reap: %t, %v", reaped, err)
	}
	wantIDs(t, "machines", k.IDs(), id)
}
