package jupyter

import (
	"bufio"
	"bytes"
	"slices"
	"testing"
)

// A kernel is the workload's, so it may send anything.
func FuzzReceive(f *testing.F) {
	var whole []byte
	for _, frame := range []string{delimiter, "", `{"msg_type":"status"}`, `{"msg_id":"1"}`, "{}"} {
		whole = appendFrame(whole, flagMore, []byte(frame))
	}
	f.Add(appendFrame(whole, 0, bytes.Repeat([]byte("x"), 300)))
	f.Add([]byte("\x02\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Add([]byte("\x04\x01x\x02\x00\x00\x01\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		from := func() *socket { return &socket{in: bufio.NewReader(bytes.NewReader(data))} }
		frames, _ := from().receive()
		if len(frames) > maxFrames || len(slices.Concat(frames...)) > len(data) {
			t.Errorf("got %q", frames)
		}
		if m, err := from().answer("1"); err == nil && !bytes.Contains(data, m.content) {
			t.Errorf("got %+v", m)
		}
	})
}
