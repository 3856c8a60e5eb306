package wire

import "time"

// Calls on code contexts. A cell is run by Start, with a Cell in the request.
//
// The output of a cell is a series of frames, which the guest writes and which
// the call's own Data frames carry in pieces of any size. Data and Stderr frames
// hold what the cell printed. Message frames hold pieces of lines, each line the
// type of a Jupyter message, a space and its content as JSON.
var (
	CreateContext    = Op[ContextRequest, ContextInfo]{"create-context", true}
	Contexts         = Op[None, []ContextInfo]{"contexts", false}
	InterruptContext = Op[ContextName, None]{"interrupt-context", true}
	RestartContext   = Op[ContextName, None]{"restart-context", true}
	RemoveContext    = Op[ContextName, None]{"remove-context", true}
)

// The languages that need no Jupyter kernel.
const (
	Python     = "python"
	JavaScript = "javascript"
	// TypeScript is left to a kernel if the image has one.
	TypeScript = "typescript"
	Shell      = "shell"
)

const (
	// StartLimit is how long an interpreter has to take up its first cell.
	StartLimit = 2 * time.Minute
	// InterruptGrace is how long an interrupted cell has to end, before its
	// interpreter is killed.
	InterruptGrace = 5 * time.Second
	// MaxResult is the longest line of a cell's Message frames that is of use.
	MaxResult = 16 << 20
)

// ContextName names a code context.
type ContextName struct {
	Name string `json:"name"`
}

// ContextRequest starts the interpreter of a new context.
type ContextRequest struct {
	Name     string `json:"name"`
	Language string `json:"language"`
	Dir      Text   `json:"dir,omitempty"`
	Env      []Text `json:"env,omitempty"`
	User     string `json:"user,omitempty"`
}

// ContextInfo describes a context.
type ContextInfo struct {
	Name     string `json:"name"`
	Language string `json:"language"`
	Dir      Text   `json:"dir"`
	Count    int    `json:"count,omitempty"`
	Busy     bool   `json:"busy,omitempty"`
}

// Cell makes a StartRequest run its Script in a context, with its Env for that
// time. With a Language, a context that does not exist is made.
type Cell struct {
	Context  string `json:"context"`
	Language string `json:"language,omitempty"`
}

// CellExit adds to the Exit of a cell. There, SessionEnded says that the
// interpreter ended during the cell, and the code is then the interpreter's.
type CellExit struct {
	// Count is zero for a cell that did not get its turn.
	Count       int  `json:"count,omitempty"`
	Interrupted bool `json:"interrupted,omitempty"`
	// Restarted says that the interpreter had died since the last cell.
	Restarted bool `json:"restarted,omitempty"`
	// Killed says why the guest ended the interpreter, if it did.
	Killed string `json:"killed,omitempty"`
	// Error, of the class with the code Class, says why the cell could not run.
	Error string `json:"error,omitempty"`
	Class string `json:"class,omitempty"`
}
