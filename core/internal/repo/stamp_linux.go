package repo

import (
	"io/fs"
	"os"
	"syscall"
	"time"
)

// changeStamp returns when a file last changed in any way, and its inode. No program can
// set either.
func changeStamp(info fs.FileInfo) (changedAt time.Time, inode int64) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return time.Time{}, 0
	}
	return time.Unix(stat.Ctim.Unix()), int64(stat.Ino)
}

// bootID changes each time that the machine starts.
func bootID() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, the digest still shows damage.
	return id
}
