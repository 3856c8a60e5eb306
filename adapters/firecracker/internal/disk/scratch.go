package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
)

// MaxScratch is the most room that WriteScratch can give.
const MaxScratch = 8 << 40

const (
	blockSize      = 4096
	blocksPerGroup = 8 * blockSize // what one bitmap covers
	inodeSize      = 256
	descriptorSize = 32
	// A file for each block, so that a package manager's many small ones fit.
	inodesPerGroup = blocksPerGroup
	tableBlocks    = inodesPerGroup * inodeSize / blockSize

	rootInode      = 2
	journalInode   = 8
	reservedInodes = 10

	// A journal has a block for each 64 of room, within these bounds.
	minJournal = 1024
	maxJournal = 8192
)

// A layout places an empty file system's metadata, all of it at the start: the
// superblock, the group descriptors, the block bitmaps, the inode bitmaps, the
// inode tables, the root folder and the journal. Nearly all of that is zeros, which a sparse
// file has for nothing.
type layout struct {
	blocks, groups                              uint32
	blockBitmaps, inodeBitmaps, tables, rootDir uint32 // the first block of each
	journal, journalBlocks                      uint32
}

// WriteScratch makes an empty file into an empty file system with room for size
// bytes, and returns the file's length. It has a journal, because its machine may be
// killed and then booted again.
func WriteScratch(file *os.File, size int64) (int64, error) {
	if size <= 0 || size > MaxScratch {
		return 0, fmt.Errorf("a disk cannot have %d bytes", size)
	}
	l := newLayout(uint32((size + blockSize - 1) / blockSize))
	length := int64(l.blocks) * blockSize
	errs := []error{file.Truncate(length)}
	put := func(block uint32, offset int64, data []byte) {
		_, err := file.WriteAt(data, int64(block)*blockSize+offset)
		errs = append(errs, err)
	}

	put(0, 1024, l.superblock())
	put(1, 0, l.descriptors())
	// The bitmaps are in a row, so the same bit means the same block throughout.
	put(l.blockBitmaps, 0, ones(l.used()))
	put(l.blockBitmaps, int64(l.blocks/8), bytes.Repeat([]byte{0xff}, int(l.groups*blocksPerGroup-l.blocks)/8))
	put(l.inodeBitmaps, 0, ones(reservedInodes))
	put(l.tables, (rootInode-1)*inodeSize, l.rootInode())
	put(l.rootDir, 0, rootEntries())
	put(l.tables, (journalInode-1)*inodeSize, l.journalInode())
	put(l.journal, 0, l.journalSuperblock())
	return length, errors.Join(errs...)
}

func newLayout(free uint32) layout {
	for l := (layout{groups: free/blocksPerGroup + 1}); ; l.groups++ {
		l.blockBitmaps = 1 + (l.groups*descriptorSize+blockSize-1)/blockSize
		l.inodeBitmaps = l.blockBitmaps + l.groups
		l.tables = l.inodeBitmaps + l.groups
		l.rootDir = l.tables + l.groups*tableBlocks
		l.journal = l.rootDir + 1
		l.journalBlocks = min(max(free/64, minJournal), maxJournal)
		// Whole bytes of the bitmap, and a last group that is not empty.
		l.blocks = max((l.used()+free+7)&^7, (l.groups-1)*blocksPerGroup+8)
		if l.blocks <= l.groups*blocksPerGroup {
			return l
		}
	}
}

func (l layout) used() uint32 { return l.journal + l.journalBlocks }

// The offsets below are those of "ext4 Data Structures and Algorithms", in the
// kernel's documentation.

