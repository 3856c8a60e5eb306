// Package local runs sandboxes in Linux namespaces on this machine. It needs no
// root, daemon, KVM or downloaded image.
package local

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/core/driver"
)

func init() { driver.Register(Adapter{}) }

// Adapter is the backend named "local".
type Adapter struct{}

// Name returns "local".
func (Adapter) Name() string { return "local" }

// Open checks that this machine lets the user make namespaces.
func (Adapter) Open(ctx context.Context, host driver.Host) (driver.Driver, error) {
	return open(ctx, host)
}
