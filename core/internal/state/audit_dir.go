package state

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
)

// A trail is one or two files, its segments. Events go to ID.jsonl. When that is full it
// replaces ID.older, so a trail keeps between one and two segments' worth of the latest
// events. A cursor is a segment's number and an offset in it.
const (
	// trailVersion is the format of a trail's line. A new kind of event does not change it.
	trailVersion = 1
	trailExt     = ".jsonl"
	olderExt     = ".older"

	segmentSize = 16 << 20
	offsetBits  = 40
)

type trailLine struct {
	Version int `json:"version"`
	// Segment is set on the first line of each segment but the first, which is number 0.
	// That line's event stands for the earlier segments, if they are gone.
	Segment int64         `json:"segment,omitempty"`
	Event   control.Event `json:"event"`
}

// RewindCursor returns a cursor that is up to so many bytes before another. It may be in
// the middle of a line, which is then skipped.
func RewindCursor(cursor, bytes int64) int64 {
	cursor = max(cursor, 0)
	return max(cursor-bytes, cursor>>offsetBits<<offsetBits)
}

// dirAuditLog keeps each trail in files of the state directory.
type dirAuditLog struct {
	dir     string
	reserve Reserve
}

// OpenAuditLog returns the audit log in the state directory at home.
func OpenAuditLog(home string) (AuditLog, error) {
	log := dirAuditLog{dir: filepath.Join(home, "audit"), reserve: ReserveOf(home)}
	return log, os.MkdirAll(log.dir, 0o700)
}

func (l dirAuditLog) Writer(id string) TrailWriter {
	return &fileTrailWriter{path: l.path(id), olderPath: l.olderPath(id), reserve: l.reserve}
}

// Events skips the lines that a crash cut short.
func (l dirAuditLog) Events(id string, cursor int64) iter.Seq2[control.Event, error] {
	return func(yield func(control.Event, error) bool) {
		isFirst := true
		err := l.eachLine(id, cursor, func(text []byte, next int64) error {
			var line trailLine
			err := json.Unmarshal(text, &line)
			if line.Version > trailVersion {
				return errLaterFormat("the trail", line.Version, trailVersion)
			}
			missesEvents := isFirst && line.Segment > cursor>>offsetBits && !l.hasSegment(id, cursor>>offsetBits)
			isFirst = false
			if err != nil || line.Version == 0 || line.Segment > 0 && !missesEvents {
				return nil
			}
			// A line gets its newline only with the next event, which must not move its cursor.
			line.Event.Cursor = next - int64(len(text)-len(bytes.TrimSuffix(text, []byte("\n"))))
			if !yield(line.Event, nil) {
				return fs.SkipAll
			}
			return nil
		})
		if err != nil && !errors.Is(err, fs.SkipAll) {
			yield(control.Event{}, err)
		}
	}
}

// hasSegment reports whether a trail's older segment is the one with a number.
func (l dirAuditLog) hasSegment(id string, number int64) bool {
	older, err := openSegment(l.olderPath(id))
	if err != nil {
		return false
	}
	defer older.Close()
	return older.number == number
}

func (l dirAuditLog) Tail(id string) int64 {
	current, err := openSegment(l.path(id))
	if err != nil {
		return 0
	}
	defer current.Close()
	size, _ := current.Seek(0, io.SeekEnd)
	return current.number<<offsetBits + size
}

func (l dirAuditLog) Refusals(id string, cursor int64) (refusals []control.Refusal, next int64, err error) {
	return refusalsIn(l.eachLine, id, cursor)
}

// A lineReader calls fn with each line of a trail from a cursor on, and the cursor after it.
type lineReader func(id string, cursor int64, fn func(text []byte, next int64) error) error

