package repo

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// The modes that git knows.
const (
	modeFile    = "100644"
	modeProgram = "100755"
	modeLink    = "120000"
	modeFolder  = "40000"
)

// maxText is the largest file that is compared by line.
const maxText = 8 << 20

// A blob is one version of a file. With no mode, the file does not exist.
type blob control.FileVersion

// modeOf returns git's mode for a file, or "" for what git does not track.
func modeOf(mode fs.FileMode) string {
	switch {
	case mode.Type() == fs.ModeSymlink:
		return modeLink
	case !mode.IsRegular():
		return ""
	case mode&0o100 != 0:
		return modeProgram
	}
	return modeFile
}

func (b blob) isBinary() bool { return len(b.Data) > maxText || bytes.IndexByte(b.Data, 0) >= 0 }

// id returns the blob's name in git, by which `git apply` checks a binary file.
func (b blob) id(useSHA256 bool) string {
	hash := newHash(useSHA256)
	if b.Mode == "" {
		return strings.Repeat("00", hash.Size())
	}
	fmt.Fprintf(hash, "blob %d\x00", len(b.Data))
	hash.Write(b.Data)
	return hex.EncodeToString(hash.Sum(nil))
}

// A formatter writes a patch. Flush returns its first error.
type formatter struct {
	*bufio.Writer
	sha256, binary bool
}

// file writes how one file changed, if it did.
func (w formatter) file(name string, before, after blob) {
	same := bytes.Equal(before.Data, after.Data)
	if same && before.Mode == after.Mode {
		return
	}
	if before.Mode != "" && after.Mode != "" && (before.Mode == modeLink) != (after.Mode == modeLink) {
		w.file(name, before, blob{})
		w.file(name, blob{}, after)
		return
	}

	from, to, sharedMode := quote("a/"+name), quote("b/"+name), ""
	fmt.Fprintf(w, "diff --git %s %s\n", from, to)
	switch {
	case before.Mode == "":
		from = "/dev/null"
		fmt.Fprintf(w, "new file mode %s\n", after.Mode)
	case after.Mode == "":
		to = "/dev/null"
		fmt.Fprintf(w, "deleted file mode %s\n", before.Mode)
	case before.Mode != after.Mode:
		fmt.Fprintf(w, "old mode %s\nnew mode %s\n", before.Mode, after.Mode)
		if same {
			return
		}
	default:
		sharedMode = " " + after.Mode
	}
	fmt.Fprintf(w, "index %s..%s%s\n", before.id(w.sha256), after.id(w.sha256), sharedMode)

	switch isBinary := before.isBinary() || after.isBinary(); {
	case same: // an empty file came or went
	case isBinary && !w.binary:
		fmt.Fprintf(w, "Binary files %s and %s differ\n", from, to)
	case isBinary:
		fmt.Fprintln(w, "GIT binary patch")
		w.literal(after.Data)
		w.literal(before.Data) // `git apply --reverse` needs the old contents.
	default:
		// The first three lines are the library's own header.
		hunks := bytes.SplitAfterN(diff.Diff("", before.Data, "", after.Data), []byte("\n"), 4)[3]
		fmt.Fprintf(w, "--- %s\n+++ %s\n%s", from, to, hunks)
	}
}

// quote writes a path as git does, and also quotes one with a space, which leaves
// no doubt where it ends.
func quote(name string) string {
	var quoted strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			quoted.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&quoted, `\%03o`, c)
		default:
			quoted.WriteByte(c)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}

// literal writes data compressed, in git's own base 85.
func (w formatter) literal(data []byte) {
	const (
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" // of a line's bytes, from 1
		digits  = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	var packed bytes.Buffer
	compressor := zlib.NewWriter(&packed)
	_, _ = compressor.Write(data) // a Buffer does not fail
	_ = compressor.Close()

	fmt.Fprintf(w, "literal %d\n", len(data))
	for chunk := range slices.Chunk(packed.Bytes(), len(lengths)) {
		line := append(make([]byte, 0, 80), lengths[len(chunk)-1])
		for group := range slices.Chunk(chunk, 4) {
			var padded [4]byte
			copy(padded[:], group)
			value := binary.BigEndian.Uint32(padded[:])
			for unit := uint32(85 * 85 * 85 * 85); unit > 0; unit /= 85 {
				line = append(line, digits[value/unit%85])
			}
		}
		fmt.Fprintf(w, "%s\n", line)
	}
	fmt.Fprintln(w)
}
