package procs

import (
	"math/rand/v2"
	"testing"
)

// Each byte's value and stream follow from its offset, so any slip shows.
func byteAt(offset int64) byte   { return byte(offset % 251) }
func stderrAt(offset int64) bool { return offset/70_001%3 == 0 }

func fillLog(l *log, total int64) {
	random := rand.New(rand.NewPCG(1, 2))
	for offset := int64(0); offset < total; {
		var chunk []byte
		stderr := stderrAt(offset)
		for size := 1 + random.IntN(readSize); len(chunk) < size && offset < total && stderrAt(offset) == stderr; offset++ {
			chunk = append(chunk, byteAt(offset))
		}
		l.write(chunk, stderr)
	}
	l.finish()
}

func checkLog(t *testing.T, l *log, c *cursor, from, total int64) {
	t.Helper()
	for data, stderr := l.next(c, -1, nil); len(data) > 0; data, stderr = l.next(c, -1, data[:0]) {
		for _, b := range data {
			if b != byteAt(from) || stderr != stderrAt(from) {
				t.Fatalf("at %d: got %d with stderr = %t", from, b, stderr)
			}
			from++
		}
	}
	if from != total {
		t.Errorf("the output ended at %d, not %d", from, total)
	}
}

func TestLogWaitsForItsReader(t *testing.T) {
	const total = 3*retained + 17
	l := newLog()
	c, _, _ := l.open("reader", 0)
	go fillLog(l, total)
	checkLog(t, l, c, 0, total)
}

func TestLogKeepsTheEndForALateReader(t *testing.T) {
	const total = 2*retained + 17
	l := newLog()
	fillLog(l, total)
	c, at, _ := l.open("reader", 0)
	if at != total-retained || len(l.ring) != retained {
		t.Fatalf("the log starts at %d and holds %d bytes", at, len(l.ring))
	}
	checkLog(t, l, c, at, total)
}

func TestLogCountsItsChangesOfStream(t *testing.T) {
	const writes = 1000
	l := newLog()
	for i := range writes {
		l.write([]byte{0}, i%2 == 0)
	}
	if got, want := l.size(), writes+8*(writes-1); got < want {
		t.Errorf("the size is %d, but the log holds %d bytes", got, want)
	}
}
