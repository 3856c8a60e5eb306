//go:build !linux

package repo

import (
	"io/fs"
	"time"
)

// changeStamp returns no time, so a checkout is read again for each sandbox.
func changeStamp(fs.FileInfo) (changedAt time.Time, inode int64) { return time.Time{}, 0 }

func bootID() []byte { return nil }
