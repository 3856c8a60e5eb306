package changes

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
)

// The baseline is saved, so that a later guest on the same files counts changes from it
// too. The file is Root.Baseline, or is in the root of a container, which has no other place.
//
// It holds baselineMagic, the instance and a newline, then the root's node, and last a
// CRC-32 of all before it. A node is its name's length, its mode, 1 if it is opaque, its
// stamp and the number of its children, each as a varint; its name; and its children.
const (
	baselineFile    = "/.tiffin-baseline"
	newBaselineFile = baselineFile + ".new"
	// baselineMagic ends in the format's version.
	baselineMagic = "tiffin baseline 1\n"
	// maxBaselineSize is more than maxNodes take, unless their names are extreme.
	maxBaselineSize = 512 << 20
)

var errNoBaseline = fault.Unavailable.Errorf(
	"the file that held it was removed or damaged: copy the files out, or roll back to a checkpoint")

// SaveImage saves the baseline of a new container, which may have had no Mark. An
// overlay's is then empty, and needs no file.
func (t *Tracker) SaveImage() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.root.isContainer() || t.err != nil {
		return nil
	}
	return t.save()
}

// UseSaved counts changes from where an earlier guest did, which marked says had a
// Mark. An overlay's baseline is not read until it is needed, since it may be large.
func (t *Tracker) UseSaved(marked bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.root.isContainer() && !t.isSaved:
		t.mark, t.err = nil, errNoBaseline
	case !t.root.isContainer() && marked:
		t.mark = nil
	}
}

// Sync writes the sandbox's files to the disk, if they outlast the guest.
func (t *Tracker) Sync() error {
	if t.root.Instance == "" {
		return nil
	}
	// In a container, the workload may have removed the saved baseline. If the disk has
	// no room to write it again, that must not keep the files from being synced.
	_ = t.SaveImage()
	dir, err := t.openTop()
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return os.NewSyscallError("syncfs", unix.Syncfs(dir))
}

func (t *Tracker) baselineHeader() []byte { return []byte(baselineMagic + t.root.Instance + "\n") }

// save replaces the saved baseline, if the files outlast the guest. It needs t.mu.
func (t *Tracker) save() error {
	if t.root.Instance == "" {
		return nil
	}
	data := appendNode(t.baselineHeader(), t.mark)
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	if !t.root.isContainer() {
		// A Mark comes before the sandbox exists, so a crash here leaves nothing to open.
		_, err := t.root.Baseline.WriteAt(data, 0)
		return errors.Join(err, t.root.Baseline.Truncate(int64(len(data))))
	}

	_ = os.Remove(newBaselineFile) // If it stays, the next call fails.
	file, err := os.OpenFile(newBaselineFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return confine.Rename(unix.AT_FDCWD, newBaselineFile, unix.AT_FDCWD, baselineFile)
}

func appendNode(data []byte, n *node) []byte {
	var opaque uint64
	if n.opaque {
		opaque = 1
	}
	for _, field := range [...]uint64{uint64(len(n.name)), uint64(n.mode), opaque, n.stamp, uint64(len(n.children))} {
		data = binary.AppendUvarint(data, field)
	}
	data = append(data, n.name...)
	for i := range n.children {
		data = appendNode(data, &n.children[i])
	}
	return data
}

// readSaved returns the baseline that a guest of this sandbox saved.
func (t *Tracker) readSaved() (*node, error) {
	file := t.root.Baseline
	if t.root.isContainer() {
		opened, err := os.OpenFile(baselineFile, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return nil, errNoBaseline
		}
		defer opened.Close()
		file = opened
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, maxBaselineSize))
	if err != nil || len(data) < crc32.Size {
		return nil, errNoBaseline
	}

	data, sum := data[:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	nodes, isOwn := bytes.CutPrefix(data, t.baselineHeader())
	if !isOwn || binary.BigEndian.Uint32(sum) != crc32.ChecksumIEEE(data) {
		return nil, errNoBaseline
	}
	root := new(node)
	d := nodeDecoder{data: nodes}
	if !d.decode(root, 0) {
		return nil, errNoBaseline
	}
	return root, nil
}

// A nodeDecoder parses what appendNode wrote, which a container's workload can forge.
type nodeDecoder struct {
	data  []byte
	count uint64
}

// decode fills in a node, and reports whether the data held a whole one.
func (d *nodeDecoder) decode(n *node, depth int) bool {
	var fields [5]uint64
	for i := range fields {
		value, size := binary.Uvarint(d.data)
		if size <= 0 {
			return false
		}
		fields[i], d.data = value, d.data[size:]
	}
	nameSize, children := fields[0], fields[4]
	if nameSize > uint64(len(d.data)) || children > maxNodes-d.count || depth > maxDepth+1 {
		return false
	}
	d.count += children
	n.name, d.data = string(d.data[:nameSize]), d.data[nameSize:]
	n.mode, n.opaque, n.stamp = uint32(fields[1]), fields[2] == 1, fields[3]
	n.children = make([]node, children)
	for i := range n.children {
		if !d.decode(&n.children[i], depth+1) {
			return false
		}
	}
	return true
}
