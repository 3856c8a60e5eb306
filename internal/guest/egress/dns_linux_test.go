package egress

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// Another parser must read each query as this one does, and its answer as meant.
func FuzzQuery(f *testing.F) {
	f.Add([]byte("id\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03WWW\x07example\x00\x00\x01\x00\x01"))
	f.Add([]byte("id\x01\x20\x00\x01\x00\x00\x00\x00\x00\x01\x01a\x00\x00\x1c\x00\x01\x00\x00\x29\x10\x00\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("id\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01"))
	f.Add([]byte("id\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03a.b\x00\x00\x01\x00\x01"))
	f.Add([]byte("id\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00" + strings.Repeat("\x01a", 128) + "\x00\x00\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		q, ok := parseQuery(packet)
		if !ok {
			return
		}
		answer := q.answer(codeOK, standIns)
		var m dnsmessage.Message
		if err := m.Unpack(answer); err != nil || !m.Response || !bytes.Equal(answer[:2], packet[:2]) || len(m.Questions) != 1 || len(m.Answers) != 1 {
			t.Fatalf("the answer reads as %+v, %v", m, err)
		}
		asked, given := m.Questions[0], m.Answers[0]
		if strings.ToLower(asked.Name.String()) != q.name+"." || uint16(asked.Type) != q.kind {
			t.Errorf("%v was read as %q of type %d", asked, q.name, q.kind)
		}
		if a, ok := given.Body.(*dnsmessage.AResource); !ok || a.A != standIns.As4() || given.Header.Name != asked.Name {
			t.Errorf("the answer is %v", given)
		}
	})
}
