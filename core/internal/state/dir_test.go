package state

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

func open(t *testing.T) *Dir {
	t.Helper()
	s, err := OpenDir(t.TempDir())
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func age(t *testing.T, path string, by time.Duration) {
	t.Helper()
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-by)))
}

// The text is what format 1 looks like on disk, and must stay readable.
func TestRecordFormat(t *testing.T) {
	const stored = `{"version":1,"id":"a","backend":"local","image":"host","workdir":"/w","labels":{"k":"v"},` +
		`"isolation":"vm","limits":{"pids":5},"enforced":{},"created_at":"2030-01-02T03:04:05Z","ttl_ns":1000000000}`
	want := &Record{
		Phase: Running, ID: "a", Backend: "local", Image: driver.ParseImage("host"), Workdir: "/w", Labels: map[string]string{"k": "v"},
		Isolation: driver.VirtualMachine, Limits: driver.Limits{PIDs: 5},
		CreatedAt: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), TTL: time.Second, HasFirstGuest: true,
	}
	if got, err := DecodeRecord([]byte(stored)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Decode: %+v, %v", got, err)
	}
	if got, err := EncodeRecord(want); err != nil || string(got) != stored {
		t.Errorf("Encode: %s, %v", got, err)
	}
}

// The text is what format 2 looks like on disk, and must stay readable.
func TestStoppedRecordFormat(t *testing.T) {
	const stored = `{"version":2,"id":"a","backend":"local","name":"n","image":"host","workdir":"/w","isolation":"vm",` +
		`"limits":{},"enforced":{},"created_at":"2030-01-02T03:04:05Z","keep_ns":5,"run":2,` +
		`"last_stop":{"at":"2030-01-02T03:04:05Z","reason":"why"},"keeps_disk":true,"stopped":true}`
	at := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	want := &Record{
		Phase: Stopped, ID: "a", Backend: "local", Name: "n", Image: driver.ParseImage("host"), Workdir: "/w",
		Isolation: driver.VirtualMachine, CreatedAt: at, Keep: 5, Run: 2, KeepsDisk: true,
		LastStop: control.Stop{At: at, Reason: "why"},
	}
	if got, err := DecodeRecord([]byte(stored)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Decode: %+v, %v", got, err)
	}
	if got, err := EncodeRecord(want); err != nil || string(got) != stored {
		t.Errorf("Encode: %s, %v", got, err)
	}
}

// The first release ended such a sandbox, though its user had given no deadline.
func TestOldLeaseEndsNothing(t *testing.T) {
	record, err := DecodeRecord([]byte(`{"version":1,"backend":"b","auto_renew":true,"expires_at":"2001-01-01T00:00:00Z"}`))
	must(t, err)
	if reason, ended := record.HasEnded(time.Now()); ended {
		t.Errorf("it has ended: %+v", reason)
	}
}

func TestStoredPhases(t *testing.T) {
	for flags, want := range map[string]Phase{
		``:                                Running,
		`,"paused":true`:                  Paused,
		`,"paused":true,"replacing":true`: Creating,
		`,"paused":true,"condemned":true`: Ended,
	} {
		record, err := DecodeRecord([]byte(`{"version":1,"backend":"b"` + flags + `}`))
		must(t, err)
		data, err := EncodeRecord(record)
		must(t, err)
		again, err := DecodeRecord(data)
		must(t, err)
		if record.Phase != want || again.Phase != want {
			t.Errorf("%s is %s, and %s once stored again; want %s", flags, record.Phase, again.Phase, want)
		}
	}
}

