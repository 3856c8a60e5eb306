package repo

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// This file writes the formats of gitformat-pack(5) and gitformat-index(5), so that a copy
// is a repository even if neither the host nor the image has git.

// An objectType is one of git's, by its number in a pack.
type objectType byte

const (
	commitObject objectType = 1
	treeObject   objectType = 2
	blobObject   objectType = 3
)

var objectTypeNames = map[objectType]string{commitObject: "commit", treeObject: "tree", blobObject: "blob"}

const (
	packHeaderSize = 12
	// largeOffset marks an entry of a pack's index that points into the table of 64-bit offsets.
	largeOffset = 1 << 31
)

// newHash returns the hash by which a repository names its objects.
func newHash(useSHA256 bool) hash.Hash {
	if useSHA256 {
		return sha256.New()
	}
	return sha1.New()
}

// A packWriter collects objects in a file. It does not compress them, which would take
// longer than all the rest of a copy.
type packWriter struct {
	useSHA256 bool
	file      *os.File
	buffered  *bufio.Writer
	zlib      *zlib.Writer
	hash      hash.Hash

	size     int64 // of the objects so far
	checksum uint32
	objects  []packedObject
	ids      map[string]bool
}

type packedObject struct {
	id       []byte
	offset   int64
	checksum uint32
}

// newPackWriter takes an empty file, which the caller closes.
func newPackWriter(file *os.File, useSHA256 bool) *packWriter {
	p := &packWriter{
		useSHA256: useSHA256, file: file, buffered: bufio.NewWriterSize(file, 256<<10),
		hash: newHash(useSHA256), ids: make(map[string]bool),
	}
	p.zlib, _ = zlib.NewWriterLevel(p, zlib.NoCompression) // That is a valid level.
	return p
}

// Write appends to the object that is being added.
func (p *packWriter) Write(data []byte) (int, error) {
	p.size += int64(len(data))
	p.checksum = crc32.Update(p.checksum, crc32.IEEETable, data)
	return p.buffered.Write(data)
}

// add stores the object of size bytes that write produces, and returns its id.
func (p *packWriter) add(kind objectType, size int64, write func(io.Writer) error) ([]byte, error) {
	start := p.size
	p.checksum = 0
	// The first byte has the type and four bits of the size. The rest of the size is a varint.
	header := []byte{byte(kind)<<4 | byte(size&0xf)}
	if size > 0xf {
		header[0] |= 0x80
		header = binary.AppendUvarint(header, uint64(size>>4))
	}
	if _, err := p.Write(header); err != nil {
		return nil, err
	}
	p.hash.Reset()
	fmt.Fprintf(p.hash, "%s %d\x00", objectTypeNames[kind], size)
	p.zlib.Reset(p)
	if err := errors.Join(write(io.MultiWriter(p.hash, p.zlib)), p.zlib.Close()); err != nil {
		return nil, err
	}

	id := p.hash.Sum(nil)
	if p.ids[string(id)] {
		return id, p.rewind(start) // A pack may hold an object only once.
	}
	p.ids[string(id)] = true
	p.objects = append(p.objects, packedObject{id: id, offset: packHeaderSize + start, checksum: p.checksum})
	return id, nil
}

