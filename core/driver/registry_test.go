package driver

import (
	"slices"
	"testing"
)

type named struct {
	Adapter
	name string
}

func (n named) Name() string { return n.name }

func TestRegistry(t *testing.T) {
	t.Cleanup(func() { registry.adapters = nil })
	Register(named{name: "b"})
	Register(named{name: "a"})
	if got := Names(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("Names() = %v", got)
	}
	if adapter, ok := Lookup("a"); !ok || adapter.Name() != "a" {
		t.Errorf("Lookup(a) = %v, %v", adapter, ok)
	}
	if _, ok := Lookup("c"); ok {
		t.Error("found an adapter that was not registered")
	}
	defer func() {
		if recover() == nil {
			t.Error("registered a name twice")
		}
	}()
	Register(named{name: "a"})
}