func TestFirstReasonForAnEndStands(t *testing.T) {
	s := open(t)
	first := Reason{Code: ReasonKilled, Message: "first"}
	must(t, errors.Join(s.End("a", first), s.End("a", Reason{Code: ReasonExpired})))
	must(t, s.writeRecord(&Record{ID: "a", Backend: "b", Phase: Running}))
	if record, err := s.Record("a"); err != nil || record.Phase != Ended || record.Reason != first {
		t.Errorf("got %+v, %v", record, err)
	}
	must(t, s.TrimEnded(func(string) bool { return false }, 0, time.Hour))
	if reason, ended := s.EndReason("a"); ended {
		t.Errorf("%+v outlasted a trim", reason)
	}
}

func TestOddRecords(t *testing.T) {
	for text, want := range map[string]error{
		`{"version":1,"backend":"b","added":true}`: nil,
		``:                                    fault.Invalid,
		`null`:                                fault.Invalid,
		"\x00\x00\x00":                        fault.Invalid,
		`{"version":1,"backend":"b"`:          fault.Invalid,
		`{"version":1}`:                       fault.Invalid,
		`{"backend":"b"}`:                     fault.Invalid,
		`{"version":3,"backend":"b"}`:         fault.Unsupported,
		`{"backend":[],"version":3}`:          fault.Unsupported,
		`{"created_at":"monday","version":3}`: fault.Unsupported,
	} {
		if _, err := DecodeRecord([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func TestLifeOfARecord(t *testing.T) {
	s := open(t)
	wantIDs := func(want ...string) {
		t.Helper()
		if ids, err := s.IDs(); err != nil || !slices.Equal(ids, want) {
			t.Errorf("IDs() = %v, %v, want %v", ids, err, want)
		}
	}
	unlock, err := s.TryLock("a")
	must(t, err)
	wantIDs("a")
	if _, err := s.Record("a"); !errors.Is(err, fault.NotFound) {
		t.Errorf("Read before Write: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := s.Lock(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a second Lock: %v", err)
	}
	must(t, s.writeRecord(&Record{ID: "a", Backend: "b"}))
	unlock()
	wantIDs("a")

	unlock, err = s.TryLock("a")
	must(t, err)
	must(t, errors.Join(s.Delete("a"), s.Delete("a")))
	unlock()
	wantIDs()
}

// With no record, each unlock removes the file that others are about to lock.
func TestLockExcludes(t *testing.T) {
	s := open(t)
	var holders atomic.Int32
	var running sync.WaitGroup
	for range 8 {
		running.Go(func() {
			for range 30 {
				unlock, err := s.Lock(t.Context(), "a")
				if err != nil {
					t.Error(err)
					return
				}
				if holders.Add(1) != 1 {
					t.Error("two hold the lock")
				}
				time.Sleep(50 * time.Microsecond)
				holders.Add(-1)
				unlock()
			}
		})
	}
	running.Wait()
}

func TestRemoveTempFiles(t *testing.T) {
	s := open(t)
	sandboxes := filepath.Join(filepath.Dir(s.sweptFile), sandboxesDir)
	for name, by := range map[string]time.Duration{".tmp-old": time.Hour, ".tmp-new": 0, "a.json": time.Hour} {
		must(t, os.WriteFile(filepath.Join(sandboxes, name), nil, 0o600))
		age(t, filepath.Join(sandboxes, name), by)
	}
	s.RemoveTempFiles(time.Minute)
	if left, _ := os.ReadDir(sandboxes); len(left) != 2 || left[0].Name() != ".tmp-new" {
		t.Errorf("left %v", left)
	}
}

func TestSweepDue(t *testing.T) {
	s := open(t)
	if !s.SweepDue(time.Minute) || s.SweepDue(time.Minute) {
		t.Error("want one sweep of a new store")
	}
	for _, by := range []time.Duration{time.Hour, -time.Hour} { // the clock may have been set back
		if age(t, s.sweptFile, by); !s.SweepDue(time.Minute) || s.SweepDue(time.Minute) {
			t.Errorf("want one sweep %s after the last", by)
		}
	}
}

func TestOpenGivesOneCause(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenDir(file); err == nil || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %q, want one line", err)
	}
}
