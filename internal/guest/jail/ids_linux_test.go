package jail

import (
	"os/user"
	"testing"
)

func TestSubordinate(t *testing.T) {
	account := &user.User{Username: "dev", Uid: "1000"}
	for table, want := range map[string]int{
		"dev:100000:65536\n":                          100000,
		"1000:200000:65536":                           200000,
		"# ranges\r\n\r\ndev:100000:65536\r\n":        100000,
		"developer:100000:65536\ndev:165536:65536\n":  165536,
		"dev:100000:1000\ndev:300000:65536\n":         300000,
		"dev:100000:1000\nother:200000:65536\ndev:x:": 0,
	} {
		if got := subordinate(table, account); got != want {
			t.Errorf("%q: got %d, want %d", table, got, want)
		}
	}
}
