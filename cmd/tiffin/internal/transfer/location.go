package transfer

import (
	"errors"
	"path/filepath"
	"strings"
)

// A Location is a path on the host or in a sandbox.
type Location struct {
	// Sandbox is an id or a name, or empty for the host.
	Sandbox string
	Path    string
}

// ParseLocation reads ID:PATH or a host's path. A colon after a drive letter,
// or after anything with a dot or slash in it, is part of a host's path. "ID:"
// is the sandbox's working directory.
func ParseLocation(arg string) Location { return parseLocation(arg, `./\`) }

// ParseLocations reads the two sides of a copy. A sandbox's name may hold a dot, so if
// both would otherwise be on the host, only a slash or a drive letter puts one there.
func ParseLocations(first, second string) (Location, Location) {
	src, dst := ParseLocation(first), ParseLocation(second)
	if src.Sandbox == "" && dst.Sandbox == "" {
		return parseLocation(first, `/\`), parseLocation(second, `/\`)
	}
	return src, dst
}

func parseLocation(arg, hostMarks string) Location {
	id, path, found := strings.Cut(arg, ":")
	switch {
	case !found || len(id) < 2 || strings.ContainsAny(id, hostMarks):
		return Location{Path: arg}
	case path == "":
		path = "."
	}
	return Location{Sandbox: id, Path: path}
}

// SplitPair splits HOST:GUEST at its last colon, so HOST may hold colons.
func SplitPair(arg string) (host, guest string, err error) {
	i := strings.LastIndexByte(arg, ':')
	if i < max(len(filepath.VolumeName(arg)), 1) || i == len(arg)-1 {
		return "", "", errors.New("give HOST:GUEST, such as ./data:/data")
	}
	return arg[:i], arg[i+1:], nil
}
