//go:build !unix

package sparse

import "io/fs"

// Size returns the length of a file, since this system makes no holes unasked.
func Size(info fs.FileInfo) int64 { return info.Size() }
