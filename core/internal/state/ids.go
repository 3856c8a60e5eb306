package state

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	// idLength is the length of a sandbox's id, and of a snapshot's after its prefix.
	idLength         = 12
	snapshotIDPrefix = "snap-"
)

var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?$`)
})

// NewSandboxID returns an id that is also a DNS label.
func NewSandboxID() string { return "s" + strings.ToLower(rand.Text()[:idLength-1]) }

// IsSandboxID reports whether id has the form of one. Nothing else may reach a file
// name or a runtime.
func IsSandboxID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

// NewSnapshotID returns an id for a snapshot.
func NewSnapshotID() string { return snapshotIDPrefix + strings.ToLower(rand.Text()[:idLength]) }

// IsSnapshotID reports whether ref has the form of a snapshot's id.
func IsSnapshotID(ref string) bool {
	return len(ref) == len(snapshotIDPrefix)+idLength &&
		strings.HasPrefix(ref, snapshotIDPrefix) &&
		namePattern().MatchString(ref)
}

// CheckName reports why a sandbox cannot have a name.
func CheckName(name string) error {
	if !namePattern().MatchString(name) || !filepath.IsLocal(name) {
		return fault.Invalid.Errorf(
			`the name %.80q is not 1 to 63 lower-case letters and digits, with ".", "_" or "-" between`, name)
	}
	return nil
}

// CheckSnapshotName reports why a snapshot cannot have a name.
func CheckSnapshotName(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if driver.ParseImage(name).Kind != driver.NamedImage || IsSnapshotID(name) {
		return fault.Invalid.Errorf("the name %q is reserved", name)
	}
	return nil
}

// ErrNameTaken returns the error for a name that a snapshot already has.
func ErrNameTaken(name string) error {
	return &fault.Error{
		Class:  fault.Exists,
		Reason: fmt.Sprintf("there is already a snapshot named %q", name),
		Hint:   fmt.Sprintf("choose another name, or run `tiffin snapshot rm %s`", name),
	}
}
