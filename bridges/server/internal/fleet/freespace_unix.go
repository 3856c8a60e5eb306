//go:build unix

package fleet

import "golang.org/x/sys/unix"

// freeSpace returns the bytes that an ordinary user can still write to dir's disk.
func freeSpace(dir string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(stat.Bavail * uint64(stat.Bsize)), err
}
