// Package sparse writes files whose runs of zeros become holes.
package sparse

import (
	"bytes"
	"io"
	"os"
)

// blockSize is the smallest hole on the usual file systems.
const blockSize = 4096

var zeros [blockSize]byte

// A Writer fills a new file from its start. Its file is whole only after Finish.
type Writer struct {
	file   *os.File
	offset int64
}

// NewWriter returns a writer to an empty file.
func NewWriter(file *os.File) *Writer { return &Writer{file: file} }

// Write writes all of p but the blocks that hold only zeros.
func (w *Writer) Write(p []byte) (int, error) {
	pending := 0 // where the bytes begin that have yet to be written
	for at := 0; at < len(p); {
		toBoundary := blockSize - int((w.offset+int64(at))%blockSize)
		block := p[at:min(at+toBoundary, len(p))]
		if bytes.Equal(block, zeros[:len(block)]) {
			if _, err := w.file.WriteAt(p[pending:at], w.offset+int64(pending)); err != nil {
				return pending, err
			}
			pending = at + len(block)
		}
		at += len(block)
	}
	if _, err := w.file.WriteAt(p[pending:], w.offset+int64(pending)); err != nil {
		return pending, err
	}
	w.offset += int64(len(p))
	return len(p), nil
}

// Finish gives the file its length, which may end in a hole.
func (w *Writer) Finish() error { return w.file.Truncate(w.offset) }

var _ io.Writer = (*Writer)(nil)
