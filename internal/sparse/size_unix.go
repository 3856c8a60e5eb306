//go:build unix

package sparse

import (
	"io/fs"
	"syscall"
)

// Size returns the bytes of a file that are not in holes.
func Size(info fs.FileInfo) int64 {
	const sectorSize = 512
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return min(info.Size(), stat.Blocks*sectorSize)
	}
	return info.Size()
}
