// Package atomicfile writes files that other processes see whole or not at all.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// TempPattern matches the files that an interrupted Write leaves behind.
const TempPattern = ".tmp-*"

// Write replaces the file at path with data.
func Write(path string, data []byte, mode fs.FileMode) error { return write(path, data, mode, false) }

// WriteDurably is Write for a file that must also be whole after a power cut.
func WriteDurably(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, true)
}

func write(path string, data []byte, mode fs.FileMode, sync bool) error {
	tmp, err := os.CreateTemp(filepath.Dir(path), TempPattern)
	if err != nil {
		return err
	}
	_, err = tmp.Write(data)
	err = errors.Join(err, tmp.Chmod(mode))
	if err == nil && sync {
		err = tmp.Sync()
	}
	err = errors.Join(err, tmp.Close())
	if err == nil {
		err = os.Rename(tmp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(tmp.Name())
	}
	return err
}
