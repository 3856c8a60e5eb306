//go:build !unix

package drivertest

import "io/fs"

// ownedByCaller has no owner to look at here, and asks whether the file is writable.
func ownedByCaller(info fs.FileInfo) bool { return info.Mode()&0o200 != 0 }