func (p *packWriter) addBytes(kind objectType, data []byte) ([]byte, error) {
	return p.add(kind, int64(len(data)), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// rewind drops all that comes after the first size bytes.
func (p *packWriter) rewind(size int64) error {
	if err := p.buffered.Flush(); err != nil {
		return err
	}
	p.size = size
	_, err := p.file.Seek(size, io.SeekStart)
	return err
}

// addTree stores the folder that holds some entries, and returns its id. They are sorted,
// and the first skip bytes of each name lead to that folder.
func (p *packWriter) addTree(entries []indexEntry, skip int) ([]byte, error) {
	var tree []byte
	for len(entries) > 0 {
		first := entries[0]
		name, _, isInFolder := strings.Cut(first.name[skip:], "/")
		mode, id, count := first.mode, first.id, 1
		if isInFolder {
			prefix := first.name[:skip+len(name)+1]
			for count < len(entries) && strings.HasPrefix(entries[count].name, prefix) {
				count++
			}
			subtree, err := p.addTree(entries[:count], len(prefix))
			if err != nil {
				return nil, err
			}
			mode, id = modeFolder, subtree
		}
		tree = fmt.Appendf(tree, "%s %s\x00%s", mode, name, id)
		entries = entries[count:]
	}
	return p.addBytes(treeObject, tree)
}

// packSize returns how many bytes writePack writes.
func (p *packWriter) packSize() int64 { return packHeaderSize + p.size + int64(p.hash.Size()) }

// writePack writes the whole pack, and returns its index.
func (p *packWriter) writePack(w io.Writer) (index []byte, err error) {
	if err := p.buffered.Flush(); err != nil {
		return nil, err
	}
	header := binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(p.objects)))
	content := io.MultiReader(bytes.NewReader(header), io.NewSectionReader(p.file, 0, p.size))
	p.hash.Reset()
	if _, err := io.Copy(io.MultiWriter(w, p.hash), content); err != nil {
		return nil, err
	}
	sum := p.hash.Sum(nil)
	_, err = w.Write(sum)
	return p.packIndex(sum), err
}

// packIndex returns version 2 of the index of the pack that has a checksum.
func (p *packWriter) packIndex(packSum []byte) []byte {
	slices.SortFunc(p.objects, func(a, b packedObject) int { return bytes.Compare(a.id, b.id) })
	var ids, checksums, offsets, largeOffsets []byte
	var counts [256]uint32
	for _, object := range p.objects {
		counts[object.id[0]]++
		ids = append(ids, object.id...)
		checksums = binary.BigEndian.AppendUint32(checksums, object.checksum)
		offset := uint32(object.offset)
		if object.offset >= largeOffset {
			offset = largeOffset | uint32(len(largeOffsets)/8)
			largeOffsets = binary.BigEndian.AppendUint64(largeOffsets, uint64(object.offset))
		}
		offsets = binary.BigEndian.AppendUint32(offsets, offset)
	}
	header := []byte("\xfftOc\x00\x00\x00\x02")
	var total uint32
	for _, count := range counts {
		total += count
		header = binary.BigEndian.AppendUint32(header, total)
	}
	return withChecksum(slices.Concat(header, ids, checksums, offsets, largeOffsets, packSum), p.useSHA256)
}

// An indexEntry is a file in a repository's index.
type indexEntry struct {
	name, mode                    string
	id                            []byte
	assumeUnchanged, skipWorkTree bool
}

// encodeIndex returns the index of some sorted entries. It has no times or sizes, so
// git's first look at the work tree compares the contents.
func encodeIndex(entries []indexEntry, useSHA256 bool) []byte {
	const (
		assumeUnchanged, extended, maxNameLength = 0x8000, 0x4000, 0xfff
		skipWorkTree                             = 0x4000
		beforeMode, afterMode                    = 24, 12
	)
	index := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x02"), uint32(len(entries)))
	for _, e := range entries {
		start := len(index)
		mode, _ := strconv.ParseUint(e.mode, 8, 32) // Git itself wrote any that is not a constant.
		index = append(index, make([]byte, beforeMode)...)
		index = binary.BigEndian.AppendUint32(index, uint32(mode))
		index = append(index, make([]byte, afterMode)...)
		index = append(index, e.id...)

		flags := uint16(min(len(e.name), maxNameLength))
		if e.assumeUnchanged {
			flags |= assumeUnchanged
		}
		if e.skipWorkTree {
			index[7] = 3 // The further flags came with that version.
			index = binary.BigEndian.AppendUint16(index, flags|extended)
			flags = skipWorkTree
		}
		index = binary.BigEndian.AppendUint16(index, flags)
		index = append(index, e.name...)
		index = append(index, make([]byte, 8-(len(index)-start)%8)...)
	}
	return withChecksum(index, useSHA256)
}

func withChecksum(data []byte, useSHA256 bool) []byte {
	sum := newHash(useSHA256)
	sum.Write(data)
	return sum.Sum(data)
}
