// Package distro runs the sandboxes of package jail for a host that is outside
// this Linux system, and can only start programs in it: Windows, with a WSL
// distribution that holds nothing else.
//
// The host starts "tiffin-guest distro" as root and sends a Request, as a line of
// JSON. The answer is Magic and a Reply, as another. Under Root are:
//
//	installer               the first guest, which installs the others
//	guests/NAME             a guest for each version of Tiffin
//	keeper                  locked by the process that keeps the system up
//	homes/HOME/sandboxes/ID a jail's folder
//	homes/HOME/images/KEY   an image's files, and the scaffold that goes on top; or a layer's
//	homes/HOME/volumes/NAME a volume
package distro

import "time"

// Paths in the distribution.
const (
	Root      = "/tiffin"
	Installer = Root + "/installer"
	Guests    = Root + "/guests"
)

// The guest's subcommands.
const (
	// CmdServe answers a Request.
	CmdServe = "distro"
	// CmdKeepAlive lasts as long as any sandbox runs, unless another already does.
	CmdKeepAlive = "distro-keep"
	// CmdInstall takes a name and a SHA-256 sum, and puts its input in Guests.
	// Every later version calls it on an old Installer, so it must never change.
	CmdInstall = "distro-install"
)

// Magic starts a reply.
const Magic = "\x00tiffin distro\n"

// An Op is what a Request asks for.
type Op string

// The operations.
const (
	// Create, Start and Dial go on to join the host's streams to the sandbox's guest.
	Create Op = "create"
	Start  Op = "start"
	Dial   Op = "dial"

	List    Op = "list"
	Stop    Op = "stop"
	Measure Op = "measure"
	Destroy Op = "destroy"
	// Unpack is followed by an image's files or a layer, as a tar stream. They count as whole
	// only when a Create names them as Staged.
	Unpack Op = "unpack"
	// Prune removes the images and layers that are neither in use nor in Keep.
	Prune Op = "prune"

	CreateVolume Op = "create-volume"
	Volumes      Op = "volumes"
	RemoveVolume Op = "remove-volume"
)

// A Request is one call. Each of its names is one part of a path.
type Request struct {
	Op Op
	// Home tells one state folder's things from another's.
	Home string
	// Name is a sandbox's id, or a volume's name.
	Name string

	// Image is the key of an image, and Layers are those of a snapshot's layers, oldest
	// first. The last Inherited of them come after the baseline.
	Image     string
	Layers    []string
	Inherited int
	// Staged has, by key, what calls of Unpack have made.
	Staged map[string]string
	Keep   []string
	// Sandboxes and Volumes are what to Measure.
	Sandboxes, Volumes []string
	Mounts             []Mount
	Limits             Limits
	// InMemory keeps the sandbox's files there, which enforces Limits.Disk.
	InMemory bool
}

// A Mount shows a volume.
type Mount struct {
	Volume, SubPath, Target string
	Writable                bool
}

// Limits has the fields of driver.Limits.
type Limits struct {
	Memory int64
	CPUs   float64
	PIDs   int
	Disk   int64
}

// A Reply answers a Request.
type Reply struct {
	// Code is the class of Error.
	Code, Error string

	// Missing are keys that Unpack must be given first. If there are any, Create did nothing.
	Missing []string
	Staged  string
	// Gaps say why each limit does not hold.
	Gaps struct{ Memory, CPUs, PIDs, Disk string }
	// InMemory says that the sandbox's files are, and go with it.
	InMemory bool
	// SandboxSizes and VolumeSizes answer Measure, in bytes.
	SandboxSizes, VolumeSizes map[string]int64
	// Unkept says that sandboxes run, and that CmdKeepAlive does not.
	Unkept bool
	// Entries are sandboxes or volumes.
	Entries []Entry
}

// An Entry is a sandbox or a volume.
type Entry struct {
	Name      string
	Running   bool
	CreatedAt time.Time
}
