// Package jail builds a sandbox out of Linux namespaces.
//
// It has two halves. Launch runs on the host: it starts the guest in new
// namespaces, maps its ids, makes its cgroups and sends it a plan. Enter runs in
// that guest: it makes the mounts, leaves the host's files behind and confines
// itself. The halves overlap in time, which is much of why a sandbox starts fast.
//
// A sandbox's folder on the host holds:
//
//	socket    where the guest listens; it is not in the sandbox's view
//	log       a line with the paths of its cgroups, written before they are made,
//	          and then the guest's exit message; the guest locks it while it lives
//	upper*/   what the sandbox has written, and work*/ for the overlay's own use
//	baseline  the state that its changes are counted from; see package changes
package jail

import (
	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// The guest's subcommands.
const (
	cmdEnter  = "jail"
	cmdLaunch = "launch"
	cmdUserns = "userns"
	cmdTask   = "task"
	cmdRemove = "remove"
)

// The files in a sandbox's folder.
const (
	socketFile   = "socket"
	logFile      = "log"
	baselineFile = "baseline"
	upperDir     = "upper"
	workDir      = "work"
)

// cgroupSeparator is in no path.
const cgroupSeparator = "\x00"

// fdBoot is the descriptor on which a new process hears from its parent.
const fdBoot = 3

// A Plan describes a sandbox to launch.
type Plan struct {
	ID string
	// Dir is the sandbox's folder, which Launch makes.
	Dir string
	// Restart says that Dir holds the files of an earlier run. The binds that are
	// CopyOnWrite must then be the same, and in the same places.
	Restart bool
	// Layers are the root file system, topmost first. None is ever written to.
	Layers []Source
	// Stacked is how many of the topmost Layers are a snapshot's, and so may hold changes
	// to the binds that are CopyOnWrite. Inherited of those come after the baseline.
	Stacked, Inherited int
	// Binds are mounted in order.
	Binds  []Bind
	Limits cgroup.Limits
	// Disk bounds the sandbox's files where they are kept in memory: with
	// InMemory, or if Dir's file system cannot hold an overlay.
	Disk     int64
	InMemory bool
}

// A Source is a file or folder of the host.
type Source struct {
	Path string
	// Callers marks files that the caller owns and the sandbox's root should. When
	// the caller is root, that takes an id-mapped mount.
	Callers bool
}

// Access is what a sandbox may do with a Bind.
type Access int

// The kinds of access.
const (
	ReadOnly Access = iota
	// Writable changes the host's files.
	Writable
	// CopyOnWrite keeps changes in the sandbox.
	CopyOnWrite
)

// A Bind shows a Source at Target.
type Bind struct {
	Source
	Target string
	Access Access
	// SubPath, if not empty, is the folder beneath the Source to show in its place. It is
	// made if it is missing, and no link may lead to it.
	SubPath string `json:",omitempty"`
	// Hidden are paths beneath it, relative to it, that are covered up.
	Hidden []string
	// Guarded keeps the sandbox from its sockets, as far as the kernel can.
	Guarded bool

	isDir bool // set in the guest
}

// A Report says how a sandbox's limits turned out.
type Report struct {
	// Missing says, by controller, why a limit is not enforced.
	Missing map[string]string
	// InMemory says that the sandbox's files are, so that Plan.Disk is enforced.
	InMemory bool
}

// Gaps say why each limit does not hold, and are empty for those that do.
func (r Report) Gaps() (gaps struct{ Memory, CPUs, PIDs, Disk string }) {
	gaps.Memory, gaps.CPUs, gaps.PIDs = r.Missing[cgroup.Memory], r.Missing[cgroup.CPU], r.Missing[cgroup.PIDs]
	if !r.InMemory {
		gaps.Disk = "the sandbox's files are on a disk"
	}
	return gaps
}

// A boot is what the host sends a new guest.
type boot struct {
	Plan
	// Files names the descriptors that come with the message: the socket to listen
	// on first, then the baseline, the cgroup's files, and mounts by treeName.
	Files        []string
	MaxProcesses uint64
	NoSetuid     bool
	// Cgroups are those that the workload is shown.
	Cgroups []cgroup.View
}

// locked is a guest's first message. It says that the guest holds the lock on its log, by
// which any process can find it.
type locked struct{}

// An outcome answers a boot, or a request to a launcher.
type outcome struct {
	Report
	Code, Error string
}

func outcomeOf(report Report, err error) outcome {
	if err != nil {
		return outcome{Code: fault.Code(fault.DiskFull(err)), Error: err.Error()}
	}
	return outcome{Report: report}
}

func (o outcome) err() error {
	if o.Error == "" {
		return nil
	}
	return fault.FromCode(o.Code, o.Error)
}