func (l layout) superblock() []byte {
	const (
		hasJournal                         = 0x4
		extAttr, dirIndex, sparseSuper2    = 0x8, 0x20, 0x200
		fileType, extents, flexGroups      = 0x2, 0x40, 0x200
		sparseSuper, largeFile, hugeFile   = 0x1, 0x2, 0x8
		dirLinks, extraInodeSize           = 0x20, 0x40
		clean, continueOnError, halfMD4    = 1, 1, 1
		dynamicRevision, unsignedHash, log = 1, 2, 2 // a block is 1024<<log
	)
	b := make(record, 1024)
	b.put32(0x00, l.groups*inodesPerGroup, l.blocks, 0, l.blocks-l.used(), l.groups*inodesPerGroup-reservedInodes)
	b.put32(0x18, log, log, blocksPerGroup, blocksPerGroup, inodesPerGroup)
	b.put16(0x36, 0xffff, 0xef53, clean, continueOnError) // never due for a check
	b.put32(0x4c, dynamicRevision, 0, reservedInodes+1, inodeSize)
	b.put32(
		0x5c,
		hasJournal|extAttr|dirIndex|sparseSuper2,
		fileType|extents|flexGroups,
		sparseSuper|largeFile|hugeFile|dirLinks|extraInodeSize,
	)
	copy(b[0x68:], "tiffin-scratch-1") // the UUID
	b.put32(0xe0, journalInode)
	b[0xfc] = halfMD4
	b.put16(0x15c, 32, 32) // inodes have room for nanoseconds
	b.put32(0x160, unsignedHash)
	b[0x174] = 4 // 16 groups to a flexible one
	return b
}

func (l layout) descriptors() []byte {
	all := make([]byte, l.groups*descriptorSize)
	for g := range l.groups {
		first, end := max(g*blocksPerGroup, l.used()), min((g+1)*blocksPerGroup, l.blocks)
		b := record(all[g*descriptorSize:])
		b.put32(0x0, l.blockBitmaps+g, l.inodeBitmaps+g, l.tables+g*tableBlocks)
		b.put16(0xc, uint16(end-min(first, end)), inodesPerGroup) // free blocks and inodes
	}
	record(all).put16(0xe, inodesPerGroup-reservedInodes, 1) // and one folder
	return all
}

func (l layout) rootInode() []byte {
	b := make(record, inodeSize)
	b.put16(0x00, 0o040755)
	b.put32(0x04, blockSize)
	b.put16(0x1a, 2) // links
	b.put32(0x1c, blockSize/512)
	b.put32(0x28, l.rootDir)
	b.put16(0x80, 32)
	return b
}

func (l layout) journalInode() []byte {
	const usesExtents, extentMagic, extentsInInode = 0x80000, 0xf30a, 4
	b := make(record, inodeSize)
	b.put16(0x00, 0o100600)
	b.put32(0x04, l.journalBlocks*blockSize)
	b.put16(0x1a, 1) // links
	b.put32(0x1c, l.journalBlocks*(blockSize/512), usesExtents)
	b.put16(0x28, extentMagic, 1, extentsInInode) // one extent, which follows
	b.put16(0x38, uint16(l.journalBlocks))
	b.put32(0x3c, l.journal)
	b.put16(0x80, 32)
	return b
}

// journalSuperblock describes an empty journal. Unlike all else, it is big-endian.
func (l layout) journalSuperblock() []byte {
	const magic, version2, firstBlock, firstSequence = 0xc03b3998, 4, 1, 1
	var b []byte
	for _, field := range []uint32{magic, version2, 0, blockSize, l.journalBlocks, firstBlock, firstSequence} {
		b = binary.BigEndian.AppendUint32(b, field)
	}
	return b
}

func rootEntries() []byte {
	const folder, first = 2, 12
	b := make(record, 2*first)
	b.put16(0, rootInode, 0, first, folder<<8|1, '.')
	b.put16(first, rootInode, 0, blockSize-first, folder<<8|2, '.'<<8|'.')
	return b
}

// ones returns a bitmap with its first n bits set.
func ones(n uint32) []byte { return append(bytes.Repeat([]byte{0xff}, int(n/8)), 1<<(n%8)-1) }

// A record is a structure on disk. Its methods write fields that are in a row.
type record []byte

func (r record) put16(offset int, fields ...uint16) {
	for i, field := range fields {
		binary.LittleEndian.PutUint16(r[offset+2*i:], field)
	}
}

func (r record) put32(offset int, fields ...uint32) {
	for i, field := range fields {
		binary.LittleEndian.PutUint32(r[offset+4*i:], field)
	}
}
