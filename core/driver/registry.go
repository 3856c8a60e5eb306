package driver

import (
	"maps"
	"slices"
	"sync"
)

var registry struct {
	sync.RWMutex
	adapters map[string]Adapter
}

// Register makes an adapter available by its name. An adapter's package calls
// it from init. It panics if the name is taken.
func Register(adapter Adapter) {
	registry.Lock()
	defer registry.Unlock()
	name := adapter.Name()
	if _, taken := registry.adapters[name]; taken {
		panic("driver: Register called twice for " + name)
	}
	if registry.adapters == nil {
		registry.adapters = make(map[string]Adapter)
	}
	registry.adapters[name] = adapter
}

// Lookup returns the adapter registered under name.
func Lookup(name string) (Adapter, bool) {
	registry.RLock()
	defer registry.RUnlock()
	adapter, ok := registry.adapters[name]
	return adapter, ok
}

// Names returns the names of the registered adapters, sorted.
func Names() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.adapters))
}