// refusalsIn is AuditLog.Refusals for any store of lines.
func refusalsIn(eachLine lineReader, id string, cursor int64) (refusals []control.Refusal, next int64, err error) {
	next = cursor
	err = eachLine(id, cursor, func(text []byte, after int64) error {
		next = after
		if !bytes.Contains(text, []byte(`"refusal":`)) {
			return nil // Most lines need no parsing.
		}
		var line trailLine
		if json.Unmarshal(text, &line) == nil && line.Event.Refusal != nil {
			refusals = append(refusals, *line.Event.Refusal)
		}
		return nil
	})
	if errors.Is(err, fault.NotFound) {
		return nil, cursor, nil
	}
	return refusals, next, err
}

// eachLine is a lineReader.
func (l dirAuditLog) eachLine(id string, cursor int64, fn func(text []byte, next int64) error) error {
	// The current segment is opened first. If it then becomes the older one, it is read once.
	current, err := openSegment(l.path(id))
	if errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound
	}
	if err != nil {
		return err
	}
	defer current.Close()
	if cursor>>offsetBits < current.number {
		if err := l.eachOlderLine(id, current.number, cursor, fn); err != nil {
			return err
		}
	}
	return current.eachLine(cursor, fn)
}

// eachOlderLine is eachLine for the segment before the one with a number, if it is there.
func (l dirAuditLog) eachOlderLine(id string, before, cursor int64, fn func([]byte, int64) error) error {
	older, err := openSegment(l.olderPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer older.Close()
	if older.number >= before {
		return nil
	}
	return older.eachLine(cursor, fn)
}

func (l dirAuditLog) Sizes() (map[string]int64, error) {
	entries, err := os.ReadDir(l.dir)
	sizes := make(map[string]int64)
	for _, entry := range entries {
		id, _, _ := strings.Cut(entry.Name(), ".")
		if info, err := entry.Info(); err == nil && IsSandboxID(id) {
			sizes[id] += info.Size()
		}
	}
	return sizes, err
}

func (l dirAuditLog) Delete(id string) error {
	return errors.Join(removeIfExists(l.olderPath(id)), removeIfExists(l.path(id)))
}

func (l dirAuditLog) Trim(inUse func(id string) bool, keep int, maxAge time.Duration) error {
	files := folder.OnDisk(l.dir)
	err := trimFiles(files, ".", trailExt, inUse, keep, maxAge)
	hasCurrent := func(id string) bool { return exists(l.path(id)) }
	return errors.Join(err, trimFiles(files, ".", olderExt, hasCurrent, 0, 0))
}

func (l dirAuditLog) path(id string) string      { return filepath.Join(l.dir, id+trailExt) }
func (l dirAuditLog) olderPath(id string) string { return filepath.Join(l.dir, id+olderExt) }

// A segment is one of a trail's files, open for reading.
type segment struct {
	*os.File
	number int64
}

func openSegment(path string) (segment, error) {
	file, err := os.Open(path)
	if err != nil {
		return segment{}, err
	}
	// A line that does not fit is an event of the first segment, and parses as nothing.
	var head [256]byte
	n, _ := file.ReadAt(head[:], 0)
	first, _, _ := bytes.Cut(head[:n], []byte("\n"))
	var line trailLine
	_ = json.Unmarshal(first, &line)
	return segment{File: file, number: line.Segment}, nil
}

// eachLine is that of the audit log, for the part of the trail that is in this segment.
func (s segment) eachLine(cursor int64, fn func(text []byte, next int64) error) error {
	start := s.number << offsetBits
	cursor = max(cursor, start)
	offset := cursor - start
	if offset >= 1<<offsetBits {
		return nil
	}
	lines := bufio.NewReader(io.NewSectionReader(s, offset, math.MaxInt64-offset))
	for {
		text, err := lines.ReadBytes('\n')
		atEnd := errors.Is(err, io.EOF)
		if atEnd && !json.Valid(text) {
			return nil // There is no more, or it is still being written.
		}
		if err != nil && !atEnd {
			return err
		}
		cursor += int64(len(text))
		if err := fn(text, cursor); err != nil || atEnd {
			return err
		}
	}
}
