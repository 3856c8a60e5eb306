package relay

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/restic/chunker"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A delta sends a file to a server that has an earlier version of it. Both sides cut their
// version into chunks where the content says, so an insertion moves no later cut. The server
// sends the hashes of its chunks, and the client sends only the chunks that are not among them.
//
// A delta is a sequence of varints. One that is zero or more is the number of a chunk that
// the server has. A negative one is minus the length of the bytes that follow it.

const (
	// polynomial picks the cuts. It is irreducible, and both sides must have the same.
	polynomial   chunker.Pol = 0x3DA3358B4DC173
	minChunk                 = 16 << 10
	maxChunk                 = 512 << 10
	meanChunkBit             = 16
	// maxChunks keeps the hashes within one message. They cover about 10 GiB.
	maxChunks = 1 << 17
)

// eachChunk calls fn with each chunk of r. The chunk's data is valid only during the call.
func eachChunk(r io.Reader, fn func(chunker.Chunk) error) error {
	chunks := chunker.New(r, polynomial, chunker.WithBoundaries(minChunk, maxChunk), chunker.WithAverageBits(meanChunkBit))
	buffer := make([]byte, maxChunk)
	for {
		chunk, err := chunks.Next(buffer)
		if err == io.EOF { //nolint:errorlint // An EOF that is wrapped is a failure of r.
			return nil
		}
		if err == nil {
			err = fn(chunk)
		}
		if err != nil {
			return err
		}
	}
}

// An Earlier is the version of a file that the server has.
type Earlier struct {
	// Hashes has the SHA-256 of each chunk, one after another.
	Hashes []byte
	chunks []*io.SectionReader
}

// IndexEarlier reads a file, which must stay open for as long as the result is used.
func IndexEarlier(file *io.SectionReader) (*Earlier, error) {
	earlier := new(Earlier)
	err := eachChunk(file, func(chunk chunker.Chunk) error {
		if len(earlier.chunks) < maxChunks {
			hash := sha256.Sum256(chunk.Data)
			earlier.Hashes = append(earlier.Hashes, hash[:]...)
			earlier.chunks = append(earlier.chunks, io.NewSectionReader(file, int64(chunk.Start), int64(chunk.Length)))
		}
		return nil
	})
	return earlier, err
}

// Apply writes to w the file that a delta describes.
func (e *Earlier) Apply(w io.Writer, delta io.Reader) error {
	source := bufio.NewReader(delta)
	buffer := make([]byte, maxChunk)
	for {
		number, err := binary.ReadVarint(source)
		var chunk []byte
		switch {
		case err == io.EOF: //nolint:errorlint // As in eachChunk.
			return nil
		case err != nil:
		case number >= int64(len(e.chunks)) || number < -maxChunk:
			err = fault.Invalid.Errorf("the upload refers to a chunk that there cannot be")
		case number < 0:
			chunk = buffer[:-number]
			_, err = io.ReadFull(source, chunk)
		default:
			chunk = buffer[:e.chunks[number].Size()]
			_, err = e.chunks[number].ReadAt(chunk, 0)
		}
		if err == nil {
			_, err = w.Write(chunk)
		}
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF // The reader of w must not take this for the end.
		}
		if err != nil {
			return err
		}
	}
}

// WriteDelta writes to w the delta of what write produces, given an Earlier's hashes.
func WriteDelta(w io.Writer, hashes []byte, write func(io.Writer) error) error {
	numbers := make(map[string]int64)
	var count int64
	for hash := range slices.Chunk(hashes, sha256.Size) {
		numbers[string(hash)] = count
		count++
	}
	reader, writer := io.Pipe()
	var writeErr error
	written := make(chan struct{})
	go func() {
		defer close(written)
		writeErr = write(writer)
		_ = writer.Close() // The chunker would retry some errors for ever.
	}()
	err := eachChunk(reader, func(chunk chunker.Chunk) error {
		hash := sha256.Sum256(chunk.Data)
		record := binary.AppendVarint(nil, -int64(chunk.Length))
		if number, serverHas := numbers[string(hash[:])]; serverHas {
			record, chunk.Data = binary.AppendVarint(nil, number), nil
		}
		_, err := w.Write(append(record, chunk.Data...))
		return err
	})
	reader.CloseWithError(err)
	<-written
	return cmp.Or(err, writeErr)
}
