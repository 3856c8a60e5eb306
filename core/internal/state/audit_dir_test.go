package state

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

func openLog(t *testing.T) dirAuditLog {
	t.Helper()
	log, err := OpenAuditLog(t.TempDir())
	must(t, err)
	return log.(dirAuditLog)
}

// appendOnce adds events that have only a detail, through a writer of their own.
func appendOnce(log AuditLog, id string, details ...string) error {
	var events []control.Event
	for _, detail := range details {
		events = append(events, control.Event{Detail: detail})
	}
	w := log.Writer(id)
	return errors.Join(w.Append(events...), w.Close())
}

func readAll(log AuditLog, id string) (events []control.Event, err error) {
	for event, err := range log.Events(id, 0) {
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}

// details returns the detail of each event in a trail.
func details(log AuditLog, id string) ([]string, error) {
	events, err := readAll(log, id)
	var found []string
	for _, event := range events {
		found = append(found, event.Detail)
	}
	return found, err
}

// The text is what format 1 looks like on disk, and must stay readable.
func TestTrailFormat(t *testing.T) {
	const stored = `{"version":1,"event":{"time":"2030-01-02T03:04:05Z","kind":"exit","process":"p",` +
		`"exit":{"exit_code":137,"signal":"SIGKILL","out_of_memory":true,"duration_ns":5}}}`
	s := openLog(t)
	must(t, os.WriteFile(s.path("a"), []byte(stored), 0o600))
	want := []control.Event{{
		Time: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Kind: control.EventExit, Process: "p", Cursor: int64(len(stored)),
		Exit: &control.Exit{ExitCode: 137, Signal: control.SIGKILL, OutOfMemory: true, Duration: 5},
	}}
	if got, err := readAll(s, "a"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestTrailSurvivesDamage(t *testing.T) {
	s := openLog(t)
	if _, err := details(s, "a"); !errors.Is(err, fault.NotFound) {
		t.Errorf("no trail: %v", err)
	}
	damaged := `{"version":1,"event":{"detail":"one"}}` + "\r\n\x00\x00\n{}\n" + `{"version":1,"event":{"detail":"cut sh`
	must(t, os.WriteFile(s.path("a"), []byte(damaged), 0o600))
	forged := "two\n" + `{"version":1,"event":{"detail":"forged"}}`
	must(t, appendOnce(s, "a", forged, "three"))
	if got, err := details(s, "a"); err != nil || !slices.Equal(got, []string{"one", forged, "three"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTrailOfALaterRelease(t *testing.T) {
	s := openLog(t)
	must(t, os.WriteFile(s.path("a"), []byte(`{"event":{"new":"shape"},"version":2}`), 0o600))
	if _, err := details(s, "a"); !errors.Is(err, fault.Unsupported) {
		t.Errorf("got %v", err)
	}
}

func TestAppendsDoNotMix(t *testing.T) {
	s := openLog(t)
	var want []string
	var running sync.WaitGroup
	for letter := 'a'; letter <= 'z'; letter++ {
		event := strings.Repeat(string(letter), 20_000)
		want = append(want, event)
		running.Go(func() {
			if err := appendOnce(s, "a", event); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	got, err := details(s, "a")
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d whole events of %d (%v)", len(got), len(want), err)
	}
}

func TestTrimTrails(t *testing.T) {
	s := openLog(t)
	ages := map[string]time.Duration{"live": 9 * time.Hour, "new": 0, "older": time.Hour, "stale": 9 * time.Hour}
	for id, by := range ages {
		must(t, appendOnce(s, id, "event"))
		age(t, s.path(id), by)
	}
	for _, c := range []struct {
		keep int
		want []string
	}{{10, []string{"live", "new", "older"}}, {1, []string{"live", "new"}}, {0, []string{"live"}}} {
		must(t, s.Trim(func(id string) bool { return id == "live" }, c.keep, 5*time.Hour))
		for id := range ages {
			if _, err := details(s, id); (err == nil) != slices.Contains(c.want, id) {
				t.Errorf("keeping %d, the trail of %s: %v", c.keep, id, err)
			}
		}
	}
}

func TestTrailWriterSharesItsTrail(t *testing.T) {
	s := openLog(t)
	w := s.Writer("a").(*fileTrailWriter)
	must(t, errors.Join(w.Append(control.Event{Detail: "one"}), appendOnce(s, "a", "two"), w.Append(control.Event{Detail: "three"}), w.Close(), w.Append(control.Event{Detail: "four"})))
	if got, err := details(s, "a"); err != nil || !slices.Equal(got, []string{"one", "two", "three", "four"}) {
		t.Errorf("got %q, %v", got, err)
	}
	if w.file != nil {
		t.Error("a closed writer keeps its file open")
	}
}

func TestATrailKeepsItsLatestEvents(t *testing.T) {
	const count, perSegment = 40, segmentSize >> 20
	log := openLog(t)
	for n := range count {
		must(t, appendOnce(log, "a", strconv.Itoa(n)+" "+strings.Repeat("x", 1<<20)))
	}
	events, err := readAll(log, "a")
	must(t, err)
	if events[0].Kind != control.EventGap || len(events) <= perSegment || len(events) > 2*perSegment+1 {
		t.Fatalf("it has %d events, of which the first is a %q", len(events), events[0].Kind)
	}
	// Each cursor leads on to the next event, across the end of a segment too.
	for i, event := range events[:len(events)-1] {
		for next, err := range log.Events("a", event.Cursor) {
			must(t, err)
			if want := strconv.Itoa(count-len(events)+i+1) + " "; !strings.HasPrefix(next.Detail, want) {
				t.Fatalf("after event %d comes %.10q, want %q", i, next.Detail, want)
			}
			break
		}
	}
	must(t, log.Delete("a"))
	if left, _ := os.ReadDir(log.dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
