package changes

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// maxMeasuredDepth bounds the descriptors that a measurement holds.
	maxMeasuredDepth = 2048
	// unmeasurable is counted for a deeper folder, so that it is no place to hide files.
	unmeasurable = 1 << 40
	// statBlock is the unit of a file's blocks.
	statBlock = 512
)

// DiskUsage returns the space that the sandbox's own files take.
func (t *Tracker) DiskUsage() (size int64) {
	if !t.root.isContainer() {
		return TreeSize(t.root.Scratch, ".")
	}
	s := scanner{ctx: context.Background(), tracker: t}
	before, baselineErr := t.baseline()
	after, err := s.scan()
	if baselineErr != nil || err != nil {
		return 0
	}
	// After an error, what has been counted so far is still the best guess.
	_ = s.compareFiles(before, after, func(c change) error {
		var stat unix.Stat_t
		if unix.Fstatat(c.dir, c.name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			size += shareOf(&stat)
		}
		return nil
	})
	return size
}

// FreeSpace returns the room on the disk that holds the sandbox's files, or zero.
func (t *Tracker) FreeSpace() int64 {
	var stat unix.Statfs_t
	if t.root.isContainer() {
		_ = unix.Statfs("/", &stat)
	} else {
		_ = unix.Fstatfs(t.root.Scratch, &stat)
	}
	return int64(stat.Bfree) * stat.Bsize
}

// TreeSize returns the disk space that the files beneath a folder take. It follows no
// link, and skips what it cannot read.
func TreeSize(parent int, name string) int64 { return treeSize(parent, name, 0) }

func treeSize(parent int, name string, depth int) (size int64) {
	if depth > maxMeasuredDepth {
		return unmeasurable
	}
	fd, err := openDir(parent, name)
	if err != nil {
		return 0
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	for names, _ := dir.Readdirnames(1024); len(names) > 0; names, _ = dir.Readdirnames(1024) {
		for _, child := range names {
			var stat unix.Stat_t
			if unix.Fstatat(fd, child, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			size += shareOf(&stat)
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				size += treeSize(fd, child, depth+1)
			}
		}
	}
	return size
}

// shareOf returns the part of a file's space that one of its names accounts for.
func shareOf(stat *unix.Stat_t) int64 {
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return stat.Blocks * statBlock
	}
	return stat.Blocks * statBlock / max(int64(stat.Nlink), 1)
}
