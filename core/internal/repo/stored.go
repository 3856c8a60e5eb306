package repo

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// The files that have been applied are stored as a tar archive. Its entries are numbered,
// and these records say what each one is. An entry with no mode is a deletion.
const (
	pathRecord = "TIFFIN.path"
	modeRecord = "TIFFIN.mode"
)

// scanLayer calls visit with each entry of a layer, and the place of its contents.
func scanLayer(layer io.ReaderAt, visit func(*tar.Header, *io.SectionReader)) error {
	whole := io.NewSectionReader(layer, 0, math.MaxInt64)
	for archive := tar.NewReader(whole); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		// The archive reads no further than the header.
		offset, err := whole.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		visit(header, io.NewSectionReader(layer, offset, header.Size))
	}
}

// layerPrefix returns what the names of a folder's entries start with in a layer.
func layerPrefix(dir string) string { return strings.TrimPrefix(strings.TrimSuffix(dir, "/")+"/", "/") }

// indexPristine finds the files and links beneath dir in a checkout's layer.
func indexPristine(layer io.ReaderAt, dir string) (map[string]storedFile, error) {
	files := make(map[string]storedFile)
	prefix := layerPrefix(dir)
	err := scanLayer(layer, func(header *tar.Header, content *io.SectionReader) {
		switch name, inside := strings.CutPrefix(header.Name, prefix); {
		case !inside, isInGitDir(name):
		case header.Typeflag == tar.TypeSymlink:
			target := strings.NewReader(header.Linkname)
			files[name] = storedFile{modeLink, io.NewSectionReader(target, 0, target.Size())}
		case header.Typeflag == tar.TypeReg:
			files[name] = storedFile{modeOf(fs.FileMode(header.Mode).Perm()), content}
		}
	})
	return files, err
}

// LayerChanges returns what a layer of a snapshot does to the file system.
func LayerChanges(layer io.ReaderAt) ([]control.Change, error) {
	var changes []control.Change
	err := scanLayer(layer, func(header *tar.Header, _ *io.SectionReader) {
		change := control.Change{Path: path.Clean("/" + header.Name), Kind: wire.Modified}
		change.Mode = header.FileInfo().Mode()
		dir, base := path.Split(change.Path)
		deleted, isWhiteout := strings.CutPrefix(base, wire.WhiteoutPrefix)
		switch {
		case header.PAXRecords[wire.LiteralRecord] != "":
		case base == wire.OpaqueName:
			change.Path, change.Kind = path.Clean(dir), wire.Deleted
		case isWhiteout:
			change.Path, change.Kind = path.Join(dir, deleted), wire.Deleted
		}
		changes = append(changes, change)
	})
	return changes, err
}

// indexApplied finds the files in an archive of applied ones, which may be nil.
func indexApplied(layer io.ReaderAt) (map[string]storedFile, error) {
	files := make(map[string]storedFile)
	if layer == nil {
		return files, nil
	}
	err := scanLayer(layer, func(header *tar.Header, content *io.SectionReader) {
		files[header.PAXRecords[pathRecord]] = storedFile{header.PAXRecords[modeRecord], content}
	})
	return files, err
}

// An appliedWriter writes an archive of applied files.
type appliedWriter struct {
	archive *tar.Writer
	count   int
}

func (w *appliedWriter) add(name string, file control.FileVersion) error {
	w.count++
	err := w.archive.WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg, Name: strconv.Itoa(w.count), Size: int64(len(file.Data)), Format: tar.FormatPAX,
		PAXRecords: map[string]string{pathRecord: name, modeRecord: file.Mode},
	})
	if err == nil {
		_, err = w.archive.Write(file.Data)
	}
	return err
}

// MergeApplied writes an archive of applied files with the newest version of each one in
// two others, of which the older may be nil.
func MergeApplied(w io.Writer, older, newer io.ReaderAt) error {
	files, err := indexApplied(older)
	if err != nil {
		return err
	}
	latest, err := indexApplied(newer)
	if err != nil {
		return err
	}
	maps.Copy(files, latest)
	merged := appliedWriter{archive: tar.NewWriter(w)}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !isInside(name) {
			return fault.Invalid.Errorf("%.200q is not a path in a checkout", name)
		}
		version, err := files[name].read()
		if err == nil {
			err = merged.add(name, version)
		}
		if err != nil {
			return err
		}
	}
	return merged.archive.Close()
}

// isInside reports whether a name is a clean path beneath the top of a checkout.
func isInside(name string) bool {
	return name != "." && path.Clean(name) == name && filepath.IsLocal(name) && !strings.Contains(name, "\x00")
}
