package fleet

import (
	"strconv"
	"testing"
)

func TestEndedSandboxesDoNotPileUp(t *testing.T) {
	f := &Fleet{members: map[string]*member{}}
	f.add("live", "tenant", nil)
	for i := range 2 * maxRemembered {
		m := f.add(strconv.Itoa(i), "tenant", nil)
		f.retire(m)
		f.retire(m)
	}
	if oldest := strconv.Itoa(maxRemembered); len(f.members) != maxRemembered+1 || f.members[oldest] == nil || !f.members["live"].ended.IsZero() {
		t.Errorf("it knows %d sandboxes", len(f.members))
	}
}
