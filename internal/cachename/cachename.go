// Package cachename names the snapshots that are only caches, such as the results of set-up
// scripts and of build steps. A prune or a limit may remove a snapshot that has such a name.
package cachename

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
)

// Glob matches the names that For gives.
var Glob = "setup-" + strings.Repeat("[0-9a-f]", 16)

// For returns the name for a key. It is a stored format: to change it is to lose every cache.
func For(key []byte) string {
	sum := sha256.Sum256(key)
	return fmt.Sprintf("setup-%x", sum[:8])
}

// Matches reports whether a snapshot's name is of the kind that For gives.
func Matches(name string) bool {
	matches, _ := path.Match(Glob, name) // The glob is well formed.
	return matches
}
