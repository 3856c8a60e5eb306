package confine

import "golang.org/x/sys/unix"

const (
	auditArch = unix.AUDIT_ARCH_AARCH64
	// lastArchCall is the last call before the numbers that architectures share.
	lastArchCall = unix.SYS_KEXEC_FILE_LOAD
)

// This architecture has none of the older calls.
var (
	refusedOnArch   []uint32
	modeCallsOnArch []modeCall
)

// renameCalls are the calls that rename a file.
var renameCalls = []uint32{unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}
