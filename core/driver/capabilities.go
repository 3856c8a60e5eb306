package driver

import "time"

// Capabilities are the ways in which backends differ that callers may plan around.
// The zero value describes a runtime that boots only the images of registries.
type Capabilities struct {
	// Remote says that a server runs the sandboxes, so they have none of this machine's
	// stored images, mounts or toolchains. No driver sets it.
	Remote bool

	// HostImage says that the backend boots the image "host", which is then its
	// default, and that it takes Spec.Toolchains.
	HostImage bool
	// DiskIsMemory says that a disk limit that was asked for is enforced by keeping
	// the sandbox's files in memory, so that it adds to the default memory limit.
	DiskIsMemory bool
	// StacksLayers says that the backend boots on any Spec.Layers in about the time that
	// it takes to read them once, and in no time after that.
	StacksLayers bool
	// VolumeSubPaths says that the backend honours Mount.SubPath.
	VolumeSubPaths bool
	// RuntimeIdleTimeout is how long the runtime itself waits before it stops a
	// machine that seems unused, which the driver has to prevent. Zero is never.
	RuntimeIdleTimeout time.Duration
}

// A Describer is a Driver whose Capabilities are not the zero value.
type Describer interface {
	Capabilities() Capabilities
}

// CapabilitiesOf returns a driver's capabilities.
func CapabilitiesOf(d Driver) Capabilities {
	if describer, ok := d.(Describer); ok {
		return describer.Capabilities()
	}
	return Capabilities{}
}
