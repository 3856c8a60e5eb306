package wire

import "io/fs"

// Calls on files. Read and Pack download Data frames; Write and Unpack upload
// them; Watch sends a WatchEvent with no Op once it is ready, then the events.
var (
	Read   = Op[ReadRequest, None]{"read", false}
	Write  = Op[WriteRequest, None]{"write", true}
	Stat   = Op[StatRequest, FileInfo]{"stat", false}
	List   = Op[Target, []FileInfo]{"list", false}
	Mkdir  = Op[Target, None]{"mkdir", true}
	Move   = Op[MoveRequest, None]{"move", true}
	Remove = Op[RemoveRequest, None]{"remove", true}
	Chmod  = Op[ChmodRequest, None]{"chmod", true}
	Chown  = Op[ChownRequest, None]{"chown", true}
	Glob   = Op[GlobRequest, GlobReply]{"glob", false}
	Search = Op[SearchRequest, SearchReply]{"search", false}
	Edit   = Op[EditRequest, EditReply]{"edit", true}
	Watch  = Op[WatchRequest, None]{"watch", false}
	Pack   = Op[Target, None]{"pack", false}
	Unpack = Op[UnpackRequest, None]{"unpack", true}

	Attrs    = Op[AttrsRequest, [][]Attr]{"attrs", false}
	SetAttrs = Op[SetAttrsRequest, None]{"set_attrs", true}

	// SaveResult uploads part of a file in ResultsDir.
	SaveResult = Op[SaveResultRequest, None]{"save_result", true}
	// Home replies with the $HOME of the Target's user. It ignores the path.
	Home = Op[Target, Text]{"home", false}
)

// ResultsDir holds the files that SaveResult writes. It is outside the working
// directory, which may be the user's project.
const ResultsDir = "/tmp/tiffin-output"

// SaveResultRequest writes from Offset on. At offset 0 it makes the file.
type SaveResultRequest struct {
	Target
	Offset int64 `json:"offset,omitempty"`
}

// Target is the file that a call concerns, and the user who acts on it. A
// relative path starts at the working directory.
type Target struct {
	Path Text   `json:"path"`
	User string `json:"user,omitempty"`
}

// Subject returns t, and so finds the Target in a request that embeds one.
func (t Target) Subject() Target { return t }

// ReadRequest reads Length bytes from Offset; a negative Length reads the rest.
type ReadRequest struct {
	Target
	Offset int64 `json:"offset,omitempty"`
	Length int64 `json:"length"`
}

// WriteRequest writes a file. A zero Mode keeps that of an existing file.
type WriteRequest struct {
	Target
	Mode   fs.FileMode `json:"mode,omitempty"`
	Append bool        `json:"append,omitempty"`
}

// StatRequest describes a file, or with Follow what a link leads to.
type StatRequest struct {
	Target
	Follow bool `json:"follow,omitempty"`
}

// FileInfo describes a file.
type FileInfo struct {
	Path    Text        `json:"path"` // absolute
	Size    int64       `json:"size"`
	Mode    fs.FileMode `json:"mode"`
	ModTime int64       `json:"mtime"` // nanoseconds since 1970
	UID     int         `json:"uid,omitempty"`
	GID     int         `json:"gid,omitempty"`
	Link    Text        `json:"link,omitempty"`
}

// MoveRequest moves a file or a tree.
type MoveRequest struct {
	Target
	To Text `json:"to"`
}

// RemoveRequest removes a file or an empty folder, or with All a tree.
type RemoveRequest struct {
	Target
	All bool `json:"all,omitempty"`
}

// ChmodRequest changes a file's mode.
type ChmodRequest struct {
	Target
	Mode fs.FileMode `json:"mode"`
}

// ChownRequest gives a file to an owner, who is named as a Target's User is.
type ChownRequest struct {
	Target
	Owner string `json:"owner"`
}

// An Attr is an extended attribute. Its name lacks "user." and the request's Prefix.
type Attr struct {
	Name  Text `json:"name"`
	Value Text `json:"value"`
}

