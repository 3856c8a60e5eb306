package sudo

import "os"

// IsSetuid reports whether this process was started from a setuid file of another user's.
func IsSetuid() bool { return idsDiffer(os.Getuid, os.Geteuid) }

// idsDiffer compares a process's real and effective user ids. In a new user namespace, both
// change when the host maps them, which happens once and may be between two of these calls.
func idsDiffer(getReal, getEffective func() int) bool {
	before := getReal()
	effective := getEffective()
	after := getReal()
	return effective != before && effective != after
}
