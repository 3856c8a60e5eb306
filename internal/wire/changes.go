package wire

import "io/fs"

// Calls on what has changed in the root file system. Changes are counted from the
// last Mark, or with none from the image. Apply and Mark may come before Init.
var (
	// Changes sends a []Change in each Message, in the order of a walk by name.
	Changes = Op[None, None]{"changes", false}
	// Layer sends the changes as the Data of an OCI layer. It leaves out what is in the
	// layers that the driver has stacked, even if they come after the baseline.
	Layer = Op[LayerRequest, None]{"layer", false}
	// Apply takes a layer as its upload. No workload may have run.
	Apply = Op[None, None]{"apply", true}
	Mark  = Op[None, None]{"mark", true}
	// Locate describes the working directory.
	Locate = Op[None, Site]{"locate", false}
	// Ready replies whether Init has succeeded.
	Ready = Op[None, bool]{"ready", false}
	// Settings replies with what Init was given.
	Settings = Op[None, InitRequest]{"settings", false}
	// Halt is Stop for a machine that is about to be replaced. It kills the workload at
	// once, and writes nothing to the disk.
	Halt = Op[None, None]{"halt", false}
)

// A LayerRequest asks for the changes since the baseline, or since an earlier capture.
type LayerRequest struct {
	// Since, if not empty, is the Name of that capture. If the guest does not remember
	// it, the error is of class NotFound.
	Since string `json:"since,omitempty"`
	// Name is what a later request may call this one.
	Name string `json:"name,omitempty"`
}

// A Site is all that it takes to write a layer that puts files in the working directory.
type Site struct {
	// Dirs lead from the root to that directory, with no links among them. They are nil if
	// it is the root.
	Dirs []SiteDir `json:"dirs,omitempty"`
	// OnMount says that no layer can reach it.
	OnMount bool `json:"on_mount,omitempty"`
	// UID and GID are those of the sandbox's user.
	UID int `json:"uid"`
	GID int `json:"gid"`
}

// A SiteDir is one directory of a Site. Its Mode is as chmod takes it.
type SiteDir struct {
	Name Text   `json:"name"`
	Mode uint32 `json:"mode"`
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
}

// The kinds of Change.
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
)

// A Change is a path that differs. What was in a deleted folder is not listed.
type Change struct {
	Path Text   `json:"path"`
	Kind string `json:"kind"`
	// Mode is that of the file as it is, or if deleted as it was.
	Mode fs.FileMode `json:"mode"`
}

const (
	// WhiteoutPrefix starts the name of a layer's entry that deletes a file.
	WhiteoutPrefix = ".wh."
	// OpaqueName is the entry with which a layer hides all that lower layers have in a directory.
	OpaqueName = WhiteoutPrefix + WhiteoutPrefix + ".opq"
	// LiteralRecord is a PAX record on a file whose own name starts that way.
	LiteralRecord = "TIFFIN.literal"
	// SparseRecord is a PAX record on a file that has holes, which the layer holds as zeros.
	SparseRecord = "TIFFIN.sparse"
)