// AttrsRequest reads the attributes of each of Paths. The Target has only a User.
type AttrsRequest struct {
	Target
	Prefix Text   `json:"prefix"`
	Paths  []Text `json:"paths"`
}

// SetAttrsRequest replaces those of a file's attributes that have the Prefix.
type SetAttrsRequest struct {
	Target
	Prefix Text   `json:"prefix"`
	Attrs  []Attr `json:"attrs"`
}

// GlobRequest finds the paths beneath a folder that match Pattern.
type GlobRequest struct {
	Target
	Pattern     Text `json:"pattern"`
	Limit       int  `json:"limit"`
	SkipIgnored bool `json:"skipIgnored,omitempty"`
}

// MaxIgnoredExamples is the most paths that an Ignored names.
const MaxIgnoredExamples = 5

// Ignored counts what was skipped because git ignores it. A directory counts once,
// and its path ends in a slash.
type Ignored struct {
	Count    int    `json:"count"`
	Examples []Text `json:"examples"`
}

// GlobReply holds what a GlobRequest found.
type GlobReply struct {
	Files     []FileInfo `json:"files"`
	Truncated bool       `json:"truncated,omitempty"`
	Ignored   Ignored    `json:"ignored,omitzero"`
}

// SearchRequest finds the lines that match a regular expression.
type SearchRequest struct {
	Target
	Pattern     Text `json:"pattern"`
	Include     Text `json:"include,omitempty"`
	Limit       int  `json:"limit"`
	Context     int  `json:"context,omitempty"`
	SkipIgnored bool `json:"skipIgnored,omitempty"`
}

// SearchReply holds what a SearchRequest found.
type SearchReply struct {
	Matches   []Match `json:"matches"`
	Truncated bool    `json:"truncated,omitempty"`
	Ignored   Ignored `json:"ignored,omitzero"`
}

// Match is a line that a search found.
type Match struct {
	Path Text `json:"path"`
	Line int  `json:"line"`
	Text Text `json:"text"`
	// Context marks a line that does not match, but is near one that does.
	Context bool `json:"context,omitempty"`
}

// EditRequest replaces text in a file.
type EditRequest struct {
	Target
	Old Text `json:"old"`
	New Text `json:"new"`
	All bool `json:"all,omitempty"`
}

// EditReply counts the replacements made.
type EditReply struct {
	Count int `json:"count"`
}

// WatchRequest reports changes in a folder.
type WatchRequest struct {
	Target
	Recursive bool `json:"recursive,omitempty"`
}

// WatchEvent is a change to a file.
type WatchEvent struct {
	Op   string `json:"op,omitempty"`
	Path Text   `json:"path,omitempty"`
}

// The values of WatchEvent.Op.
const (
	Created  = "create"
	Written  = "write"
	Removed  = "remove"
	Renamed  = "rename"
	Chmodded = "chmod"
	Overflow = "overflow"
)

// UnpackRequest unpacks a tar archive. Its names are relative to the target,
// which the entry named "." stands for. With Batch they are paths of their own,
// and an entry with no mode keeps that of an existing file.
type UnpackRequest struct {
	Target
	Batch bool `json:"batch,omitempty"`
	// Preserve keeps the owners and hard links of the entries, and the modes of all folders.
	Preserve bool `json:"preserve,omitempty"`
}

// specialBits pairs the bits that Go and Unix put in different places.
var specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

// UnixMode returns mode as chmod and tar take it. It accepts the special bits in
// either place, so that 0o1777 means what it looks like.
func UnixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode) & 0o7777
	for goBit, unixBit := range specialBits {
		if mode&goBit != 0 {
			bits |= unixBit
		}
	}
	return bits
}

// GoMode reverses UnixMode.
func GoMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for goBit, unixBit := range specialBits {
		if bits&unixBit != 0 {
			mode |= goBit
		}
	}
	return mode
}
