package control

import "io/fs"

// AllHistory is the Spec.History that has every commit.
const AllHistory = -1

// A Change is a path that differs from what it was.
type Change struct {
	// Path is absolute and clean.
	Path string
	// Kind is wire.Added, wire.Modified or wire.Deleted.
	Kind string
	Mode fs.FileMode
}

// PatchOptions adjust Sandbox.Patch.
type PatchOptions struct {
	NoBinary  bool
	Skip      func(Change) bool
	OnIgnored func(name string)
}

// An Edit is a file of a sandbox's copy of a checkout that differs from the baseline.
type Edit struct {
	// Name is the path from the top of the copy.
	Name          string
	Before, After FileVersion
	// TooLarge says that a version lacks its Data.
	TooLarge bool
}

// A FileVersion is a file as git sees it. The zero value is one that does not exist.
type FileVersion struct {
	// Mode is git's, such as "100644".
	Mode string
	// Data is the contents of a file, or where a link leads.
	Data []byte
}

// EditOptions adjust Sandbox.Edits.
type EditOptions struct {
	// Paths, if there are any, are the only files and folders to look at.
	Paths []string
	// DeletionsFirst puts those before the other edits, for which they may make room.
	DeletionsFirst bool
	// OnIgnored, if not nil, is told of each new file that is left out.
	OnIgnored func(name string)
}
