package relay

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func index(t *testing.T, data []byte) *Earlier {
	t.Helper()
	earlier, err := IndexEarlier(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	if err != nil {
		t.Fatal(err)
	}
	return earlier
}

func TestDeltaHasOnlyWhatChanged(t *testing.T) {
	old := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(old)
	earlier := index(t, old)
	for name, c := range map[string]struct {
		data    []byte
		maxSize int
	}{
		"the same":     {old, 1 << 10},
		"an insertion": {slices.Concat(old[:1000], []byte("new"), old[1000:]), maxChunk},
		"a move":       {slices.Concat(old[5<<20:], old[:5<<20]), 3 * maxChunk},
		"nothing":      {nil, 0},
		"all new":      {make([]byte, 1<<20), 1<<20 + 1<<10},
	} {
		var delta, restored bytes.Buffer
		err := WriteDelta(&delta, earlier.Hashes, func(w io.Writer) error { _, err := w.Write(c.data); return err })
		if err != nil || delta.Len() > c.maxSize {
			t.Errorf("%s: the delta has %d bytes (%v), want at most %d", name, delta.Len(), err, c.maxSize)
		}
		if err := earlier.Apply(&restored, &delta); err != nil || !bytes.Equal(restored.Bytes(), c.data) {
			t.Errorf("%s: it restores %d other bytes (%v)", name, restored.Len(), err)
		}
	}
}

func TestDeltaPassesOnAFailure(t *testing.T) {
	err := WriteDelta(io.Discard, nil, func(io.Writer) error { return io.ErrUnexpectedEOF })
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestBadDeltas(t *testing.T) {
	earlier := index(t, []byte("one chunk"))
	for name, number := range map[string]int64{"no such chunk": 1, "too long": -1 << 63, "cut short": -5} {
		if err := earlier.Apply(io.Discard, bytes.NewReader(binary.AppendVarint(nil, number))); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
