// Package local runs sandboxes in Linux namespaces on this machine. It needs
// Linux 5.12 or later, and no root, daemon, KVM or downloaded image.
//
// Its images are "host", the default, which is this machine's system folders,
// "dir:PATH", a root file system in a folder, and the OCI images of package images.
// None is ever written to.
package local

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/core/driver"
)

const name = "local"

func init() { driver.Register(Adapter{}) }

// Adapter is the backend named "local".
type Adapter struct{}

// Name returns "local".
func (Adapter) Name() string { return name }

// Open checks that this machine lets the user make namespaces.
func (Adapter) Open(ctx context.Context, host driver.Host) (driver.Driver, error) {
	return open(ctx, host)
}

// InstallGuest is the fix for a system that allows user namespaces only to the
// programs that AppArmor names, as Ubuntu does from 24.04. It copies the guest at
// guestPath to /usr/local/lib/tiffin, adds a profile that names it, and returns
// the paths that it wrote. It needs root.
func InstallGuest(ctx context.Context, guestPath string) (installed []string, err error) {
	return installGuest(ctx, guestPath)
}
