//go:build unix

package diskspace

import "golang.org/x/sys/unix"

// Free returns the bytes that an ordinary user can still write to dir's disk.
func Free(dir string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(stat.Bavail * uint64(stat.Bsize)), err
}
