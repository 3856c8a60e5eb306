package wire

import "io/fs"

// Calls on what has changed in the root file system. Changes are counted from the
// last Mark, or with none from the image. Apply and Mark may come before Init.
var (
	// Changes sends a []Change in each Message, in the order of a walk by name.
	Changes = Op[None, None]{"changes", false}
	// Layer sends the changes as the Data of an OCI layer.
	Layer = Op[None, None]{"layer", false}
	// Apply takes a layer as its upload.
	Apply = Op[None, None]{"apply", true}
	Mark  = Op[None, None]{"mark", true}
	// Locate replies with the path of the working directory, free of links, or
	// with nothing if that is on a mount.
	Locate = Op[None, Text]{"locate", false}
	// Ready replies whether Init has succeeded.
	Ready = Op[None, bool]{"ready", false}
	// Settings replies with what Init was given.
	Settings = Op[None, InitRequest]{"settings", false}
	// Halt is Stop for a machine that is about to be replaced. It kills the workload at
	// once, and writes nothing to the disk.
	Halt = Op[None, None]{"halt", false}
)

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
	// LiteralRecord is a PAX record on a file whose own name starts that way.
	LiteralRecord = "TIFFIN.literal"
)
