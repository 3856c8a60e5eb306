package drivertest_test

import (
	"testing"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/drivertest"
)

// An adapter's package has one test like this.
func ExampleRun() {
	var adapter driver.Adapter // the one under test

	_ = func(t *testing.T) {
		drivertest.Run(t, adapter, drivertest.Options{
			Image:   "busybox",
			Require: drivertest.MemoryLimit | drivertest.PIDLimit | drivertest.Users,
		})
	}
}
