//go:build linux

package remote_test

import (
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/core/drivertest"
	"github.com/tiffin-sandbox/tiffin/internal/testing/serverrig"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// The tests of adapters/kubernetes run the suite through a server on that backend.
func TestConformance(t *testing.T) {
	testrig.Client(t) // skips where there are no namespaces
	drivertest.Run(t, local.Adapter{}, drivertest.Options{
		Image: "host", Open: serverrig.OpenRemote, Skip: serverrig.NotThroughServer,
	})
}
