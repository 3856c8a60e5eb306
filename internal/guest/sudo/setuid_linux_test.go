package sudo

import "testing"

func TestIDsDiffer(t *testing.T) {
	const unmapped = 65534
	for mappedAt := range 4 {
		calls := 0
		get := func() int {
			calls++
			if calls > mappedAt {
				return 0
			}
			return unmapped
		}
		if idsDiffer(get, get) {
			t.Errorf("ids that are mapped after %d calls are taken for a setuid program's", mappedAt)
		}
	}
	if !idsDiffer(func() int { return 1000 }, func() int { return 0 }) {
		t.Error("a setuid program is not recognised")
	}
}
